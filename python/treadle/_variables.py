"""A session's variables, as a mapping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import Array, Session


class Variables(Mapping[str, "Array"]):
    """Reading a variable copies its value, and assigning to it sets it.

    A variable that has no value yet may be set, but is not among the keys.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        return self._session._variable(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._session._has_value(name)

    def __setitem__(self, name: str, value: object) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """Sets them all in one transaction, or none if one does not fit."""
        self._session._set_variables(dict(values))

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._session._variable_names() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<variables {', '.join(self)}>"
