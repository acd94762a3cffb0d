"""What a stage of the check has to report."""

from collections.abc import Iterable, Iterator

# An outcome (ok, FAILED or skipped), and what it is about.
Finding = tuple[str, str]


class Failure(Exception):
    """Ends a stage, but not the check."""


def verdict(passed: bool) -> str:
    return "ok" if passed else "FAILED"


def findings_of(stage: Iterable[Finding]) -> Iterator[Finding]:
    try:
        yield from stage
    except Failure as failure:
        yield "FAILED", str(failure).strip()
