"""One module per engine, each with a function `ways(setup)`: the ways to call it that may be the
fastest, the leanest first. Only the process that times an engine imports its module."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..rows import Feeds, Job


@dataclass
class Setup:
    job: Job
    form: str
    model: Path  # the job's graph in that form
    threads: int
    options: dict[str, Any] = field(default_factory=dict)  # of the engine's session

    @property
    def feeds(self) -> list[str]:
        return list(self.job.calls[0])

    @property
    def fetches(self) -> list[str]:
        return self.job.fetches

    @property
    def shapes_vary(self) -> bool:
        return len(self.job.calls) > 1


@dataclass
class Call:
    """One set of feeds, bound to a loaded model."""

    run: Callable[[], Any]  # what is timed
    results: Callable[[Any], Any] = lambda returned: returned  # one array per fetch


Bind = Callable[[Feeds], Call]
Ways = dict[str, Callable[[], Bind]]  # calling a value loads the model
