"""The GPU tests and the conformance cases. Either can stop at a deadline and go on later, and what
it has run by then is a fair sample."""

import os
import random
import re
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

from findings import Failure, Finding, verdict
from programs import HERE, VARIABLES, OutOfTime, output_of, seconds_until
from rows import Row, reader
from runner import Runner

JOBS = min(len(os.sched_getaffinity(0)), 4)  # each takes some 1 GB of the GPU's memory
SECONDS_PER_CASE = 60


def names_in(said: str, mark: str) -> list[str]:
    return re.findall(rf"^\[ +(?:{mark}) +\] (\S+\.[\w/]+)", said, re.M)


class GpuTests:
    def __init__(self) -> None:
        self.passed: set[str] = set()
        self.skipped: set[str] = set()
        self.faults: list[str] = []
        self.done: set[str] = set()  # with those that failed or crashed
        self.ended = False

    def run_until(self, deadline: float) -> None:
        # GoogleTest ends one suite before it starts the next, so a shard of them all goes first.
        if not self.done and not self.ended:
            self.run_shard(4, deadline)
        while not self.ended and seconds_until(deadline):
            self.run_shard(1, deadline)

    def run_shard(self, shards: int, deadline: float) -> None:
        """Of the tests that are not done. One that fails or crashes does not hide the others."""
        variables = VARIABLES | {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": "0"}
        words = ["--gtest_color=no", f"--gtest_filter=*-{':'.join(sorted(self.done))}"]
        try:
            said = output_of(HERE / "lib/gpu_tests", *words, deadline=deadline, variables=variables)
            self.ended = shards == 1
        except OutOfTime as late:
            said = late.output
            if names_in(said, "FAILED"):
                self.faults.append(said[-20_000:].strip())
        except Failure as failure:
            said = str(failure)
            self.faults.append(said.strip())
            started = set(names_in(said, "RUN"))
            self.ended = started <= self.done  # it would only fail in the same way again
            self.done |= started
        self.passed.update(names_in(said, "OK"))
        self.skipped.update(names_in(said, "SKIPPED"))
        self.done.update(names_in(said, "OK|SKIPPED|FAILED"))

    def findings(self) -> Iterator[Finding]:
        late = "" if self.ended else ", and the others were not reached in time"
        yield (
            verdict(self.ended and bool(self.passed) and not self.faults),
            f"{len(self.passed)} passed, {len(self.skipped)} skipped{late}",
        )
        yield from (("FAILED", fault) for fault in self.faults)


class Cases:
    def __init__(self) -> None:
        self.pending: deque[Row] = deque()
        self.passed: list[str] = []
        self.faults: list[str] = []

    def add(self, folder: Path) -> None:
        """Before those that wait. Its cases take turns, so that every kind is soon reached."""
        if not folder.is_dir():
            return
        cases = [[Row(case, run) for run in case.runs] for case in reader().find_cases([folder])]
        shuffle = random.Random(0).shuffle
        shuffle(cases)
        for rows in cases:
            shuffle(rows)
        self.pending.extendleft(reversed([r for turn in zip_longest(*cases) for r in turn if r]))

    def run_until(self, deadline: float) -> None:
        with ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(self.run_some, [deadline] * JOBS))

    def run_some(self, deadline: float) -> None:
        with Runner(HERE / "bin/gpu_runs", VARIABLES) as runner:
            while seconds := min(seconds_until(deadline), SECONDS_PER_CASE):
                try:
                    row = self.pending.popleft()
                except IndexError:
                    return
                fault = runner.check(reader(), row.case, row.run, seconds)
                if not fault:
                    self.passed.append(row.name)
                elif seconds < SECONDS_PER_CASE and time.monotonic() >= deadline:
                    self.pending.appendleft(row)  # it was cut short, which is not its fault
                else:
                    self.faults.append(f"{row.name}: {fault}")

    def __len__(self) -> int:
        return len(self.passed) + len(self.faults) + len(self.pending)

    def findings(self) -> Iterator[Finding]:
        if not self:
            yield "skipped", "this folder has no cases"
            return
        passed, late = len(self.passed), len(self.pending)
        yield (
            verdict(passed == len(self)),
            f"{passed} of {len(self)} passed, and {late} were not reached in time",
        )
        yield from (("FAILED", fault) for fault in self.faults)


def verdict_so_far(tests: GpuTests, cases: Cases) -> Finding:
    """In one line."""
    passed = f"{len(tests.passed)} GPU tests and {len(cases.passed)} of {len(cases)} cases passed"
    faults = ["some GPU tests"] * bool(tests.faults)
    faults += [f"{len(cases.faults)} of the cases"] * bool(cases.faults)
    if faults:
        first = f", first {cases.faults[0][:200]}" if cases.faults else ""
        return "FAILED", f"WRONG: {passed}, but {' and '.join(faults)} failed{first}"
    if not tests.passed or (cases and not cases.passed):
        return "FAILED", f"NOT KNOWN: only {passed}"
    return "ok", f"CORRECT so far: {passed}, and none failed"
