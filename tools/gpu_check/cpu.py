#!/usr/bin/env python3
"""Measures how Treadle scales on this machine's cores. It needs NumPy, and no GPU.

Weak scaling in all three modes, and strong scaling of standard networks and Conv3D workloads,
beside ONNX Runtime if that is installed. Writes a table, JSON and a plot.
"""

import argparse
import importlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rows import find_rows, make_zoo, unpack_cases

HERE = Path(__file__).resolve().parent
WEAK_SHARE = 0.2  # of the time; another half is left for strong scaling, and the rest for loading


def start(*words: object) -> "subprocess.Popen[str]":
    variables = os.environ | {"LD_LIBRARY_PATH": str(HERE / "lib")}
    command = [str(HERE / "bin/treadle"), *map(str, words), "--json"]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)


def result_of(process: "subprocess.Popen[str]") -> Any:
    output = process.communicate()[0]
    if process.returncode != 0:
        sys.exit(f"{process.args!r} failed")
    return json.loads(output)


def thread_counts(most: int) -> list[int]:
    return sorted({most, *(2**n for n in range(most.bit_length()))})


def time_treadle(words: list[str], threads: int, seconds: float, processes: int = 1) -> float:
    """In microseconds. Several processes run side by side."""
    command = ["bench", *words, "--threads", threads, "--seconds", seconds]
    running = [start(*command) for _ in range(processes)]
    return statistics.mean(float(result_of(each)["median_us"]) for each in running)


def onnx_model(name: str, scratch: Path) -> Path | None:
    """With random weights, which its speed does not depend on."""
    skeleton = HERE / "onnx" / f"{name.replace(':', '_')}.onnx"
    if not skeleton.exists() or importlib.util.find_spec("onnxruntime") is None:
        return None
    floats = json.loads((HERE / "onnx/sizes.json").read_text())[skeleton.stem]
    weights = np.random.default_rng(0).random(floats, np.float32)
    ((weights - 0.5) / 20).tofile(scratch / f"{skeleton.stem}.weights")
    model = scratch / skeleton.name
    model.write_bytes(skeleton.read_bytes())
    return model


def time_onnxruntime(model: Path, feeds: list[Any], threads: int, seconds: float) -> float:
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    named = {f"compare_feed_{index}:0": array for index, array in enumerate(feeds)}
    inputs = {given.name: named[given.name] for given in session.get_inputs()}
    samples: list[float] = []
    while len(samples) < 3 or sum(samples[1:]) < seconds:
        began = time.perf_counter()
        session.run(None, inputs)
        samples.append(time.perf_counter() - began)
    return statistics.median(samples[1:]) * 1e6


def strong_scaling(counts: list[int], seconds: float, deadline: float) -> Iterator[dict[str, Any]]:
    each = seconds / len((HERE / "rows.txt").read_text().split()) / (2 * len(counts) + 2)
    with tempfile.TemporaryDirectory() as scratch:
        unpack_cases(Path(scratch))
        make_zoo(Path(scratch))
        for found in find_rows(HERE / "rows.txt", Path(scratch)):
            name = found.name
            if time.monotonic() > deadline:
                print(f"There was no time for {name}.")
                continue
            words = found.arguments(Path(scratch) / "feeds.npz")
            ours = {n: time_treadle(words, n, each) for n in counts}
            apart = time_treadle(words, 1, 2 * each, processes=counts[-1])
            row = {"row": name, "treadle_us": ours, "processes_us": apart}
            row["efficiency"] = apart / (counts[-1] * ours[counts[-1]])
            if model := onnx_model(name, Path(scratch)):
                feeds = list(found.case.feeds(found.run).values())
                try:
                    theirs = {n: time_onnxruntime(model, feeds, n, each) for n in counts}
                    row["onnxruntime_us"] = theirs
                except Exception as error:  # its errors have no base class of their own
                    print(f"ONNX Runtime cannot run {name}: {error}")
            yield row


def table(results: dict[str, Any], counts: list[int]) -> Iterator[str]:
    weak = results["weak"]
    yield f"{weak['cpu']}, {weak['cores']} cores, {weak['isa']}\n\nWeak scaling"
    yield f"{'mode':10}{'threads':>8}{'efficiency':>12}{'ceiling':>9}{'of it':>8}"
    for row in weak["rows"]:
        ours, ceiling = row["efficiency"], row["ceiling"]
        yield f"{row['mode']:10}{row['threads']:8}{ours:12.0%}{ceiling:9.0%}{ours / ceiling:8.0%}"
    yield "\nStrong scaling: milliseconds by threads, and throughput against as many processes"
    yield " " * 22 + "".join(f"{n:9}" for n in counts)
    for row in results["strong"]:
        times = "".join(f"{us / 1e3:9.2f}" for us in row["treadle_us"].values())
        yield f"{row['row']:22}{times}{row['efficiency']:7.0%}"
        if theirs := row.get("onnxruntime_us"):
            yield f"{'  ONNX Runtime':22}" + "".join(f"{us / 1e3:9.2f}" for us in theirs.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", default="cpu-report", help="the files' stem; default: %(default)s"
    )
    parser.add_argument("--seconds", type=float, default=240, help="in all; default: %(default)s")
    args = parser.parse_args()
    deadline = time.monotonic() + max(args.seconds, 60)
    counts = thread_counts(result_of(start("threads"))["budget"])
    # `scale` has a row for each count up to 8, and then four for each doubling.
    rows = 3 * (min(counts[-1], 8) + 4 * max(len(counts) - 4, 0))
    each = min(WEAK_SHARE * args.seconds / rows / 2, 2)
    results = {
        "weak": result_of(
            start("scale", "--mode=all", "--seconds", each, "--plot", f"{args.output}.svg")
        ),
        "strong": list(strong_scaling(counts, args.seconds / 2, deadline)),
    }
    text = "\n".join(table(results, counts)) + "\n"
    Path(f"{args.output}.json").write_text(json.dumps(results, indent=1) + "\n")
    Path(f"{args.output}.txt").write_text(text)
    print(text, end="")


if __name__ == "__main__":
    main()
