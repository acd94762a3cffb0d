"""Boxes, and the ops that sample images."""

import numpy as np

from .draw import Array, Draw, Shape, Tensor, generates, op

PIXELS = ["float32", "float32", "float64", "uint8", "int32"]


def boxes(d: Draw, shape: Shape) -> Array:
    """They crowd each other. Some have swapped corners, and on a grid some are equal or flat."""
    starts = d.arrays.uniform(-0.2, 0.8, [*shape, 2])
    corners = np.concatenate([starts, starts + d.arrays.uniform(0, 0.6, [*shape, 2])], -1)
    if d.flip(0.3):
        corners = np.round(corners * 4) / 4
    if d.flip(0.3):
        corners = corners[..., d.pick([[2, 1, 0, 3], [0, 3, 2, 1], [2, 3, 0, 1]])]
    return np.asarray(corners, "float32")


def scores(d: Draw, shape: Shape) -> Tensor:
    values = d.arrays.uniform(d.pick([0, 0, -2]), 1, shape)
    return d.operand(np.round(values * 5) / 5 if d.flip(0.4) else values, "float32")


def images(d: Draw, dtype: str, batch: int) -> Tensor:
    return d.tensor([batch, *d.several(2, 1, 9), d.pick([1, 2, 3, 5, 8])], dtype)


@generates("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4")
@generates("NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps")
def suppression(d: Draw, name: str) -> Tensor:
    d.rounds()
    count = d.pick([0, 1, 2, 9, 40, 150])
    given = d.arrays.random([count, count]) if "Overlaps" in name else boxes(d, [count])
    inputs = [d.operand(given, "float32"), scores(d, [count])]
    inputs.append(d.index(d.pick([0, 1, 5, 60, 200]), "int32"))
    overlap = d.pick([0.0, 0.25, 0.5, 0.7, 1.0])
    if name == "NonMaxSuppression":
        return op(name, *inputs, iou_threshold=overlap)
    inputs.append(d.operand(overlap, "float32"))
    if not name.endswith("V2"):
        inputs.append(d.operand(d.pick([-np.inf, 0.0, 0.4]), "float32"))
    if name.endswith("V5"):
        inputs.append(d.operand(d.pick([0.0, 0.1, 0.5]), "float32"))
    padding = {"pad_to_max_output_size": d.flip()} if name.endswith(("V4", "V5")) else {}
    return op(name, *inputs, **padding)


@generates("CombinedNonMaxSuppression", weight=2)
def combined_suppression(d: Draw, name: str) -> Tensor:
    batch, count, classes = d.between(1, 3), d.pick([0, 1, 7, 60]), d.pick([1, 2, 5, 20])
    return op(
        name,
        d.operand(boxes(d, [batch, count, d.pick([1, classes])])),
        scores(d, [batch, count, classes]),
        d.index(d.pick([1, 3, 30]), "int32"),
        d.index(d.pick([1, 8, 100]), "int32"),
        d.operand(d.pick([0.0, 0.3, 0.6]), "float32"),
        d.operand(d.pick([-np.inf, 0.0, 0.4]), "float32"),
        pad_per_class=d.flip(),
        clip_boxes=d.flip(),
    )


@generates("CropAndResize", weight=2)
def crop(d: Draw, name: str) -> Tensor:
    d.rounds(floor=1)
    batch, count = d.between(1, 3), d.size()
    return op(
        name,
        images(d, d.pick(PIXELS), batch),
        d.operand(boxes(d, [count])),
        d.indices([count], 0, batch, "int32"),
        d.index(d.several(2, 1, 7), "int32"),
        method=d.pick(["bilinear", "nearest"]),
        extrapolation_value=d.pick([0.0, -3.5]),
    )


@generates("ResizeBicubic ResizeArea", weight=2)
def resample(d: Draw, name: str) -> Tensor:
    d.sums()
    x, size = images(d, d.pick(PIXELS), d.size()), d.index(d.several(2, 1, 20), "int32")
    corners, centers = d.pick([(False, False), (True, False), (False, True)])
    more = {"half_pixel_centers": centers} if name == "ResizeBicubic" else {}
    return op(name, x, size, align_corners=corners, **more)


@generates("ImageProjectiveTransformV2 ImageProjectiveTransformV3", weight=2)
def warp(d: Draw, name: str) -> Tensor:
    d.rounds(floor=1)
    batch = d.between(1, 3)
    spread = np.array([1, 1, 8, 1, 1, 8, 0.05, 0.05])
    transforms = d.arrays.normal(0, 1, [d.pick([1, batch]), 8]) * spread
    inputs = [images(d, d.pick(PIXELS), batch)]
    inputs.append(d.operand(np.round(transforms * 2) / 2 if d.flip(0.3) else transforms, "float32"))
    inputs.append(d.index(d.several(2, 1, 12), "int32"))
    if name.endswith("V3"):
        inputs.append(d.operand(d.pick([0.0, 2.5]), "float32"))
    mode = d.pick(["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
    return op(name, *inputs, interpolation=d.pick(["NEAREST", "BILINEAR"]), fill_mode=mode)


@generates("LRN")
def local_response(d: Draw, name: str) -> Tensor:
    d.rounds()
    x = d.tensor([d.size(), *d.several(2, 1, 4), d.pick([1, 3, 8, 33])])
    return op(
        name,
        x,
        d.pick([0, 1, 2, 5, 20]),
        d.pick([1.0, 2.0]),
        d.pick([1.0, 1e-4]),
        d.pick([0.5, 0.75, 1.0]),
    )


@generates("FusedResizeAndPadConv2D FusedPadConv2D")
def fused_convolution(d: Draw, name: str) -> Tensor:
    d.sums()
    sides, depth = d.several(2, 3, 9), d.between(1, 5)
    x = d.tensor([1, *sides, depth])  # TensorFlow's kernel can be wrong for the later images
    paddings = [[0, 0], d.several(2, 0, 2), d.several(2, 0, 2), [0, 0]]
    weights = d.tensor([*d.several(2, 1, 3), depth, d.between(1, 6)])
    window = [
        d.pick(["REFLECT", "SYMMETRIC"]),
        [1, *d.several(2, 1, 2), 1],
        d.pick(["SAME", "VALID"]),
    ]
    if name == "FusedPadConv2D":
        return op(name, x, paddings, weights, *window)
    size = d.index(d.several(2, 3, 14), "int32")
    return op(name, x, size, paddings, weights, *window, resize_align_corners=d.flip())
