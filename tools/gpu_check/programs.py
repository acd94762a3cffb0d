"""Runs the folder's programs, with the libraries that they need and never past a deadline."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from findings import Failure

HERE = Path(__file__).resolve().parent
TREADLE = HERE / "bin/treadle"


def library_path() -> str:
    wheels = [path for site in sys.path for path in sorted(Path(site).glob("nvidia/*/lib"))]
    folders = [HERE / "lib", os.environ.get("LD_LIBRARY_PATH"), *wheels]
    return ":".join(str(folder) for folder in folders if folder)


VARIABLES = os.environ | {"LD_LIBRARY_PATH": library_path()}


class OutOfTime(Failure):
    def __init__(self, program: str | Path, output: str) -> None:
        super().__init__(f"{Path(program).name} did not end in time; --seconds allows more")
        self.output = output  # until then


def seconds_until(deadline: float) -> float:
    """A deadline is a reading of time.monotonic()."""
    return max(deadline - time.monotonic(), 0)


def output_of(*words: str | Path, deadline: float, variables: Mapping[str, str] = VARIABLES) -> str:
    """Raises Failure unless the program succeeds."""
    try:
        done = subprocess.run(
            words, env=variables, timeout=seconds_until(deadline), capture_output=True
        )
    except subprocess.TimeoutExpired as late:
        raise OutOfTime(words[0], (late.stdout or b"").decode(errors="replace")) from None
    except OSError as error:
        raise Failure(error) from None
    if done.returncode != 0:
        said = (done.stdout + done.stderr).decode(errors="replace")
        raise Failure(f"exit {done.returncode}\n{said[-20_000:]}")
    return done.stdout.decode(errors="replace")
