"""Lets threadpoolctl list and limit the thread budget."""

import ctypes

import threadpoolctl

from ._native import get_explicit_num_threads


class _DefaultBudget(int):
    """A budget that nobody has set.

    When any limit ends, threadpoolctl sets every library to the number that it had read. As an
    explicit budget, that would hide from a forked worker the limits that it is given.
    """


class TreadleController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "treadle"
    internal_api = "treadle"
    filename_prefixes = ("libtreadle",)  # also as libtreadle-HASH.so, a wheel's name for it
    check_symbols = ("treadle_get_num_threads",)

    def get_num_threads(self) -> int:
        threads = int(self.dynlib.treadle_get_num_threads())
        return threads if get_explicit_num_threads() else _DefaultBudget(threads)

    def set_num_threads(self, num_threads: int) -> None:
        setting = 0 if isinstance(num_threads, _DefaultBudget) else int(num_threads)
        if setting != get_explicit_num_threads():
            self.dynlib.treadle_set_num_threads(setting)

    def get_version(self) -> str:
        version = self.dynlib.treadle_version
        version.restype = ctypes.c_char_p
        return str(version().decode())


def register() -> None:
    threadpoolctl.register(TreadleController)
