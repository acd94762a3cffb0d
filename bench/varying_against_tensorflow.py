"""Times detectors and a keyword spotter beside TensorFlow at one thread, on ever new inputs.

    PYTHONPATH=build/python .deps/compare/bin/python bench/varying_against_tensorflow.py

Both engines take each input in turn, and the times are the process's CPU time. They are means,
since a plan that only some calls make would not show in a median.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.protobuf.config_pb2 import CallableOptions

import treadle

Array = NDArray[Any]
WARM_CALLS = 10
WAV_HEADER_BYTES = 44
RANDOM = np.random.default_rng(0)


def other_photo(photo: Array) -> Array:
    """Moved, mirrored, dimmed and noisy, so that other boxes pass each threshold."""
    moved = np.roll(photo, RANDOM.integers(-20, 21, 2), axis=(-3, -2))
    if RANDOM.random() < 0.5:
        moved = moved[..., ::-1, :]
    noisy = moved * RANDOM.uniform(0.6, 1.1) + RANDOM.normal(0, 4, photo.shape)
    return np.ascontiguousarray(np.clip(noisy, 0, 255), photo.dtype)


def other_samples(samples: Array) -> Array:
    return np.roll(samples, RANDOM.integers(len(samples)), axis=0)


def other_wav(file: Array) -> Array:
    data = file.tobytes()
    samples = other_samples(np.frombuffer(data, "<i2", offset=WAV_HEADER_BYTES))
    return np.array(data[:WAV_HEADER_BYTES] + samples.tobytes(), object)


# A case, one of its runs, and what varies the first input.
ROWS: list[tuple[str, str, Callable[[Array], Array]]] = [
    ("aiy_ssd_export", "photo", other_photo),
    ("mtcnn_112", "photo", other_photo),
    ("kws_dnn_wav", "samples", other_samples),
    ("kws_dnn_wav", "wav", other_wav),
]


def in_tensorflow(model: Path, feeds: list[str], fetches: list[str]) -> Any:
    """On the calling thread, and without the cost of Session.run."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(model.read_bytes()), name="")
    config = tf.compat.v1.ConfigProto(
        inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1
    )
    ported = [[name if ":" in name else f"{name}:0" for name in each] for each in (feeds, fetches)]
    options = CallableOptions(feed=ported[0], fetch=ported[1])
    return tf.compat.v1.Session(graph=graph, config=config)._make_callable_from_options(options)


def race(folder: Path, name: str, vary: Callable[[Array], Array], calls: int) -> Array:
    """Seconds per call of Treadle and of TensorFlow."""
    case = json.loads((folder / "case.json").read_text())
    run = next(each for each in case["runs"] if each["name"] == name)
    with np.load(folder / "arrays.npz") as stored:
        first, *rest = (
            stored[feed["stored"]] if "stored" in feed else np.array(feed["value"], feed["dtype"])
            for feed in run["feeds"].values()
        )
    model, feeds = folder / case["graph"], list(run["feeds"])
    engines = [
        treadle.Session(model).prepare(run["fetches"], feeds),
        in_tensorflow(model, feeds, run["fetches"]),
    ]
    seconds = np.zeros((WARM_CALLS + calls, len(engines)))
    for call, row in enumerate(seconds):
        varied = vary(first)
        for engine in (call % 2, 1 - call % 2):
            start = time.process_time()
            engines[engine](varied, *rest)
            row[engine] = time.process_time() - start
    return np.asarray(seconds[WARM_CALLS:].mean(axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", type=Path, default=Path("../shared/wild/more_ops"))
    parser.add_argument("--calls", type=int, default=200)
    args = parser.parse_args()
    treadle.set_num_threads(1)
    print("| case | Treadle, ms | TensorFlow, ms | times as fast |\n| --- | --- | --- | --- |")
    for case, run, vary in ROWS:
        ours, theirs = 1000 * race(args.cases / case, run, vary, args.calls)
        print(f"| {case}, {run} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
