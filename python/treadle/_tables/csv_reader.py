"""Reads CSV as people save it: with or without a header and an index, and with any delimiter."""

from __future__ import annotations

import csv
import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_NULLS = frozenset(("", "na", "n/a", "#n/a", "<na>", "null", "none"))
_TRUTHS = {"false": False, "true": True}
_INDEX_NAMES = ("", "Unnamed: 0")  # as pandas and R write it, and as pandas then reads it
_BLOCK_BYTES = 4 << 20  # which must hold a line


class CsvTable:
    def __init__(self, path: str) -> None:
        self._path = path
        with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
            line = next((line for line in file if line.strip()), "")
            if "\0" in line:
                raise ValueError("it is not UTF-8 text; save it as that")
            # Beside semicolons, a comma is a decimal point.
            unquoted = "".join(line.split('"')[::2])
            self._delimiter = next((mark for mark in "\t;" if mark in unquoted), ",")
            file.seek(0)
            reader = csv.reader(file, delimiter=self._delimiter)
            start = [(row, reader.line_num) for row in itertools.islice(filter(None, reader), 2)]
        if not start:
            raise ValueError("it is empty")
        first, *second = ([cell.strip() for cell in row] for row, _ in start)
        has_header = self._is_header(first, second[0] if second else [])
        if has_header and not second:
            raise ValueError("it has a header but no rows")
        self._skipped_lines = start[0][1] if has_header else 0
        self._first_column = int(has_header and len(first) > 1 and first[0] in _INDEX_NAMES)
        self.names = first if has_header else [str(place + 1) for place in range(len(first))]
        self._keys = [str(place - self._first_column) for place in range(len(first))]
        if has_header and not first[-1] and not second[0][-1]:  # each line ends with a delimiter
            del self.names[-1]
        del self.names[: self._first_column]

    def blocks(self, types: Mapping[int, str]) -> Iterator[list[Any]]:
        """The columns at those places of `names`, for inputs of those types."""
        # Arrow would infer types from the first block, and then refuse a 0.5 after whole numbers.
        with pyarrow.csv.open_csv(
            self._path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self._skipped_lines,
                column_names=self._keys,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self._keys, pa.string()),
                include_columns=[*map(str, types)],
            ),
        ) as reader:
            rows = 0
            for block in reader:
                yield [
                    self._parse_column(cells, self.names[place], dtype, rows)
                    for cells, (place, dtype) in zip(block.columns, types.items(), strict=True)
                ]
                rows += block.num_rows

    def _is_header(self, first: list[str], second: list[str]) -> bool:
        numbering = [str(place) for place in range(len(first))]
        if len(first) > 1 and first == ["", *numbering[:-1]]:
            return True
        values = [self._parse(cell) for cell in first if cell.lower() not in _NULLS]
        if first == numbering and second:
            # pandas numbers the columns that have no names, and never writes a float as "0".
            header = len(first) > 1 and any(type(self._parse(cell)) is not int for cell in second)
        elif None in values and any(value is not None for value in values):
            header = True
        else:
            return None in values
        role = "a header" if header else "data"
        shown = self._delimiter.join(first)[:60]
        print(
            f"treadle: note: the first line of {self._path!r}, {shown!r}, is taken for {role}; "
            "if that is wrong, begin the file with a line of names",
            file=sys.stderr,
        )
        return header

    def _parse(self, cell: str) -> float | None:
        if self._delimiter == ";":
            cell = cell.replace(",", ".")
        if "_" not in cell:  # which Python would allow between digits
            for kind in int, float:
                try:
                    return kind(cell)
                except ValueError:
                    continue
        return _TRUTHS.get(cell.lower())

    def _parse_column(self, cells: Any, name: str, dtype: str, rows_before: int) -> Any:
        if dtype == "string":
            return cells
        cells = pc.utf8_trim_whitespace(cells)
        if self._delimiter == ";":
            _refuse_thousands(cells, name, rows_before)
            cells = pc.replace_substring(cells, ",", ".")
        exact = pa.uint64() if dtype == "uint64" else pa.int64()
        for kind in pa.float64() if "float" in dtype else exact, pa.bool_():
            try:
                return cells.cast(kind)
            except pa.ArrowInvalid:
                continue
        # Arrow does not say which cell it has refused.
        values = []
        for row, cell in enumerate(cells.to_pylist(), rows_before + 1):
            value = self._parse(cell)
            if value is None:
                cause = (
                    "a value is missing; fill it in, or leave the row out"
                    if cell.lower() in _NULLS
                    else f"it holds text, {cell[:40]!r}, and the graph takes numbers; leave the "
                    "column out, or encode it as numbers"
                )
                raise ValueError(f"column {name!r}, row {row}: {cause}")
            values.append(value)
        return values


def _refuse_thousands(cells: Any, name: str, rows_before: int) -> None:
    """Beside semicolons 1.700 may be 1700, unless a neighbour shows that points are decimal."""
    grouped = pc.match_substring_regex(cells, r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
    row = pc.index(grouped, True).as_py()
    if row >= 0 and grouped.equals(pc.match_substring(cells, ".")):
        raise ValueError(
            f"column {name!r}, row {rows_before + row + 1}: the point in {cells[row].as_py()!r} "
            "may mark thousands or a fraction; save the file with commas between its cells"
        )
