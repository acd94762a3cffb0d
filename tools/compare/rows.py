"""What is raced: a graph, its feeds and its expected results, from a case or from a user's file."""

import json
import random
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .expected import Expected

Feeds = dict[str, NDArray[Any]]


class RowError(Exception):
    """A row cannot be made, or cannot be judged."""


@dataclass
class Job:
    graph: Path
    fetches: list[str]
    calls: list[Feeds]  # taken in turn; they differ only in batch size
    expected: list[list[Expected]] | None = None  # by call and fetch; None: ask TensorFlow


@dataclass
class Row:
    name: str
    ours: Job
    theirs: Job  # the same, unless the peers need the work written in another way


# The peers get a graph whose feeds and fetches are nodes with these names.
def feed_name(index: int) -> str:
    return f"compare_feed_{index}"


def fetch_name(index: int) -> str:
    return f"compare_fetch_{index}"


def batch_sizes(text: str) -> range:
    """Of "8" or "1-64"."""
    low, _, high = text.partition("-")
    if not (low.isdigit() and (high or low).isdigit() and 0 < int(low) <= int(high or low)):
        raise RowError(f"'{text}' is not a batch size such as 8, or a range such as 1-64")
    return range(int(low), int(high or low) + 1)


def rebatched(feeds: Feeds, batched: list[str], sizes: range) -> list[Feeds]:
    """One call per size, in an order that no branch predictor or cache of one entry learns."""
    return [
        feeds | {name: np.resize(feeds[name], (size, *feeds[name].shape[1:])) for name in batched}
        for size in random.Random(0).sample(sizes, len(sizes))
    ]


def drawn(spec: dict[str, Any], seed: str) -> NDArray[Any]:
    stream, shape = np.random.RandomState(zlib.crc32(seed.encode())), spec["shape"]
    values: Any
    match spec["draw"]:
        case "normal":
            values = stream.standard_normal(shape) * spec.get("scale", 1.0)
        case "uniform":
            values = stream.uniform(spec.get("low", 0.0), spec.get("high", 1.0), shape)
        case _:
            values = stream.randint(spec["low"], spec["high"], shape, dtype=np.int64)
    return np.asarray(values).astype(spec["dtype"])


def job_of_case(folder: Path, name: str) -> Job:
    case = json.loads((folder / "case.json").read_text())
    runs = {run["name"]: run for run in case["runs"] if "error" not in run}
    if name not in runs:
        raise RowError(f"{folder} has no run '{name}', only {', '.join(runs)}")
    run = runs[name]
    with np.load(folder / "arrays.npz") as arrays:
        feeds: Feeds = {}
        for feed, spec in run["feeds"].items():
            if "stored" in spec:
                feeds[feed] = arrays[spec["stored"]]
            elif "value" in spec:
                feeds[feed] = np.array(spec["value"], spec["dtype"])
            else:
                feeds[feed] = drawn(spec, f"{name}/{feed}")
        limits = {key: run[key] for key in ("tolerance", "floor") if key in run}
        expected = [
            Expected(arrays[f"{name}.{index}"], tuple(shape), **limits)
            for index, shape in enumerate(run["shapes"])
        ]
    return Job(folder / case.get("graph", "graph.pb"), run["fetches"], [feeds], [expected])


def case_folder(name: str, roots: list[Path]) -> Path:
    for root in roots:
        if (root / name / "case.json").is_file():
            return root / name
    raise RowError(f"there is no case '{name}' in {' or '.join(map(str, roots))}")


def read_list(path: Path) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in path.read_text().splitlines())
    return [line for line in lines if line]


def row_of_line(line: str, roots: list[Path]) -> Row:
    """Its case is in the first of `roots` that has one of that name."""
    case, *words = line.split()
    folder, _, run = case.partition(":")
    options = dict(word.partition("=")[::2] for word in words)
    if unknown := options.keys() - {"batch", "peers"}:
        raise RowError(f"'{line}' has the unknown option '{min(unknown)}'")

    def job(folder: str) -> Job:
        made = job_of_case(case_folder(folder, roots), run)
        if "batch" not in options:
            return made
        feeds = made.calls[0]
        batched = [name for name, array in feeds.items() if array.ndim]
        calls = rebatched(feeds, batched, batch_sizes(options["batch"]))
        return replace(made, calls=calls, expected=None)

    name = f"{Path(folder).name}:{run}"
    name += "".join(f" {key}={Path(value).name}" for key, value in options.items())
    ours = job(folder)
    return Row(name, ours, job(options["peers"]) if "peers" in options else ours)


def row_of_graph(
    graph: Path, fetches: list[str], given: Feeds, shapes: dict[str, list[int]], sizes: range
) -> Row:
    """Inputs that are not given are drawn: floats from 0 to 1, integers 0 or 1, and False."""
    import treadle

    try:
        session = treadle.Session(graph)
    except treadle.Error as error:
        raise RowError(str(error)) from None
    inputs = {info.name: info for info in session.inputs}
    if unknown := shapes.keys() - inputs.keys():
        raise RowError(f"{graph} has no input '{min(unknown)}', only {', '.join(inputs)}")
    feeds, batched = {}, []
    for name, info in inputs.items():
        if name in given or info.has_default:
            continue
        shape = shapes.get(name, info.shape)
        if shape is None or None in shape[1:]:
            raise RowError(f"{graph} leaves the shape of '{name}' open; give --shape or --inputs")
        if shape and shape[0] is None:
            batched.append(name)
        high = {"b": 0, "f": 1}.get(np.dtype(info.dtype).kind, 2)
        spec = {"draw": "uniform", "high": high, "dtype": info.dtype}
        feeds[name] = drawn(spec | {"shape": [sizes[-1] if n is None else n for n in shape]}, name)
    for name, array in given.items():
        feeds[name] = array.astype(inputs[name].dtype) if name in inputs else array
    fetches = fetches or [info.name for info in session.outputs]
    job = Job(graph, fetches, rebatched(feeds, batched, sizes))
    return Row(graph.parent.name if graph.stem == "graph" else graph.stem, job, job)
