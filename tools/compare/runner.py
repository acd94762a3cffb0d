"""Loads, checks and times one engine on one job. It lives in that engine's process."""

import importlib
import os
import re
import statistics
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .engines import Call, Setup
from .remote import first_line

SAMPLE_SECONDS = 2e-4  # long enough that reading the clock does not count
SLOW_US = 2e6  # a first call that takes longer is hardly slower than a warm one
LONG_US = 1e4  # the ways of calling an engine differ by a small part of a call that takes longer
ALIGNMENT = 64  # TensorFlow copies a feed that has less


@dataclass
class Outcome:
    status: str = "cannot"  # or "wrong", or "ok"
    detail: str = ""  # the reason, or the way of calling that won
    rounds_us: list[float] = field(default_factory=list)
    import_ms: float | None = None  # of CPU time, as several import at once
    loads_ms: list[float] = field(default_factory=list)  # to the first result, in new processes
    way_loaded: str = ""  # the first that gave a result
    memory_mb: float | None = None  # the peak that import, load and runs add
    error: float | None = None  # the largest Expected.error() of a fetch

    @property
    def median_us(self) -> float:
        return statistics.median(self.rounds_us)

    @property
    def load_ms(self) -> float:
        return statistics.median(self.loads_ms)


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    room = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def memory_mb(kind: str) -> float:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def microseconds_per_call(calls: list[Call], seconds: float) -> float:
    """The median of samples that are taken for `seconds`, each of whole passes over the calls."""
    runs = [call.run for call in calls]
    samples: list[float] = []
    deadline = perf_counter() + seconds
    while not samples or perf_counter() < deadline:
        start = perf_counter()
        for run in runs:
            run()
        elapsed = perf_counter() - start
        if elapsed < SAMPLE_SECONDS:
            runs *= 2
        else:
            samples.append(elapsed / len(runs))
    return statistics.median(samples) * 1e6


class Runner:
    def __init__(self, engine: str, setup: Setup, within_tolerance: bool) -> None:
        """Unless `within_tolerance`, any finite error passes."""
        self.setup, self.job = setup, setup.job
        assert self.job.expected
        self.expected = [
            [
                want if within_tolerance else replace(want, tolerance=sys.float_info.max)
                for want in call
            ]
            for call in self.job.expected
        ]
        for feeds in self.job.calls:
            feeds.update({name: aligned(array) for name, array in feeds.items()})
        self.fastest: list[Call] = []
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        self.baseline_mb, start = memory_mb("VmRSS"), process_time()
        self.engine = importlib.import_module(f".engines.{engine}", __package__)
        self.import_ms = (process_time() - start) * 1e3
        # An engine that starts more threads than it was asked to gains no CPU by it.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: setup.threads])

    def choose(self, seconds: float, hopeless_us: float) -> Outcome:
        """Tries each way of calling the engine, and keeps the fastest that is right. A way that
        is long and takes over `hopeless_us` is the last, and if slow too is called only once."""
        outcome = Outcome(import_ms=self.import_ms)
        faults = []
        for way, load in self.engine.ways(self.setup).items():
            try:
                start = perf_counter()
                bind = load()
                calls = [bind(self.job.calls[0])]
                loaded = perf_counter()
                returned = [calls[0].run()]
                first_us = (perf_counter() - loaded) * 1e6
                calls += map(bind, self.job.calls[1:])
                if first_us < SLOW_US:  # then it is a warm call that is checked
                    returned.clear()
                returned += [call.run() for call in calls[len(returned) :]]
                if outcome.memory_mb is None:  # later ways would add to the first one's
                    outcome.way_loaded = way
                    outcome.loads_ms = [(loaded - start) * 1e3 + first_us / 1e3]
                    outcome.memory_mb = memory_mb("VmHWM") - self.baseline_mb
                fault, difference = self.check(calls, returned)
                if fault:
                    faults.append(("wrong", f"{way}: {fault}"))
                    continue
                returned.clear()
                hopeless = first_us > max(SLOW_US, hopeless_us)
                time = first_us if hopeless else microseconds_per_call(calls, seconds)
            except Exception as error:
                faults.append(("cannot", f"{way}: {first_line(error)}"))
                continue
            if not self.fastest or time < outcome.median_us:
                self.fastest, outcome.error = calls, difference
                outcome.status, outcome.detail, outcome.rounds_us = "ok", way, [time]
            if time > max(LONG_US, hopeless_us):
                break
        if not self.fastest:
            outcome.status, outcome.detail = max(faults, key=lambda fault: fault[0] == "wrong")
        return outcome

    def check(self, calls: list[Call], returned: list[Any]) -> tuple[str | None, float]:
        """The first fault, and the largest error up to it."""
        error = 0.0
        for call, value, expected in zip(calls, returned, self.expected, strict=True):
            results = map(np.asarray, call.results(value))
            for fetch, result, want in zip(self.job.fetches, results, expected, strict=True):
                if fault := want.fault(result):
                    return f"{fetch}: {fault}", error
                error = max(error, want.error(result))
        return None, error

    def time_load(self, way: str) -> float:
        """Milliseconds to the first result, as choose() takes them."""
        load = self.engine.ways(self.setup)[way]
        start = perf_counter()
        call = load()(self.job.calls[0])
        call.run()
        return (perf_counter() - start) * 1e3

    def time(self, seconds: float) -> float:
        return microseconds_per_call(self.fastest, seconds)
