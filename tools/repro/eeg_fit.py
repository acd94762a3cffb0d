"""The Python half of `treadle repro thread-limit`: the report's job, as its author would write it.

It measures, and thread_limit.cc judges. Arguments: the size of a batch, and the budget.
"""

import hashlib
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

SKIPPED = 77

try:
    import numpy as np

    import treadle
except ModuleNotFoundError as error:
    print(f"{sys.executable} has no {error.name}", end="")
    sys.exit(SKIPPED)


def fit(folder: str, batch: int, budget: int) -> dict[str, Any]:
    random = np.random.default_rng(1)
    x = random.standard_normal((2 * batch, 7, 6, 240, 1), np.float32)
    y = random.integers(4, size=len(x))
    treadle.set_num_threads(budget)
    model = treadle.Model(folder, inter_op=budget, intra_op=budget)
    history = model.fit(x, y, batch_size=batch, epochs=3, validation_split=0.5, verbose=0)
    weights = b"".join(weight.tobytes() for weight in model.get_weights())
    return {
        "losses": history["loss"],
        "digest": hashlib.sha256(weights).hexdigest(),
        "threads": len(os.listdir("/proc/self/task")),
    }


def main() -> None:
    batch, budget = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(Path(__file__).with_name("eeg_model.tar.gz")) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
        print(json.dumps({"alone": fit(folder, batch, 1), "shared": fit(folder, batch, budget)}))


if __name__ == "__main__":
    main()
