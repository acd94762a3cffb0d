"""Copies the columns of a table into arrays of the types and shapes that a model takes."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from tqdm import tqdm

from .._conversion import columns_to_matrix
from .._session import TensorInfo
from .csv_reader import CsvTable
from .parquet import ParquetTable

if TYPE_CHECKING:
    from numpy.typing import NDArray

Table = CsvTable | ParquetTable


class Feed(NamedTuple):
    input: TensorInfo
    places: Sequence[int]
    """Those of its columns, among the table's names."""
    is_matrix: bool
    """Whether a single column keeps its axis, where the model does not say."""

    @property
    def dtype(self) -> str:
        return self.input.dtype or "float32"


def as_matrix(table: Table, tensor: TensorInfo) -> list[Feed]:
    return [Feed(tensor, range(len(table.names)), is_matrix=True)]


def by_column(table: Table, inputs: Sequence[TensorInfo]) -> list[Feed]:
    """Columns that no input is named for, such as keys and labels, are passed over."""
    feeds = []
    for tensor in inputs:
        if table.names.count(tensor.name) > 1:
            raise ValueError(f"two columns are named {tensor.name!r}; drop one")
        if tensor.name in table.names:
            feeds.append(Feed(tensor, [table.names.index(tensor.name)], is_matrix=False))
    if not feeds:
        raise ValueError(
            f"its columns are {_list(table.names)}, and the inputs that it could feed are "
            f"{_list([tensor.name for tensor in inputs])}; rename the columns, or feed them all "
            "to one input with --input NAME=FILE"
        )
    return feeds


def copy_to_archives(
    table: Table, feeds: Sequence[Feed], new_file: Callable[[], IO[bytes]]
) -> list[IO[bytes]]:
    """An .npz archive for each feed. Unlike a .npy file, that may have any path and any key."""
    spools = [_Spool(feed.input.name, new_file()) for feed in feeds]
    with tqdm(desc="reading", unit=" rows", delay=1, leave=False, disable=None) as progress:
        for arrays in _blocks(table, feeds):
            for spool, array in zip(spools, arrays, strict=True):
                spool.append(array)
            progress.update(len(arrays[0]))
    return [spool.to_archive(new_file()) for spool in spools]


def _blocks(table: Table, feeds: Sequence[Feed]) -> Iterator[list[NDArray[Any]]]:
    types = {place: feed.dtype for feed in feeds for place in feed.places}
    for block in table.blocks(types):
        columns = dict(zip(types, block, strict=True))
        yield [_to_array(feed, table.names, columns) for feed in feeds]


def _to_array(feed: Feed, names: Sequence[str], columns: Mapping[int, Any]) -> NDArray[Any]:
    matrix = columns_to_matrix([(names[at], columns[at]) for at in feed.places], feed.dtype)
    if feed.dtype == "string":
        matrix = matrix.astype(bytes)
    rows, width = matrix.shape
    declared = feed.input.shape
    if not declared:
        return matrix if feed.is_matrix or width != 1 else matrix[:, 0]
    sizes = declared[1:]
    known = math.prod(size for size in sizes if size is not None)
    spare = width // known if known and sizes.count(None) == 1 else 1
    if sizes.count(None) > 1 or known * spare != width:
        shape = ",".join("?" if size is None else str(size) for size in declared)
        raise ValueError(
            f"input {feed.input.name!r} is [{shape}], but a row has {width} values, in the columns "
            f"{_list([names[at] for at in feed.places])}; give it just the columns that it takes"
        )
    return matrix.reshape(rows, *(spare if size is None else size for size in sizes))


def _list(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return (", ".join(map(repr, names[:most])) or "none") + more


class _Spool:
    """Holds blocks until their number of rows and the width of their strings are known."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file = name, file
        self._blocks: list[tuple[int, np.dtype[Any]]] = []
        self._row_shape: tuple[int, ...] = ()

    def append(self, block: NDArray[Any]) -> None:
        if self._blocks and block.shape[1:] != self._row_shape:
            raise ValueError(f"the lists for input {self._name!r} differ in length; pad them")
        self._row_shape = block.shape[1:]
        self._blocks.append((len(block), block.dtype))
        self._file.write(block.tobytes())

    def to_archive(self, file: IO[bytes]) -> IO[bytes]:
        if not self._blocks:
            raise ValueError("it has no rows")
        widest = max((dtype for _, dtype in self._blocks), key=lambda dtype: dtype.itemsize)
        shape = (sum(rows for rows, _ in self._blocks), *self._row_shape)
        self._file.seek(0)
        with (
            self._file,
            zipfile.ZipFile(file, "w") as archive,
            archive.open(f"{self._name}.npy", "w", force_zip64=True) as member,
        ):
            npy: Any = np.lib.format
            header = {"descr": widest.str, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(member, header)
            for rows, dtype in self._blocks:
                data = self._file.read(rows * math.prod(self._row_shape) * dtype.itemsize)
                member.write(np.frombuffer(data, dtype).astype(widest, copy=False).tobytes())
        file.flush()
        return file
