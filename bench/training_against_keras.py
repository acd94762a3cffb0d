"""Times an epoch of Model.fit beside one of Keras's fit on TensorFlow, and their peak memory.

    PYTHONPATH=build/python .deps/compare/bin/python bench/training_against_keras.py [NAME]...

Each side has a process of its own for each model and thread count. They take epochs in turn, and
the first, which traces or plans, does not count. On a busy machine, read the ratio of CPU times.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# The shape of an example, the rows of an epoch, and those of a batch.
MODELS = {
    "eeg3d_split": ((7, 6, 240, 1), 50, 50),
    "cnn": ((28, 28, 1), 1024, 64),
    "mlp": ((784,), 8192, 64),
    "lstm": ((50, 16), 1024, 32),
    "embedding_adam": ((20,), 512, 64),
    "embedding_sgd": ((20,), 2048, 64),
}
TOKENS, CLASSES = 200_000, 4


def build(name: str) -> Any:
    import keras
    from keras import layers

    if name == "eeg3d_split":
        sys.path.append(str(Path(__file__).resolve().parents[1] / "examples/train3d"))
        import network
        from split import SplitConv3D

        return network.build(SplitConv3D)
    if name == "cnn":
        stack = [layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D()]
        stack += [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    elif name == "mlp":
        stack = [layers.Dense(256, "relu"), layers.Dense(128, "relu")]
    elif name == "lstm":
        stack = [layers.LSTM(64)]
    else:
        stack = [layers.Embedding(TOKENS, 32), layers.GlobalAveragePooling1D()]
    x = keras.Input(MODELS[name][0], dtype="int32" if "embedding" in name else "float32")
    model = keras.Sequential([x, *stack, layers.Dense(CLASSES, "softmax")])
    optimizer = "sgd" if name.endswith("sgd") else "adam"
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def serve(side: str, name: str, threads: int, folder: Path) -> None:
    """Takes one epoch for each line of standard input."""
    fit: Callable[..., Any]
    callback: Any
    if side == "freeze":
        from treadle.freeze import freeze

        for each in name.split():
            freeze(build(each), folder / each, trainable=True, tolerance=None)
        return
    if side == "keras":
        import tensorflow as tf

        tf.config.threading.set_inter_op_parallelism_threads(threads)
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        fit, callback = build(name).fit, tf.keras.callbacks.Callback
    else:
        import treadle

        treadle.set_num_threads(threads)
        fit, callback = treadle.Model(folder / name).fit, treadle.callbacks.Callback
    (shape, rows, batch), random = MODELS[name], np.random.default_rng(0)
    x: Any = random.standard_normal((rows, *shape), np.float32)
    if "embedding" in name:
        x = random.integers(TOKENS, size=x.shape, dtype=np.int32)
    y = random.integers(CLASSES, size=rows)

    class Turns(callback):  # type: ignore[misc]
        """Times the epochs of one fit, so that its setting up does not count."""

        def on_epoch_begin(self, epoch: int, logs: Any) -> None:
            if not sys.stdin.readline():
                sys.exit()
            self.wall, self.cpu = time.perf_counter(), time.process_time()

        def on_epoch_end(self, epoch: int, logs: Any) -> None:
            wall, cpu = time.perf_counter() - self.wall, time.process_time() - self.cpu
            peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
            print(json.dumps([wall, cpu, int(peak) / 1024]), flush=True)

    fit(x, y, batch_size=batch, epochs=sys.maxsize, verbose=0, callbacks=[Turns()])


def start(side: str, name: str, threads: int, folder: Path) -> subprocess.Popen[str]:
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "OPENBLAS_NUM_THREADS": "1"}
    # It is off by default on some CPUs, where Keras's 3-D convolutions are then far slower.
    environment.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # TensorFlow would otherwise run its inter-op and its intra-op pool at once, on more cores.
    cpus = sorted(os.sched_getaffinity(0))[:threads]
    return subprocess.Popen(
        [sys.executable, __file__, "--serve", side, name, str(threads), str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
        preexec_fn=lambda: os.sched_setaffinity(0, cpus),
    )


def epoch(server: subprocess.Popen[str]) -> Any:
    assert server.stdin and server.stdout  # noqa: PT018
    print(file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def compare(name: str, threads: int, epochs: int, folder: Path) -> None:
    with start("keras", name, threads, folder) as a, start("treadle", name, threads, folder) as b:
        samples = np.array([(epoch(a), epoch(b)) for _ in range(epochs + 1)])
    (theirs, their_cpu), (ours, our_cpu) = samples[1:, :, :2].min(axis=0)
    their_memory, our_memory = samples[-1, :, 2]
    print(
        f"| {name} | {threads} | {theirs:.3f} | {ours:.3f} | {theirs / ours:.2f} | "
        f"{their_cpu / our_cpu:.2f} | {their_memory:.0f} | {our_memory:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*MODELS], help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--epochs", type=int, default=2, help="the fastest counts; default: 2")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the frozen models")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        if missing := [name for name in args.names if not (folder / name).exists()]:
            start("freeze", " ".join(missing), 2, folder).communicate()
        print(
            "| model | threads | Keras, s | Treadle, s | ratio | of CPU | Keras, MB | Treadle, MB |"
        )
        print("| --- " * 8 + "|")
        for name in args.names:
            for threads in args.threads:
                compare(name, threads, args.epochs, folder)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2], sys.argv[3], int(sys.argv[4]), Path(sys.argv[5]))
    else:
        main()
