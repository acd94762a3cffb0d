"""The names of a frozen graph's inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable


def node_name(name: str) -> str:
    """`name` itself, unless it would be read as a control edge or a port."""
    name = name.lstrip("^").removesuffix(":0")
    return re.sub(r":(-?\d+)$", r"_\1", name) or "tensor"


def free_names(names: Iterable[str], taken: Collection[str] = ()) -> list[str]:
    """A name that is taken or repeated gets underscores, but never becomes another one's own."""
    wanted = [node_name(name) for name in names]
    reserved, used = set(wanted), set(taken)
    chosen = []
    for own in wanted:
        name = own
        while name in used or (name != own and name in reserved):
            name += "_"
        used.add(name)
        chosen.append(name)
    return chosen


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted, with output_2 before output_10."""

    def key(name: str) -> list[str | int]:
        parts = re.split(r"(\d+)", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(sorted(names), key=key)
