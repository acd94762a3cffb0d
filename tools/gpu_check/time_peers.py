"""Times the networks of peers.py: time_peers.py cuda|cpu

One process serves many, as PyTorch takes long to start. Each line of the input holds a network's
name, the seconds to time it for, an .npz of its feeds, one to write for its results, and its
fetches, with tabs between them. The answer is a line: the median in microseconds, or an error.

With `cpu`, all but the CUDA graphs can be tried without a GPU.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from peers import Peer, peer_of

# A run from feeds to results, both in the host's ordinary memory, as `treadle bench` has them.
Run = Callable[[], list[Any]]
WARM_UPS = 3  # in which cuDNN tries its algorithms, which it may not do in a capture


def on_cpu(peer: Peer, feeds: dict[str, Any]) -> Run:
    tensors = {name: torch.from_numpy(array) for name, array in feeds.items()}
    return lambda: [result.numpy() for result in peer(tensors)]


def as_cuda_graph(peer: Peer, feeds: dict[str, Any]) -> Run:
    """The copies go through pinned memory and are part of the graph, so a run is one launch."""
    inputs = {name: torch.from_numpy(array).pin_memory() for name, array in feeds.items()}

    def compute() -> list[torch.Tensor]:
        return peer({name: x.to("cuda", non_blocking=True) for name, x in inputs.items()})

    current, stream = torch.cuda.current_stream(), torch.cuda.Stream()
    stream.wait_stream(current)
    with torch.cuda.stream(stream):
        for _ in range(WARM_UPS):
            outputs = [y.contiguous().cpu().pin_memory() for y in compute()]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for output, y in zip(outputs, compute(), strict=True):
            output.copy_(y.contiguous(), non_blocking=True)

    # NumPy's copies cost Python less than PyTorch's do.
    copies_in = [(inputs[name].numpy(), array) for name, array in feeds.items()]
    copies_out = [(np.empty_like(output.numpy()), output.numpy()) for output in outputs]
    results = [target for target, _ in copies_out]

    def run() -> list[Any]:
        for target, source in copies_in:
            np.copyto(target, source)
        graph.replay()
        current.synchronize()
        for target, source in copies_out:
            np.copyto(target, source)
        return results

    return run


def median_us(run: Run, seconds: float) -> float:
    run()
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def time_peer(device: str, name: str, seconds: str, given: str, made: str, *fetches: str) -> float:
    """In whichever layout is faster. The results that it writes are that layout's."""
    if device == "cuda" and not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} finds no GPU; install its build for CUDA")
    with np.load(given) as arrays:
        feeds = dict(arrays)
    timed = []
    for channels_last in (False, True):
        # A CUDA graph does not keep alive the weights that it reads, so this name must.
        peer = peer_of(name, fetches, device, channels_last)
        run = (as_cuda_graph if device == "cuda" else on_cpu)(peer, feeds)
        timed.append((median_us(run, float(seconds)), run()))
    fastest, results = min(timed, key=lambda pair: pair[0])
    np.savez(made, **dict(zip(fetches, results, strict=True)))
    return fastest


def main() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    for line in sys.stdin:
        try:
            answer = str(time_peer(sys.argv[1], *line.rstrip("\n").split("\t")))
        except RuntimeError as error:
            answer = f"error: {' '.join(str(error).split())}"
        print(answer, flush=True)


if __name__ == "__main__":
    main()
