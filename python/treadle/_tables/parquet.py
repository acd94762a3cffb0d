"""Reads and writes Parquet, some rows at a time."""

from __future__ import annotations

import contextlib
import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_BLOCK_BYTES = 16 << 20


class ParquetTable:
    def __init__(self, path: str) -> None:
        self._file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        schema = self._file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.names: list[str] = [name for name in schema.names if name not in index]

    def blocks(self, types: Mapping[int, str]) -> Iterator[list[Any]]:
        """The columns at those places of `names`, in the types that the file has."""
        names = [self.names[place] for place in types]
        # Lists may make a row of any size, and only reading one tells.
        first = next(self._file.iter_batches(1, columns=names, use_threads=False), None)
        if first is None:
            return
        rows = _BLOCK_BYTES // max(first.nbytes, 256) + 1
        for block in self._file.iter_batches(rows, columns=names, use_threads=False):
            yield [block.column(name) for name in names]


def write_parquet(npz: IO[bytes], output: IO[bytes]) -> None:
    """Each array of an archive that the command has written becomes a column."""
    with zipfile.ZipFile(npz) as archive, contextlib.ExitStack() as stack:
        fetches = [
            _Fetch(member.removesuffix(".npy"), stack.enter_context(archive.open(member)))
            for member in archive.namelist()
        ]
        if not fetches:
            raise ValueError("nothing is fetched; name a tensor with --fetch")
        rows = fetches[0].rows
        for fetch in fetches:
            if fetch.rows != rows:
                raise ValueError(
                    f"a table's columns have one length, but fetch {fetches[0].name!r} has {rows} "
                    f"rows and {fetch.name!r} has {fetch.rows}; choose with --fetch, or end the "
                    "name with .npz"
                )
        schema = pa.schema([(fetch.name, fetch.read(0).type) for fetch in fetches])
        step = _BLOCK_BYTES // max(sum(fetch.row_bytes for fetch in fetches), 1) + 1
        with pq.ParquetWriter(output, schema) as writer:
            for start in range(0, rows, step):
                columns = [fetch.read(min(step, rows - start)) for fetch in fetches]
                writer.write_batch(pa.record_batch(columns, schema=schema))


class _Fetch:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name, self._file = name, file
        npy: Any = np.lib.format
        npy.read_magic(file)
        shape, _, self._dtype = npy.read_array_header_1_0(file)
        self._is_list = len(shape) > 1
        self._width = math.prod(shape[1:])
        self.rows: int = shape[0] if shape else 1
        self.row_bytes: int = self._width * self._dtype.itemsize

    def read(self, rows: int) -> Any:
        values = np.frombuffer(self._file.read(rows * self.row_bytes), self._dtype)
        # Arrow would end each of NumPy's strings at its first zero.
        is_text = self._dtype.kind == "S"
        column = pa.array(values.tolist(), pa.binary()) if is_text else pa.array(values)
        return pa.FixedSizeListArray.from_arrays(column, self._width) if self._is_list else column
