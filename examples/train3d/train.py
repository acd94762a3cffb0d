"""Trains the network of network.py to tell which rhythm is hidden in noise. Needs no TensorFlow.

    mkdir model && tar xf tools/repro/eeg_model.tar.gz -C model       # or freeze it yourself
    OPENBLAS_NUM_THREADS=1 TREADLE_NUM_THREADS=2 python examples/train3d/train.py model run

If it is killed, the same command goes on from the last epoch. NumPy's OpenBLAS starts threads of
its own unless it is told not to.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import treadle
from treadle.callbacks import BackupAndRestore, EarlyStopping

PERIODS = np.array([7, 11, 17, 29])  # in samples, one for each class


def recordings(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Signals from 7 x 6 electrodes, whose front rows carry the rhythm, and their classes."""
    random = np.random.default_rng(seed)
    labels = random.integers(len(PERIODS), size=count)
    turns = np.arange(240) / PERIODS[labels, None] + random.random((count, 1))
    signals = random.standard_normal((count, 7, 6, 240), np.float32)
    signals[:, :3] += np.sin(2 * np.pi * turns)[:, None, None]
    return signals, labels


def main(frozen: Path, run: Path) -> None:
    x, y = recordings(200, seed=0)
    model = treadle.Model(frozen)
    model.learning_rate = 0.01
    callbacks = [BackupAndRestore(run), EarlyStopping(patience=2, restore_best_weights=True)]
    model.fit(x, y, batch_size=16, epochs=3, validation_split=0.2, callbacks=callbacks)
    model.save(run / "trained")
    print(f"held-out accuracy: {model.evaluate(*recordings(50, seed=1))['accuracy']:.0%}")
    print("threads:", *(thread["name"] for thread in treadle.thread_report()["threads"]))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(f"usage: {sys.argv[0]} FROZEN_MODEL RUN_FOLDER")
    main(Path(sys.argv[1]), Path(sys.argv[2]))
