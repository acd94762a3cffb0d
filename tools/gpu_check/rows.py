"""Finds the folder's cases, and the runs of them that a list such as rows.txt names."""

import importlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent


def reader() -> Any:
    """The module that reads cases, which comes with them."""
    return importlib.import_module("cases")


@dataclass
class Row:
    case: Any
    run: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.case.folder.name}:{self.run['name']}"

    def arguments(self, feeds: Path) -> list[str]:
        """For the command. Writes the feeds to that .npz."""
        np.savez(feeds, **self.case.feeds(self.run))
        fetches = [f"--fetch={fetch}" for fetch in self.run["fetches"]]
        return [str(self.case.graph), "--inputs", str(feeds), *fetches]


def unpack_cases(scratch: Path) -> Path:
    """Gives their folder, which does not exist if there are none."""
    if (HERE / "cases.tar.gz").exists():
        shutil.unpack_archive(HERE / "cases.tar.gz", scratch / "cases")
    return scratch / "cases"


def make_zoo(scratch: Path, seconds: float | None = None) -> Path:
    """Draws the weights that are too large to carry. Gives a folder as unpack_cases does."""
    zoo, skeletons = scratch / "zoo", scratch / "skeletons"
    if (HERE / "zoo.tar.xz").exists():
        shutil.unpack_archive(HERE / "zoo.tar.xz", skeletons)
        words = [sys.executable, str(HERE / "zoo.py"), str(skeletons), str(zoo)]
        subprocess.run(words, check=True, timeout=seconds)
    return zoo


def find_rows(listing: Path, scratch: Path) -> Iterator[Row]:
    """Those that were put in `scratch`. A line is FOLDER:RUN, and only the zoo's have no slash."""
    for line in listing.read_text().split():
        folder, _, name = line.partition(":")
        path = scratch / ("cases" if "/" in folder else "zoo") / folder
        if path.is_dir():
            case = reader().Case(path)
            yield Row(case, next(run for run in case.runs if run["name"] == name))
