"""Runs TensorFlow models on exactly the threads it is given.

session = treadle.Session("model.pb")
y = session.run("Identity", {"input1": x})
"""

from . import _pickling, _threadpool
from ._native import (
    Error,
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
    "PreparedCall",
    "Session",
    "Stopped",
    "TensorInfo",
    "Trace",
    "__version__",
    "get_num_threads",
    "set_num_threads",
    "thread_report",
]

_pickling.register()
_threadpool.register()
