"""Compares Treadle with TensorFlow on seeded random graphs. Needs TensorFlow 2.19.

python -m tools.differential --cli build/bin/treadle --count 20000
python -m tools.differential --first 1234 --count 1 --keep scratch    # one case, with its files
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs

# Importing these registers their generators.
from . import (  # noqa: F401
    control_flow,
    detection,
    elementwise,
    lookups,
    moves,
    other_types,
    programs,
    reductions,
    sampling,
    sets,
    spectra,
    windows,
)
from .compare import Case, Results, difference, isolate, run_tensorflow, run_treadle
from .draw import GENERATORS, Draw

CASES_PER_GRAPH = 50


def exported_op(node: Any) -> str:
    """TensorFlow has retired PlaceholderV2, and says that Placeholder behaves the same."""
    return "PlaceholderV2" if node.name.endswith("/PlaceholderV2") else str(node.op)


def ops_in(operations: list[Any], graph: Any) -> set[str]:
    """Also those inside the functions that the nodes call."""
    ops: set[str] = set()
    pending = [operation.node_def for operation in operations]
    while pending:
        node = pending.pop()
        ops.add(exported_op(node))
        for value in node.attr.values():
            if value.HasField("func"):
                pending += graph._get_function(value.func.name).cached_definition.node_def
    return ops


def add_case(graph: Any, seed: int, number: int, only: list[str]) -> Case:
    """A case depends on its seed and its number alone, not on the others in its graph."""
    draw = Draw(Random(f"{seed}/{number}"))
    name, generator = draw.pick([pair for pair in GENERATORS if not only or pair[0] in only])
    label, before = f"case{number}_{name}", graph.num_operations()
    try:
        with graph.name_scope(label):
            tensors = tf.nest.flatten(generator(draw, name))
    except ValueError as error:  # from TensorFlow's shape inference
        return Case(label, draw, [], set(), refusal=str(error))
    fetches = dict.fromkeys(tensor.name for tensor in tensors)
    return Case(label, draw, list(fetches), ops_in(graph.get_operations()[before:], graph))


def serialize(graph: Any, strip_defaults: bool) -> bytes:
    holder = tf.compat.v1.MetaGraphDef(graph_def=graph.as_graph_def())
    for node in holder.graph_def.node:
        node.op = exported_op(node)
    if strip_defaults:
        strip_graph_default_valued_attrs(holder)
    return bytes(holder.graph_def.SerializeToString())


def check_graph(numbers: range, args: argparse.Namespace, folder: Path) -> list[tuple[str, Case]]:
    """Returns each case with its verdict, and prints the cause unless that is "agree"."""
    verdicts = []

    def judge(verdict: str, case: Case, cause: str) -> None:
        verdicts.append((verdict, case))
        print(f"{verdict}: {case.label}: {' '.join(cause.split())[:300]}", flush=True)

    with tf.Graph().as_default() as graph:
        cases = [add_case(graph, args.seed, number, args.only) for number in numbers]
    variant = numbers.start // CASES_PER_GRAPH
    (folder / "graph.pb").write_bytes(serialize(graph, strip_defaults=variant % 2 == 1))
    command = [args.cli, "run", str(folder / "graph.pb"), f"--threads={1 + variant % 3}"]

    for case in cases:
        if case.refusal:
            judge("refused by TensorFlow", case, case.refusal)
    cases = [case for case in cases if not case.refusal]
    wanted: Results = {}
    for case, cause in isolate(partial(run_tensorflow, graph), cases, wanted):
        judge("refused by TensorFlow", case, cause)
    cases = [case for case in cases if case.fetches[0] in wanted]
    got: Results = {}
    for case, cause in isolate(partial(run_treadle, command, folder), cases, got):
        judge("disagree", case, cause)
    for case in (case for case in cases if case.fetches[0] in got):
        causes = {name: difference(got[name], wanted[name], case.draw) for name in case.fetches}
        if any(causes.values()):
            judge("disagree", case, "; ".join(f"{n}: {c}" for n, c in causes.items() if c))
        else:
            verdicts.append(("agree", case))
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cli", default="build/bin/treadle", help="the treadle command")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--count", type=int, default=1000, help="how many cases to make")
    names = sorted({name for name, _ in GENERATORS})
    parser.add_argument(
        "--only", nargs="+", default=[], choices=names, metavar="NAME", help="ops or kinds of graph"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the last graph and its arrays")
    args = parser.parse_args()

    counts: Counter[str] = Counter()
    listing = subprocess.run([args.cli, "ops", "--json"], capture_output=True, check=True)
    untried = set(json.loads(listing.stdout))
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        numbers = range(args.first, args.first + args.count)
        for start in range(0, args.count, CASES_PER_GRAPH):
            for verdict, case in check_graph(numbers[start:][:CASES_PER_GRAPH], args, folder):
                counts[verdict] += 1
                untried -= case.ops if verdict == "agree" else set()
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    if not args.only:
        print("ops in no agreeing graph:", " ".join(sorted(untried)) or "none")
    return 1 if counts["disagree"] else 0


if __name__ == "__main__":
    sys.exit(main())
