"""Times the rows of race.txt on the GPU, beside PyTorch if that is installed."""

import importlib.util
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from findings import Failure, Finding, verdict
from programs import HERE, TREADLE, output_of, seconds_until
from rows import Row, find_rows
from runner import Runner

# How many times as fast as PyTorch: the target, and the floor. The training step has its own, and
# is not part of the mean.
MEAN_GOALS = 1.3, 1.0
TRAINING, TRAINING_GOALS = "eeg3d", (1.5, 1.1)

TIMED_SECONDS = 0.5
MOST_SECONDS = 60  # for one side of one row, with its loading and compiling
LONGEST_STEPS = 5


def against(ratio: float, target: float, floor: float) -> Finding:
    def standing(goal: float) -> str:
        return "met" if ratio >= goal else "missed"

    goals = f"target {target} {standing(target)}, floor {floor} {standing(floor)}"
    return verdict(ratio >= target), f"{ratio:.2f} times as fast as PyTorch ({goals})"


def longest_steps(profile: dict[str, Any]) -> str:
    """A line for each. A traced run launches step by step, so they need not add up to a run."""
    steps = sorted(profile["steps"], key=lambda step: -step["time_us"])[:LONGEST_STEPS]
    return "".join(
        f"\n{step['time_us']:18.1f} us  {step['op']} {step['node']}"
        + (f" + {len(step['fused'])} fused" if step["fused"] else "")
        + (f", {step['calls']} calls" if step["calls"] != 1 else "")
        + (f" -> {step['shape']}" if step["shape"] else "")
        for step in steps
    )


def difference(row: Row, results: Any) -> str | None:
    """Only the training step is fed its weights. The other peers compute random values."""
    if row.case.folder.name == TRAINING:
        mismatch: str | None = row.case.mismatch(row.run | {"tolerance": 1e-2}, results)
        return mismatch
    shapes = [list(results[fetch].shape) for fetch in row.run["fetches"]]
    return None if shapes == row.run["shapes"] else f"{shapes}, expected {row.run['shapes']}"


def time_peer(peers: Runner, row: Row, feeds: Path, deadline: float) -> float:
    words = [row.case.folder.name, str(TIMED_SECONDS), str(feeds), str(peers.output)]
    try:
        answer = peers.ask(words + row.run["fetches"], min(seconds_until(deadline), MOST_SECONDS))
    except OSError as error:
        answer = f"error: {error}"
    if answer.startswith("error: "):
        peers.stop()  # after a failed capture or kernel, CUDA may fail for the rest of the process
        raise Failure(f"PyTorch failed: {answer.removeprefix('error: ')}")
    with np.load(peers.output) as results:
        if fault := difference(row, results):
            raise Failure(f"PyTorch computed something else: {fault}")
    return float(answer)


def race_row(row: Row, peers: Runner, deadline: float) -> tuple[Finding, float | None]:
    """With how many times as fast as PyTorch it was, if both were timed."""
    if not seconds_until(deadline):
        return ("FAILED", "not reached in time; --seconds allows more"), None
    feeds = peers.folder / "feeds.npz"
    words = ["bench", *row.arguments(feeds), "--device=cuda", f"--seconds={TIMED_SECONDS}"]
    try:
        end = min(deadline, time.monotonic() + MOST_SECONDS)
        bench = json.loads(output_of(TREADLE, *words, "--profile", "--json", deadline=end))
    except Failure as failure:
        return ("FAILED", str(failure).strip()), None
    ours, steps = bench["median_us"], longest_steps(bench["profile"])
    if importlib.util.find_spec("torch") is None:
        return ("ok", f"{ours:.1f} us{steps}"), None
    try:
        theirs = time_peer(peers, row, feeds, deadline)
    except Failure as failure:
        return ("FAILED", f"{ours:.1f} us, but {failure}{steps}"), None
    ratio = theirs / ours
    return ("ok", f"{ours:.1f} us, PyTorch {theirs:.1f} us: {ratio:.2f} times{steps}"), ratio


def summary(
    title: str, ratios: list[float | None], wanted: int, goals: tuple[float, float]
) -> Finding:
    """A mean that leaves rows out would be no verdict."""
    timed = [ratio for ratio in ratios if ratio is not None]
    if not timed:
        return "FAILED", f"{title}: not timed on both sides"
    outcome, detail = against(statistics.geometric_mean(timed), *goals)
    if len(timed) < wanted:
        return "FAILED", f"{title}: only {len(timed)} were timed on both sides, at {detail}"
    return outcome, f"{title}: {detail}"


def race(scratch: Path, deadline: float) -> Iterator[Finding]:
    rows = list(find_rows(HERE / "race.txt", scratch))
    if not rows:
        yield "skipped", "this folder has no cases"
        return
    training: list[float | None] = []
    others: list[float | None] = []
    # PyTorch has NVIDIA's libraries in versions of its own, so it does not get our search path.
    with Runner(Path(sys.executable), os.environ, str(HERE / "time_peers.py"), "cuda") as peers:
        for row in rows:
            (outcome, detail), ratio = race_row(row, peers, deadline)
            (training if row.case.folder.name == TRAINING else others).append(ratio)
            yield outcome, f"{row.name}: {detail}"
    if importlib.util.find_spec("torch") is None:
        yield "skipped", "PyTorch is not installed, so there are no ratios"
        return
    wanted = len((HERE / "race.txt").read_text().split()) - len(training)
    yield summary(f"geometric mean of {wanted} rows", others, wanted, MEAN_GOALS)
    yield summary(f"the {TRAINING} step", training, 1, TRAINING_GOALS)
