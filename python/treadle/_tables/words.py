"""Finds the tables on a command line. All else is left for the command to judge."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_FLAGS = frozenset(("--allow-tf32", "--json", "--profile", "--random-inputs"))


class Word(NamedTuple):
    """An option with its value, a flag with none, or the model with no option."""

    option: str | None
    value: str | None

    def __str__(self) -> str:
        return "=".join(part for part in self if part is not None)


def split(arguments: Sequence[str]) -> Iterator[Word]:
    rest = iter(arguments)
    for argument in rest:
        option, equals, value = argument.partition("=")
        if not argument.startswith("--"):
            yield Word(None, argument)
        elif equals:
            yield Word(option, value)
        else:
            yield Word(option, None if option in _FLAGS else next(rest, None))


def values(words: Sequence[Word], option: str | None) -> list[str]:
    return [word.value for word in words if word.option == option and word.value is not None]


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() == ".parquet"


def is_table(path: str) -> bool:
    return is_parquet(path) or Path(path).suffix.lower() in (".csv", ".tsv")


def need_tables(arguments: Sequence[str]) -> bool:
    """`arguments` begin with the subcommand."""
    if not arguments or arguments[0] not in ("run", "bench") or {"-h", "--help"} & {*arguments}:
        return False
    words = list(split(arguments[1:]))
    inputs = [value.partition("=")[2] for value in values(words, "--input")]
    reads = any(map(is_table, inputs + values(words, "--inputs")))
    return reads or any(map(is_parquet, values(words, "--output")))
