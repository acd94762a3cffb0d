"""Runs TensorFlow models on exactly the threads it is given.

session = treadle.Session("model.pb")
y = session.run("Identity", {"input1": x})
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _pickling, _threadpool
from ._native import (
    Error,
    GpuArray,
    Stopped,
    Trace,
    __version__,
    get_num_threads,
    set_num_threads,
    thread_report,
)
from ._session import PreparedCall, Session, TensorInfo

__all__ = [
    "Error",
    "GpuArray",
    "History",
    "Model",
    "PreparedCall",
    "Session",
    "Stopped",
    "TensorInfo",
    "Trace",
    "__version__",
    "callbacks",
    "get_num_threads",
    "set_num_threads",
    "thread_report",
]

# These import NumPy, whose BLAS starts threads, so they are loaded on first use.
if TYPE_CHECKING:
    from . import callbacks
    from ._fitting import History
    from ._model import Model
else:

    def __getattr__(name: str) -> object:
        if name == "callbacks":
            return import_module(".callbacks", __name__)
        if module := {"History": "._fitting", "Model": "._model"}.get(name):
            return getattr(import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_pickling.register()
_threadpool.register()
