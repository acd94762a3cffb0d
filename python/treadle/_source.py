"""Loads a graph, and keeps the means to pickle it."""

import contextlib
import os
from collections.abc import Callable
from functools import partial

from ._native import Error, Graph, MappedFile

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

# A smaller file is kept in memory, and a larger one mapped, which spares a copy of the weights.
_LARGE_FILE = 1 << 18
_LARGEST_GRAPH = 1 << 31


def load(source: Source) -> tuple[Graph, Callable[[], bytes]]:
    """The graph, and a function that gives the bytes that it was loaded from."""
    if isinstance(source, bytes | bytearray | memoryview):
        content = bytes(source)
        return Graph.parse(content), lambda: content
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a graph is given as a path or as bytes, not as {type(source).__name__}")
    path = os.fsdecode(source)
    if "\0" in path:
        raise Error(f"cannot load {path!r}: a path cannot hold a null character")
    with contextlib.suppress(OSError, Error):  # loading by name says better what is wrong
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_GRAPH:
            return _load_file(path)
    return Graph.load(path), partial(_read_again, path, None)


def _load_file(path: str) -> tuple[Graph, Callable[[], bytes]]:
    """Reads once, so that a file that is replaced meanwhile cannot give two different graphs."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size >= _LARGE_FILE and (mapped := MappedFile.map(file.fileno(), size)):
            return mapped.load(file.fileno()), partial(_read_again, path, mapped)
        content = file.read()
    return Graph.parse(content), lambda: content


def _read_again(path: str, mapped: MappedFile | None) -> bytes:
    if content := mapped and mapped.read():
        return content
    raise Error(
        f"cannot pickle the session: '{path}' has been overwritten, or can be read only once. "
        "Make the session from bytes instead"
    )
