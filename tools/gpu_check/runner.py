"""Has runs made one after another in a process that is slow to start, such as gpu_runs."""

import select
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np


class Runner:
    """For one thread, and in a `with`."""

    def __init__(self, program: Path, variables: Mapping[str, str], *arguments: str) -> None:
        self.command, self.variables = [str(program), *arguments], variables
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Runner":
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.output = self.folder / "out.npz"
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.scratch.cleanup()

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def ask(self, words: Sequence[str], seconds: float) -> str:
        """The line that answers these words. Raises ChildProcessError if there is none."""
        self.output.unlink(missing_ok=True)
        if self.process is None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                self.command, env=self.variables, stdin=pipe, stdout=pipe, bufsize=0
            )
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.write("\t".join(words).encode() + b"\n")
        if not select.select([self.process.stdout], [], [], seconds)[0]:
            raise ChildProcessError(f"no answer in {seconds:.0f} s")
        if not (answer := self.process.stdout.readline()):
            raise ChildProcessError(f"exit {self.process.wait()}")
        return " ".join(answer.decode(errors="replace").split())

    def check(
        self, cases: Any, case: Any, run: dict[str, Any], seconds: float, *more: str
    ) -> str | None:
        """What is wrong with a run, if anything. `cases` is the module that reads them."""
        words = [*cases.run_arguments(case, run, self.folder), *more]
        try:
            fault = self.judge(case, run, self.ask(words, seconds))
        except OSError as error:
            fault = str(error)
        if fault:
            self.stop()  # after a kernel's fault, CUDA fails for the rest of the process
        return fault

    def judge(self, case: Any, run: dict[str, Any], error: str) -> str | None:
        if "error" not in run:
            if error:
                return error
            with np.load(self.output) as results:
                mismatch: str | None = case.mismatch(run, results)
            return mismatch
        if not error or self.output.exists():
            return "expected an error and no output file"
        missing = [word for word in run["error"] if word.lower() not in error.lower()]
        return f"the error does not mention {missing}: {error}" if missing else None
