"""Scores a large array of images on a Dask cluster.

    python examples/dask/score.py examples/demo/shapes.pb

The model gives a row of scores for each image: a SavedModel as its first output, and a frozen graph
as `probabilities`. Each worker gets it once, and takes its own threads as Treadle's budget. The
cluster is started on this machine unless --scheduler names one. Needs dask[array,distributed].
"""

import argparse
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, Worker, WorkerPlugin, get_worker
from numpy.typing import NDArray

import treadle

IMAGE_SHAPE = (32, 32, 1)  # for a model that leaves it open
CHUNK = 1000  # images


def scorer(session: treadle.Session) -> treadle.PreparedCall[Any]:
    return session.prepare(session.outputs[0].name if session.signatures else "probabilities")


class Model(WorkerPlugin):  # type: ignore[misc]
    """Dask sends a plug-in to every worker once, also to those that join or restart later."""

    name = "model"

    def __init__(self, session: treadle.Session) -> None:
        # Its pickle holds the graph and the variables, so workers need not see the model's files.
        self.session = session

    def setup(self, worker: Worker) -> None:
        # The worker's threads count against the budget, so helpers work only while some are idle.
        treadle.set_num_threads(worker.state.nthreads)
        self.call = scorer(self.session)


def score_chunk(images: NDArray[np.float32]) -> Any:
    return get_worker().plugins[Model.name].call(images)


def score(client: Client, graph: Path, images: da.Array) -> NDArray[np.float32]:
    session = treadle.Session(graph)
    classes = scorer(session)(images[:1]).shape[1]
    client.register_plugin(Model(session))
    scores = images.map_blocks(
        score_chunk,
        drop_axis=tuple(range(2, images.ndim)),
        chunks=(images.chunks[0], (classes,)),
        meta=np.empty((0, 0), np.float32),
    )
    return np.asarray(scores.compute())


def make_images(count: int, shape: tuple[int, ...] = IMAGE_SHAPE) -> da.Array:
    """Each chunk is made on the worker that scores it, as it would be read there from Zarr."""
    random = da.random.default_rng(0)
    return random.random((count, *shape), np.float32, chunks=(CHUNK, *shape))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graph", type=Path, help="a SavedModel or a frozen graph")
    parser.add_argument("--images", type=int, default=100_000, help="how many; default: 100000")
    parser.add_argument("--scheduler", help="the address of a running cluster")
    parser.add_argument("--workers", type=int, default=2, help="on this machine; default: 2")
    parser.add_argument("--threads", type=int, default=1, help="of each of those; default: 1")
    args = parser.parse_args()

    declared = (treadle.Session(args.graph).inputs[0].shape or (None,))[1:]
    shape = tuple(size for size in declared if size) if declared and all(declared) else IMAGE_SHAPE
    local = {"n_workers": args.workers, "threads_per_worker": args.threads}
    cluster = {"address": args.scheduler} if args.scheduler else local | {"dashboard_address": None}
    with Client(**cluster) as client:
        scores = score(client, args.graph, make_images(args.images, shape))
        counts = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
        print("images of each class:", *counts)
        for address, report in client.run(lambda: treadle.thread_report()).items():
            print(f"{address}: budget {report['budget']}, helpers {report['helpers_started']}")


if __name__ == "__main__":
    main()
