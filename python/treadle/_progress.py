"""Shows progress: a bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import functools
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any, Literal

Verbosity = int | Literal["auto"]

_SECONDS_BETWEEN_LINES = 30.0


@functools.cache
def _bar_class() -> Any:
    from tqdm import tqdm

    # By default tqdm starts a thread, which the budget has no room for, and takes a semaphore.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar


def _text(logs: Mapping[str, Any]) -> str:
    numbers = {name: float(value) for name, value in logs.items() if not getattr(value, "ndim", 0)}
    return "".join(
        f" - {name}: {value:{'.4f' if abs(value) >= 1e-3 else '.4e'}}"
        for name, value in numbers.items()
    )


class Progress:
    """One pass over batches. `verbose` is 0 for nothing, 1 for all, and 2 for its last line."""

    def __init__(self, title: str, total: int | None, verbose: Verbosity, done: int = 0) -> None:
        self._title, self._total, self._done, self._verbose = title, total, done, verbose
        self._start = self._shown = time.monotonic()
        self._is_live = verbose in (1, "auto")
        self._bar = None
        if self._is_live and sys.stdout is not None and sys.stdout.isatty():
            options = {"unit": "batch", "leave": False, "file": sys.stdout}
            self._bar = _bar_class()(desc=title, total=total, initial=done, **options)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, logs: Mapping[str, Any]) -> None:
        self._done += 1
        if self._bar is not None:
            if self._bar.update():
                self._bar.set_postfix_str(_text(logs).removeprefix(" - "), refresh=False)
        elif self._is_live and time.monotonic() - self._shown > _SECONDS_BETWEEN_LINES:
            self.print(logs)

    def print(self, logs: Mapping[str, Any]) -> None:
        if self._verbose:
            self._shown = time.monotonic()
            count = self._done if self._total is None else f"{self._done}/{self._total}"
            seconds = self._shown - self._start
            print(f"{self._title} - {count} batches - {seconds:.1f}s{_text(logs)}", flush=True)
