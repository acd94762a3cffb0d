"""Runs TensorFlow models on exactly the threads it is given.

session = treadle.Session("model.pb")
y = session.run("Identity", {"input1": x})
"""

from . import _pickling, _threadpool, callbacks
from ._fitting import History
from ._model import Model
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

_pickling.register()
_threadpool.register()
