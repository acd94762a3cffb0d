"""The networks of race.txt as PyTorch's users write them, with random weights.

Where TensorFlow pads one side more than the other, these pad both alike. That is the same work, and
spares PyTorch a copy.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

# Takes a run's feeds and gives its results, both in the graph's layout.
Peer = Callable[[Mapping[str, Tensor]], list[Tensor]]


class Module(nn.Module):  # type: ignore[misc]  # PyTorch is not installed for mypy
    pass


class Residual(Module):
    def __init__(self, *body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


class OnChannels(Module):
    """Applies layers that work on the last axis to an image's channels."""

    def __init__(self, *body: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Scale(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


class SqueezeExcite(Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(width, squeezed, 1),
            nn.SiLU(),
            nn.Conv2d(squeezed, width, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class Attention(Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projection, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.projection(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v)
        return self.output(attended.transpose(1, 2).flatten(2))


class Lstm(Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(64, 128, num_layers=2, batch_first=True)
        self.output = nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.layers(x)[0][:, -1])


class UnetLevel(Module):
    """With all the levels below it, each twice as wide as the one above."""

    def __init__(self, inputs: int, width: int, below: int) -> None:
        super().__init__()
        self.down = self.convolutions(inputs, width)
        self.lower = None
        if below:
            self.lower = nn.Sequential(
                nn.MaxPool3d(2),
                UnetLevel(width, 2 * width, below - 1),
                nn.ConvTranspose3d(2 * width, width, 2, stride=2),
            )
            self.up = self.convolutions(2 * width, width)

    @staticmethod
    def convolutions(inputs: int, width: int) -> nn.Module:
        layers = []
        for given in (inputs, width):
            layers += [nn.Conv3d(given, width, 3, padding=1), nn.BatchNorm3d(width), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return x if self.lower is None else self.up(torch.cat([self.lower(x), x], 1))


def convolution(
    inputs: int,
    outputs: int,
    size: int = 1,
    stride: int = 1,
    groups: int = 1,
    *,
    bias: bool = False,
    then: type[nn.Module] = nn.Identity,
) -> nn.Module:
    """With its batch norm."""
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, groups=groups, bias=bias)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), then())


def classifier(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


def resnet50() -> nn.Module:
    unit = partial(convolution, bias=True)
    layers, inputs = [unit(3, 64, 7, 2, then=nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for stride in [first_stride] + [1] * (blocks - 1):
            block = Residual(
                unit(inputs, width, 1, stride, then=nn.ReLU),  # Keras strides here, not in the next
                unit(width, width, 3, then=nn.ReLU),
                unit(width, 4 * width),
                shortcut=None if inputs == 4 * width else unit(inputs, 4 * width, 1, stride),
            )
            layers += [block, nn.ReLU()]
            inputs = 4 * width
    return nn.Sequential(*layers, classifier(inputs, 1000))


def resnext() -> nn.Module:
    unit = partial(convolution, bias=True)
    layers, inputs = [unit(3, 256, 4, 2, then=nn.ReLU)], 256
    for width, stride in [(128, 1), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]:
        block = Residual(
            unit(inputs, width, then=nn.ReLU),
            unit(width, width, 3, stride, groups=32, then=nn.ReLU),
            unit(width, 2 * width),
            shortcut=None if stride == 1 else nn.Conv2d(inputs, 2 * width, 1, stride),
        )
        layers += [block, nn.ReLU()]
        inputs = 2 * width
    return nn.Sequential(*layers, classifier(inputs, 100))


def inverted_residuals(
    stages: Sequence[tuple[int, int, int, int, int]], then: type[nn.Module], excite: bool
) -> nn.Module:
    """A stage is its expansion, its width, its blocks, its first stride and its window."""
    layers, inputs = [convolution(3, 32, 3, 2, then=then)], 32
    for expansion, width, blocks, first_stride, size in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = expansion * inputs
            body = [convolution(inputs, wide, then=then)] if expansion > 1 else []
            body.append(convolution(wide, wide, size, stride, groups=wide, then=then))
            if excite:
                body.append(SqueezeExcite(wide, inputs // 4))
            body.append(convolution(wide, width))
            layers += [Residual(*body)] if stride == 1 and inputs == width else body
            inputs = width
    return nn.Sequential(*layers, convolution(inputs, 1280, then=then), classifier(1280, 1000))


def mobilenet_v2() -> nn.Module:
    stages = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 32, 3, 2, 3), (6, 64, 4, 2, 3)]
    stages += [(6, 96, 3, 1, 3), (6, 160, 3, 2, 3), (6, 320, 1, 1, 3)]
    return inverted_residuals(stages, nn.ReLU6, excite=False)


def efficientnet_b0() -> nn.Module:
    stages = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3)]
    stages += [(6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)]
    standardize = nn.BatchNorm2d(3, affine=False)
    return nn.Sequential(standardize, inverted_residuals(stages, nn.SiLU, excite=True))


def convnext_tiny() -> nn.Module:
    standardize = nn.BatchNorm2d(3, affine=False)
    layers = [standardize, nn.Conv2d(3, 96, 4, 4), OnChannels(nn.LayerNorm(96))]
    for width, blocks in [(96, 3), (192, 3), (384, 9), (768, 3)]:
        if width > 96:
            layers += [OnChannels(nn.LayerNorm(width // 2)), nn.Conv2d(width // 2, width, 2, 2)]
        for _ in range(blocks):
            depthwise = nn.Conv2d(width, width, 7, padding=3, groups=width)
            pointwise = OnChannels(nn.LayerNorm(width), feed_forward(width), Scale(width))
            layers.append(Residual(depthwise, pointwise))
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(768), nn.Linear(768, 1000)]
    return nn.Sequential(*layers)


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def transformer() -> nn.Module:
    layers = []
    for _ in range(4):
        layers += [Residual(Attention(512, heads=8)), nn.LayerNorm(512)]
        layers += [Residual(feed_forward(512)), nn.LayerNorm(512)]
    return nn.Sequential(*layers)


def unet3d() -> nn.Module:
    return nn.Sequential(UnetLevel(1, 16, below=3), nn.Conv3d(16, 3, 1))


def emtf() -> nn.Module:
    layers = [nn.BatchNorm1d(29)]
    for inputs, width in [(29, 20), (20, 16)]:
        layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(16, 2), nn.ReLU())


def kws_dscnn() -> nn.Module:
    unit = partial(convolution, bias=True, then=nn.ReLU)
    layers = [nn.Unflatten(1, (1, 49)), nn.Conv2d(1, 64, (10, 4), 2, (5, 1))]
    layers += [nn.BatchNorm2d(64), nn.ReLU()]
    for _ in range(4):
        layers += [unit(64, 64, 3, groups=64), unit(64, 64)]
    return nn.Sequential(*layers, classifier(64, 12), nn.Softmax(1))


def mobilenet_v1_025() -> nn.Module:
    unit = partial(convolution, then=nn.ReLU6)
    layers, inputs = [unit(3, 8, 3, 2)], 8
    blocks = [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), *[(128, 1)] * 5]
    for width, stride in [*blocks, (256, 2), (256, 1)]:
        layers += [unit(inputs, inputs, 3, stride, groups=inputs), unit(inputs, width)]
        inputs = width
    return nn.Sequential(*layers, classifier(inputs, 1001), nn.Softmax(1))


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "convnext_tiny": convnext_tiny,
    "efficientnet_b0": efficientnet_b0,
    "emtf": emtf,
    "kws_dscnn": kws_dscnn,
    "lstm": Lstm,
    "mobilenet_v1_025": mobilenet_v1_025,
    "mobilenet_v2": mobilenet_v2,
    "resnet50": resnet50,
    "resnext": resnext,
    "transformer": transformer,
    "unet3d": unet3d,
}


def memory_format(rank: int, channels_last: bool) -> torch.memory_format:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d} if channels_last else {}
    return formats.get(rank, torch.contiguous_format)


def laid_out(x: Tensor, channels_last: bool) -> Tensor:
    return x.contiguous(memory_format=memory_format(x.ndim, channels_last))


def infer(network: nn.Module, channels_last: bool, feeds: Mapping[str, Tensor]) -> list[Tensor]:
    (x,) = feeds.values()
    y = network(laid_out(x.movedim(-1, 1), channels_last) if x.ndim > 3 else x)
    return [y.movedim(1, -1) if y.ndim > 3 else y]


def eeg3d_step(
    fetches: Sequence[str], channels_last: bool, feeds: Mapping[str, Tensor]
) -> list[Tensor]:
    """The loss and its gradients. The graph is fed its weights, so this is too."""
    weights = {
        name: laid_out(w.permute(4, 3, 0, 1, 2) if w.ndim == 5 else w, channels_last).detach()
        for name, w in feeds.items()
        if name not in ("signal", "labels")
    }
    wanted = [weights[fetch.removeprefix("grad_")].requires_grad_() for fetch in fetches[1:]]

    def branch(x: Tensor, name: str) -> Tensor:
        def convolve(x: Tensor, layer: str, padding: str) -> Tensor:
            w = weights[f"{name}_{layer}"]
            return functional.conv3d(x, w, padding=padding, groups=x.shape[1] // w.shape[1])

        def normalize(x: Tensor, layer: str) -> Tensor:
            scale, offset = weights[f"{name}_{layer}_gamma"], weights[f"{name}_{layer}_beta"]
            return functional.batch_norm(x, None, None, scale, offset, training=True, eps=1e-3)

        x = convolve(normalize(convolve(x, "time", "same"), "bn1"), "space", "valid")
        x = functional.avg_pool3d(functional.elu(normalize(x, "bn2")), (1, 1, 4))
        x = convolve(convolve(x, "depthwise", "same"), "pointwise", "same")
        x = functional.avg_pool3d(functional.elu(normalize(x, "bn3")), (1, 1, 8))
        return x.movedim(1, -1).flatten(1) @ weights[f"{name}_dense"]

    signal = laid_out(feeds["signal"].movedim(-1, 1), channels_last)
    logits = branch(signal, "b62") + branch(signal, "b125") + branch(signal, "b250")
    loss = functional.cross_entropy(logits, feeds["labels"].long())
    gradients = torch.autograd.grad(loss, wanted)
    return [loss.detach(), *(g.permute(2, 3, 4, 1, 0) if g.ndim == 5 else g for g in gradients)]


def peer_of(name: str, fetches: Sequence[str], device: str, channels_last: bool) -> Peer:
    if name == "eeg3d":
        return partial(eeg3d_step, fetches, channels_last)
    network = NETWORKS[name]().eval().requires_grad_(False)
    rank = max(weight.ndim for weight in network.parameters())
    network.to(device, memory_format=memory_format(rank, channels_last))
    return partial(infer, network, channels_last)
