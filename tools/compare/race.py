"""Races the engines on one row."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from .conversions import Conversions
from .engines import Setup
from .entrants import BFLOAT16, ENTRANTS, is_peer
from .remote import Remote, RemoteError
from .rows import Job, Row
from .runner import Outcome

# A peer's form drops out when it takes this many times the time of the best.
HOPELESS_IN_TRIAL = 2
HOPELESS_IN_ROUNDS = 1.4
ROUNDS_TO_JUDGE = 3


@dataclass
class Rules:
    entrants: list[str]
    threads: list[int]
    rounds: int
    seconds: float  # of one entrant's round
    loads: int
    isa: str | None
    cache: Path
    log: Path


@dataclass
class Lane:
    """One form of one entrant at one thread count. It has a process of its own, so that its load
    is a first one and its memory is its own."""

    name: str
    form: str
    threads: int
    job: Job
    model: Path | None = None  # None if the form could not be made
    outcome: Outcome = field(default_factory=Outcome)
    remote: Remote | None = None  # None when it is not racing

    def start(self, rules: Rules, processes: ExitStack) -> None:
        if not self.model:
            return
        entrant = ENTRANTS[self.name]
        setup = Setup(self.job, self.form, self.model, self.threads, entrant.options)
        remote = processes.enter_context(Remote(entrant.environment(rules.isa), rules.log))
        try:
            remote.make("runner", "Runner", entrant.engine, setup, self.name != BFLOAT16)
            self.remote = remote
        except RemoteError as error:
            self.fail(error)

    def fail(self, error: RemoteError) -> None:
        self.outcome, self.remote = Outcome("cannot", str(error)), None

    def trial(self, seconds: float, hopeless_us: float) -> None:
        try:
            if self.remote:
                self.outcome = self.remote.call("choose", seconds, hopeless_us)
        except RemoteError as error:
            self.fail(error)
        if self.outcome.status != "ok":
            self.remote = None

    def sample(self, samples: list[float], method: str, *arguments: object) -> None:
        try:
            if self.remote:
                samples.append(self.remote.call(method, *arguments))
        except RemoteError as error:
            self.fail(error)


Outcomes = dict[int, dict[str, dict[str, Outcome]]]  # by thread count, entrant and form


def converted_lanes(row: Row, rules: Rules) -> list[Lane]:
    lanes = []
    with ExitStack() as stack:
        ours = theirs = stack.enter_context(closing(Conversions(row.ours, rules.cache, rules.log)))
        if row.theirs is not row.ours:
            theirs = stack.enter_context(closing(Conversions(row.theirs, rules.cache, rules.log)))
        for name in rules.entrants:
            side = theirs if is_peer(name) else ours
            side.job.expected = side.job.expected or side.reference()
            for form in ENTRANTS[name].forms:
                try:
                    if model := side.path(form):
                        lanes += [Lane(name, form, n, side.job, model) for n in rules.threads]
                except RemoteError as error:
                    refused = Outcome("cannot", str(error))
                    lanes += [Lane(name, form, n, side.job, None, refused) for n in rules.threads]
    return lanes


def correct_peers(lanes: list[Lane], threads: int) -> list[Outcome]:
    peers = (lane.outcome for lane in lanes if is_peer(lane.name) and lane.threads == threads)
    return [outcome for outcome in peers if outcome.status == "ok"]


def best_peer_us(lanes: list[Lane], threads: int) -> float:
    return min((peer.median_us for peer in correct_peers(lanes, threads)), default=math.inf)


def drop_hopeless(lanes: list[Lane], factor: float) -> None:
    for lane in lanes:
        limit = factor * best_peer_us(lanes, lane.threads)
        if lane.remote and is_peer(lane.name) and lane.outcome.median_us > limit:
            lane.remote = None


def time_calls(lanes: list[Lane], rules: Rules) -> None:
    """Every round visits all entrants at all thread counts, so a drift of the machine hits all."""
    with ExitStack() as processes:
        # Importing TensorFlow takes most of a short race's time, so all start at once.
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(lambda lane: lane.start(rules, processes), lanes))
        for lane in lanes:
            # Another way of calling may use the threads better than the first.
            limit = HOPELESS_IN_TRIAL * lane.threads * best_peer_us(lanes, lane.threads)
            lane.trial(rules.seconds, limit)
        drop_hopeless(lanes, HOPELESS_IN_TRIAL)
        for lane in lanes:
            if lane.remote:
                lane.outcome.rounds_us.clear()  # a trial that won is biased
        for done in range(1, rules.rounds + 1):
            for lane in lanes if done % 2 else reversed(lanes):
                lane.sample(lane.outcome.rounds_us, "time", rules.seconds)
            if done >= ROUNDS_TO_JUDGE:
                drop_hopeless(lanes, HOPELESS_IN_ROUNDS)


def time_more_loads(lanes: list[Lane], rules: Rules) -> None:
    """The trial was each lane's first. Only those that can decide the ratio load again."""
    for _ in range(rules.loads - 1):
        for lane in lanes:
            peers = correct_peers(lanes, lane.threads)
            limit = HOPELESS_IN_ROUNDS * min((peer.load_ms for peer in peers), default=math.inf)
            if lane.outcome.status == "ok" and (
                not is_peer(lane.name) or lane.outcome.load_ms <= limit
            ):
                with ExitStack() as process:
                    lane.start(rules, process)
                    lane.sample(lane.outcome.loads_ms, "time_load", lane.outcome.way_loaded)


def race(row: Row, rules: Rules) -> Outcomes:
    lanes = converted_lanes(row, rules)
    time_calls(lanes, rules)
    time_more_loads(lanes, rules)
    outcomes: Outcomes = {}
    for lane in lanes:
        outcomes.setdefault(lane.threads, {}).setdefault(lane.name, {})[lane.form] = lane.outcome
    return outcomes
