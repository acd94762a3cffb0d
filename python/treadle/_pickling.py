"""Lets the native functions and methods pickle by name, as those written in Python do."""

import copyreg
from typing import Any

from . import _native


def _reduce_function(function: Any) -> str:
    return str(function.__qualname__)


def _reduce_bound_method(method: Any) -> tuple[Any, ...]:
    return getattr, (method.__self__, method.__name__)


def register() -> None:
    # nanobind makes these three types anew for Treadle, so no other package's functions change.
    copyreg.pickle(type(_native.set_num_threads), _reduce_function)
    copyreg.pickle(type(_native.Session.run), _reduce_function)
    copyreg.pickle(type(_native.Trace().to_json), _reduce_bound_method)
