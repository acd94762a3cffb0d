"""Runs the command with arrays in the place of the tables on its command line."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from .._native import Error
from .._session import TensorInfo
from ..freeze._output import refuse_unwritable, writing_whole
from ..freeze._request import blaming
from . import feeds
from .csv_reader import CsvTable
from .parquet import ParquetTable, write_parquet
from .words import Word, is_parquet, is_table, split, values


def run(program: str, arguments: Sequence[str]) -> int:
    """Returns the exit status. Raises Error for a table that cannot be read or written."""
    with contextlib.ExitStack() as stack:
        try:
            _Call(program, arguments, stack).run()
        except subprocess.CalledProcessError as failure:  # the command has said why
            return failure.returncode if failure.returncode > 0 else 128 - failure.returncode
    return 0


class _Call:
    def __init__(self, program: str, arguments: Sequence[str], stack: contextlib.ExitStack) -> None:
        self._program, self._subcommand, self._stack = program, arguments[0], stack
        self._words = list(split(arguments[1:]))
        self._folder = tempfile.gettempdir()
        self._fed = [value.partition("=")[0] for value in values(self._words, "--input")]

    def run(self) -> None:
        self._check_outputs()
        inputs = self._inspect() if any(map(_table_in, self._words)) else {}
        words = [new for word in self._words for new in self._without_table(word, inputs)]
        parquet = [w for w in words if w.option == "--output" and is_parquet(w.value or "")]
        if not parquet:
            self._start(words)
            return
        results = self._new_file()
        words[words.index(parquet[0])] = Word("--output", _share(results))
        self._start(words)
        with writing_whole(Path(parquet[0].value or "")) as output:
            write_parquet(results, output)

    def _check_outputs(self) -> None:
        """The command cannot protect the files that it is not told of."""
        read = [value.partition("=")[2] for value in values(self._words, "--input")]
        read += values(self._words, "--inputs") + values(self._words, None)
        traces, outputs = values(self._words, "--trace"), values(self._words, "--output")
        for path in map(Path, traces + outputs):
            refuse_unwritable(path, map(Path, read))
        for path in map(Path, outputs):
            if is_parquet(path.name) and path.resolve() in (Path(t).resolve() for t in traces):
                raise Error(f"cannot write {path}: it is named for two outputs")
            # The output's disk is meant for this much data, while /tmp is often in memory.
            if path.is_file() or not path.exists():
                self._folder = str(path.resolve().parent)

    def _inspect(self) -> dict[str, TensorInfo]:
        """The inputs that are named with --input, and the others that the fetches need."""
        kept = (None, "--fetch", "--signature", "--target")
        words = [word for word in self._words if word.option in kept]
        words += [Word("--feed", name) for name in self._fed]
        command = [self._program, "inspect", "--json", *map(str, words)]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        inputs = [TensorInfo(**fields) for fields in found["inputs"]]
        names = self._fed + [tensor.name for tensor in inputs[len(self._fed) :]]
        return {
            name: tensor._replace(name=name) for name, tensor in zip(names, inputs, strict=True)
        }

    def _without_table(self, word: Word, inputs: dict[str, TensorInfo]) -> list[Word]:
        path = _table_in(word)
        if path is None:
            return [word]
        whole = inputs[(word.value or "").partition("=")[0]] if word.option == "--input" else None
        if whole is not None and whole.dtype == "string":  # which takes the bytes of any file
            return [word]
        with blaming(f"cannot read {path!r}"):
            if os.path.exists(path) and not os.path.isfile(path):
                raise ValueError("a table must be a regular file")
            table = ParquetTable(path) if is_parquet(path) else CsvTable(path)
            others = [tensor for name, tensor in inputs.items() if name not in self._fed]
            chosen = feeds.as_matrix(table, whole) if whole else feeds.by_column(table, others)
            archives = feeds.copy_to_archives(table, chosen, self._new_file)
        return [Word("--inputs", _share(archive)) for archive in archives]

    def _new_file(self) -> IO[bytes]:
        with blaming(f"cannot write a temporary file in {self._folder!r}"):
            return self._stack.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def _start(self, words: Sequence[Word]) -> None:
        subprocess.run(
            [self._program, self._subcommand, *map(str, words)],
            env={**os.environ, "TMPDIR": self._folder},
            close_fds=False,  # the shell may have given some too, for <(...)
            check=True,
        )


def _share(file: IO[bytes]) -> str:
    """The path by which the command will find it."""
    os.set_inheritable(file.fileno(), True)
    return f"/dev/fd/{file.fileno()}"


def _table_in(word: Word) -> str | None:
    value = word.value or ""
    path = {"--input": value.partition("=")[2], "--inputs": value}.get(word.option or "", "")
    return path if is_table(path) else None
