"""The peak memory of the `treadle` command on a job, which no interpreter's memory blurs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .rows import Job, RowError


def footprint(job: Job, threads: int, variables: dict[str, str]) -> dict[str, float]:
    feeds: dict[str, Any] = max(job.calls, key=lambda feeds: sum(a.size for a in feeds.values()))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(inputs := Path(folder, "inputs.npz"), **feeds)
        words = [f"--inputs={inputs}", *(f"--fetch={name}" for name in job.fetches)]
        words += [f"--threads={threads}", "--seconds=0.01", "--json"]
        done = subprocess.run(
            [sys.executable, "-m", "treadle", "bench", job.graph, *words],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise RowError(f"treadle bench failed on {job.graph}: {done.stderr.strip()}")
    peak_mb, file_mb = json.loads(done.stdout)["peak_rss_mb"], job.graph.stat().st_size / 2**20
    return {"peak_mb": peak_mb, "file_mb": file_mb, "peak_over_file": peak_mb / file_mb}
