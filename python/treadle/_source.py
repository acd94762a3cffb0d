"""Loads a graph, and keeps the means to pickle it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ._native import Error, Graph, KeptFile

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

# A graph's bytes, or the files of a model but for its checkpoint. The first is its graph.
Content = bytes | dict[str, bytes]

_BYTES = (bytes, bytearray, memoryview)


def load(source: Source) -> tuple[Graph, Callable[[], Content]]:
    """The graph, and a function that gives what it was loaded from."""
    if isinstance(source, _BYTES):
        content = bytes(source)
        return Graph.parse(content), lambda: content
    try:
        path = os.fsdecode(source)
    except TypeError as error:
        kind = type(source).__name__
        raise TypeError(f"a graph is given as a path or as bytes, not as {kind}") from error
    if "\0" in path:
        raise Error(f"cannot load {path!r}: a path cannot hold a null character")
    # It is read once, so that a file that is replaced meanwhile cannot give two different graphs.
    kept = KeptFile()
    graph = kept.load(path)
    if graph is not None and not graph.may_have_more_files:
        return graph, partial(_read_again, path, kept)
    del kept, graph  # or the weights would be held twice meanwhile
    graph = Graph.load(path)
    if not graph.may_have_more_files:
        return graph, partial(_read_again, path, None)
    file, is_saved_model, assets = graph.files()
    readers = {"saved_model.pb" if is_saved_model else "model.meta": _keep(file)}
    readers |= {f"assets/{asset.name}": _keep(asset) for asset in assets}
    return graph, lambda: {name: read() for name, read in readers.items()}


def unpack(content: Content, folder: Path) -> tuple[Source, Path]:
    """Writes a model's files. Returns what to load, and the prefix that its checkpoint needs."""
    if isinstance(content, bytes):
        return content, folder / "model"
    for name, stored in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(stored)
    graph = next(iter(content))
    return folder / graph, folder / ("model" if graph == "model.meta" else "variables/variables")


def _keep(path: Path) -> Callable[[], bytes]:
    """The file's bytes as they are now, also once it has been deleted."""
    if not path.is_file():
        return partial(_read_again, str(path), None)
    kept = KeptFile()
    with path.open("rb") as file:
        kept.remember(file.fileno())
    return partial(_read_again, str(path), kept)


def _read_again(path: str, kept: KeptFile | None) -> bytes:
    if kept is not None and (content := kept.read()) is not None:
        return content
    raise Error(
        f"cannot pickle the session: '{path}' has been overwritten, or can be read only once. "
        "Make the session from bytes instead"
    )
