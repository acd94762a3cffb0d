#!/usr/bin/env python3
"""Checks Treadle on this machine's GPU, and writes one report.

A sample of the GPU tests and the conformance cases gives a verdict within a minute. Then it races
cuBLAS, cuDNN and, if that is installed, PyTorch, and runs the other tests and cases. It needs
NVIDIA's driver, NumPy, and the libraries of CUDA 13 and cuDNN 9, from the system or from pip. It
exits 0 only if all passed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from correctness import Cases, GpuTests, verdict_so_far
from findings import Failure, Finding, findings_of, verdict
from programs import HERE, TREADLE, output_of, seconds_until
from race import race
from rows import make_zoo, unpack_cases

PROBE = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "Tanh" input: "x" }"""
SAMPLE_SECONDS = 55  # from the start, which leaves time to stop and to speak within the minute


class Check:
    def __init__(self, seconds: float, scratch: Path, report: TextIO) -> None:
        self.scratch, self.report = scratch, report
        self.start = time.monotonic()
        self.end = self.start + seconds
        self.end_of_sample = self.start + min(SAMPLE_SECONDS, seconds / 2)
        self.tests, self.cases = GpuTests(), Cases()

    def share(self, part: float, end: float | None = None) -> float:
        """The deadline of what may take this part of the time that is left."""
        return time.monotonic() + part * seconds_until(end or self.end)

    def device(self) -> Iterator[Finding]:
        deadline = self.end_of_sample
        yield "ok", output_of(TREADLE, "--version", deadline=deadline).strip()
        graph = self.scratch / "probe.pbtxt"
        graph.write_text(PROBE)
        output_of(TREADLE, "run", graph, "--input=x=0.5", "--device=cuda", deadline=deadline)

    def driver(self) -> Iterator[Finding]:
        if shutil.which("nvidia-smi"):
            words = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
            yield "ok", output_of(*words, deadline=self.share(0.02), variables=os.environ).strip()

    def sample(self) -> Iterator[Finding]:
        self.cases.add(unpack_cases(self.scratch))
        self.tests.run_until(self.share(0.5 if self.cases else 1, self.end_of_sample))
        self.cases.run_until(self.end_of_sample)
        outcome, detail = verdict_so_far(self.tests, self.cases)
        yield outcome, f"after {time.monotonic() - self.start:.0f} s, {detail}"

    def against_library(self, operation: str) -> Iterator[Finding]:
        said = output_of(HERE / "bin/gpu_direct", operation, deadline=self.share(0.1))
        ours, direct = map(float, said.split())
        yield (
            verdict(direct / ours >= 0.95),
            f"{ours:.0f} us, direct {direct:.0f} us: {direct / ours:.1%} (target 95%)",
        )

    def against_peers(self) -> Iterator[Finding]:
        deadline = self.share(0.6)
        try:
            zoo = make_zoo(self.scratch, seconds_until(deadline))
        except (OSError, subprocess.SubprocessError) as error:
            raise Failure(f"the zoo, of 310 MB, was not made in {self.scratch}: {error}") from None
        self.cases.add(zoo)
        yield from race(self.scratch, deadline)

    def other_tests(self) -> Iterator[Finding]:
        self.tests.run_until(self.share(0.6 if self.cases.pending else 1))
        yield from self.tests.findings()

    def other_cases(self) -> Iterator[Finding]:
        self.cases.run_until(self.end)
        yield from self.cases.findings()

    def say(self, line: str) -> None:
        for file in (sys.stdout, self.report):
            print(line, file=file, flush=True)

    def passes(self, title: str, stage: Iterable[Finding]) -> bool:
        passed = True
        for outcome, detail in findings_of(stage):
            self.say(f"{outcome:8}{title}: {detail}")
            passed &= outcome != "FAILED"
        return passed

    def run(self) -> bool:
        # They are generators, so each does its work, and takes its share of time, in its turn.
        stages = {
            "correctness": self.sample(),
            "GPU": self.driver(),
            "matmul": self.against_library("matmul"),
            "Conv3D": self.against_library("conv3d"),
            "race": self.against_peers(),
            "GPU tests": self.other_tests(),
            "cases": self.other_cases(),
        }
        passed = self.passes("device", self.device())
        if passed:
            for title, stage in stages.items():
                passed &= self.passes(title, stage)
        self.say(f"{verdict(passed):8}in {time.monotonic() - self.start:.0f} s")
        return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--report", type=Path, default="gpu-report.txt", help="default: %(default)s"
    )
    parser.add_argument("--seconds", type=float, default=465, help="in all; default: %(default)s")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, args.report.open("w") as report:
        return 0 if Check(args.seconds, Path(scratch), report).run() else 1


if __name__ == "__main__":
    sys.exit(main())
