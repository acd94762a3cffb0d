"""Times, in Treadle and in TensorFlow, the work whose cost could grow faster than the job.

    python bench/growth_against_tensorflow.py [CASE]... [--new-sizes CASE] [--threads N]

Run it with a Python that has treadle and TensorFlow. Each CASE is the folder of a conformance case,
and its first run is timed. With --new-sizes, each call has a batch size that no call has had. The
gradient of a scan is always timed, at two lengths. The engines take turns, and each figure is a
median of the process's CPU time, or with --wall of the time that passes.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

import treadle

Feeds = dict[str, Any]
CALLS = 9
NEW_SIZES = range(2, 130)


@dataclass
class Row:
    name: str
    graph: bytes
    fetches: list[str]
    calls: list[Feeds]  # the first is not timed


def read_case(folder: Path) -> Row:
    run = json.loads((folder / "case.json").read_text())["runs"][0]
    random = np.random.default_rng(0)
    feeds = {}
    for name, spec in run["feeds"].items():
        if "stored" in spec:
            feeds[name] = np.load(folder / "arrays.npz")[spec["stored"]]
        elif "value" in spec:
            feeds[name] = np.array(spec["value"], spec["dtype"])
        else:
            feeds[name] = random.normal(size=spec["shape"]).astype(spec["dtype"])
    return Row(folder.name, (folder / "graph.pb").read_bytes(), run["fetches"], [feeds] * CALLS)


def with_new_sizes(row: Row) -> Row:
    sizes = [1, *np.random.default_rng(0).permutation(NEW_SIZES)]
    calls = [{name: x[:1].repeat(size, 0) for name, x in row.calls[0].items()} for size in sizes]
    return Row(f"{row.name}, new sizes", row.graph, row.fetches, calls)


def scan_gradients() -> Iterator[Row]:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 64], "x")
        states = tf.scan(lambda state, row: tf.tanh(0.5 * state + row), x)
        tf.identity(tf.gradients(tf.reduce_sum(states), x)[0], "y")
    for length in (500, 2000):
        feeds = {"x": np.random.default_rng(0).normal(size=(length, 64)).astype(np.float32)}
        definition = graph.as_graph_def().SerializeToString()
        yield Row(f"gradient of scan, {length}", definition, ["y"], [feeds] * CALLS)


def in_tensorflow(row: Row, threads: int) -> Callable[[Feeds], Any]:
    def tensor(name: str) -> str:
        return name if ":" in name else f"{name}:0"

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(row.graph), name="")
    config = tf.compat.v1.ConfigProto(
        inter_op_parallelism_threads=threads if threads > 1 else -1,  # -1: on the caller
        intra_op_parallelism_threads=threads,
    )
    session = tf.compat.v1.Session(graph=graph, config=config)
    options = CallableOptions(feed=map(tensor, row.calls[0]), fetch=map(tensor, row.fetches))
    call = session._make_callable_from_options(options)  # its fastest way in
    return lambda feeds: call(*feeds.values())


def time_row(row: Row, threads: int, clock: Callable[[], float]) -> list[float]:
    session = treadle.Session(row.graph)
    engines = [lambda feeds: session.run(row.fetches, feeds), in_tensorflow(row, threads)]
    seconds: list[list[float]] = [[], []]
    for feeds in row.calls:
        results = []
        for engine, taken in zip(engines, seconds, strict=True):
            start = clock()
            results.append(engine(feeds))
            taken.append(clock() - start)
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())
    return [statistics.median(taken[1:]) for taken in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", type=Path, metavar="CASE")
    parser.add_argument("--new-sizes", action="append", default=[], type=Path, metavar="CASE")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--wall", action="store_true")
    options = parser.parse_args()
    treadle.set_num_threads(options.threads)
    rows = [read_case(folder) for folder in options.cases]
    rows += [with_new_sizes(read_case(folder)) for folder in options.new_sizes]
    clock = time.perf_counter if options.wall else time.process_time
    print(f"{'ms':32}{'Treadle':>10}{'TensorFlow':>12}{'ratio':>8}")
    for row in [*rows, *scan_gradients()]:
        ours, theirs = time_row(row, options.threads, clock)
        print(f"{row.name:32}{ours * 1e3:10.3f}{theirs * 1e3:12.3f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
