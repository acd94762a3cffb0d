"""Races Treadle against LiteRT, ONNX Runtime, OpenVINO and TensorFlow. Needs an idle machine.

  tools/dev compare                                  race.txt of the zoo and of the cases, and
                                                     more_rows.txt
  tools/dev compare --only emtf matmul --threads 1   some rows of those
  tools/dev compare --only zoo --engines treadle litert --rounds 5 --loads 1     a quick look
  tools/dev compare model.pb --batch 8               your graph, on random inputs
  tools/dev compare model.pb --batch 1-64            with another batch size on every call

A FILE that ends in .txt lists rows, one on a line; any other is a frozen graph:

  models/emtf:b1                        a case's folder, beside the list or in --cases, and a run
  models/track_dnn:b16 batch=1-64       with these batch sizes
  workloads/a:step peers=workloads/b    the peers run the same step of another case

Each form of the graph that an engine reads has a process for each thread count, held to as many
CPUs and stopped while another is timed. All compute in float32 and are called from Python, in the
fastest of these forms and ways that gives the right result:

  treadle      run(), or a prepared call with its arrays bound; on the graph as it is
  litert       an interpreter with XNNPACK, whose inputs are filled beforehand
  onnxruntime  run(), or with inputs and outputs bound beforehand; converted by tf2onnx
  openvino     a request that shares its inputs and outputs, with the latency hint; converted from
               the GraphDef or from ONNX
  tensorflow   a callable: on the caller's thread, in the serial executor, or in an inter-op pool;
               without XLA, unless the graph asks for it; tensorflow-onednn is the same with oneDNN

The peers' graph is pruned, has static shapes, and has fed flags such as `training` as constants.
For the first three peers, calls are inlined, a GELU is spelt so that they can fuse it, and a loop
that is an LSTM or a GRU is raced as it is, unrolled, and as the engine's fused op.

Results are checked against the case's, within its tolerance, or else against TensorFlow's, within
1e-4. A form that fails is marked "cannot" or "wrong", with the reason. A time is the median over
interleaved rounds. A peer's form drops out if it takes twice the best time in its trial, or 1.4
times after three rounds. The speedup is over the fastest correct peer, as the median of the rounds'
ratios; in a geometric mean it counts as 4 at most.

A load is from the engine's own file to the first result, in a new process, after the imports.
Memory is the peak resident size, less that of Python, NumPy and the feeds; "command's peak" is the
whole of `treadle bench`. The exit status is 1 if Treadle failed on a row.
"""

import argparse
import json
import os
import platform
import shlex
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np

from . import report
from .entrants import BFLOAT16, ENTRANTS, OURS, is_peer
from .footprint import footprint
from .isa import cpu_facts, cpu_has, holding
from .race import Rules, race
from .rows import Row, RowError, batch_sizes, read_list, row_of_graph, row_of_line

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
ZOO = ROOT / ".deps/zoo"  # tools/dev makes it
PEER_PACKAGES = (
    "ai-edge-litert",
    "onnxruntime",
    "tf2onnx",
    "openvino",
    "tensorflow",
    "tensorflow-cpu",
)


def shape_option(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    return name, [int(size) for size in sizes.split(",") if size]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tools/dev compare",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="lists of rows, or graphs")
    add("--cases", type=Path, default=ROOT.parent / "shared/cases", help="default: ../shared/cases")
    add("--only", nargs="+", default=[""], metavar="TEXT",
        help="rows whose line, or whose list's folder and name, holds any TEXT")  # fmt: skip
    engines = [name for name in ENTRANTS if name != BFLOAT16]
    add("--engines", nargs="+", choices=engines, default=engines, metavar="ENGINE")
    add("--bfloat16", action="store_true", help="also time Treadle with that precision")
    add("--isa", choices=["avx2", "avx2_zen"],
        help="hold to it every engine that can be held; for the peers both are AVX2")  # fmt: skip
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=int, default=15, help="default: 15")
    add("--seconds", type=float, default=0.03, help="of an engine in a round; default: 0.03")
    add("--loads", type=int, default=3, help="new processes that time a load; default: 3")
    add("--plot", action="store_true", help="also draw the speedups, in STEM.svg")
    add("--output", type=Path, default=ROOT / "build/compare", metavar="STEM",
        help="writes STEM.txt, .json and .log; default: build/compare")  # fmt: skip
    add = parser.add_argument_group("for a graph").add_argument
    add("--fetch", action="append", default=[], metavar="NAME", help="default: its outputs")
    add("--inputs", type=Path, metavar="FILE.npz", help="feeds; the others are random")
    add("--batch", default="1", metavar="N[-M]", help="an open first dimension; default: 1")
    add("--shape", action="append", default=[], type=shape_option, metavar="NAME=1,3,4")
    args = parser.parse_args()
    cpus = len(os.sched_getaffinity(0))
    if not all(1 <= threads <= cpus for threads in args.threads):
        parser.error(f"--threads must be from 1 to {cpus}, the CPUs that this process may use")
    if min(args.rounds, args.loads) < 1:
        parser.error("--rounds and --loads must be at least 1")
    if args.isa and not cpu_has("avx2"):
        parser.error("this CPU has no avx2")
    if not args.files and not (args.cases / "race.txt").is_file():
        parser.error(f"{args.cases} has no race.txt; name a graph or a list")
    args.files = args.files or [ZOO / "race.txt", args.cases / "race.txt", HERE / "more_rows.txt"]
    chosen = {*args.engines, *([OURS, BFLOAT16] if args.bfloat16 else [])}
    args.engines = [name for name in ENTRANTS if name in chosen]
    return args


def chosen_rows(args: argparse.Namespace) -> Iterator[tuple[str, Row]]:
    """Each with the name of its group."""
    for file in args.files:
        if file.suffix == ".txt":
            group = f"{file.absolute().parent.name}/{file.name}"
            for line in read_list(file):
                if any(text in line or text in group for text in args.only):
                    yield group, row_of_line(line, [file.parent, args.cases])
        else:
            given = dict(np.load(args.inputs)) if args.inputs else {}
            sizes = batch_sizes(args.batch)
            yield "graphs", row_of_graph(file, args.fetch, given, dict(args.shape), sizes)


def who_is_held(isa: str, engines: list[str]) -> str:
    held = ", ".join(name for name in engines if holding(isa, ENTRANTS[name].isa_variable))
    free = ", ".join(name for name in engines if not holding(isa, ENTRANTS[name].isa_variable))
    text = f"held to {isa}: {held or 'none'}; cannot be held: {free or 'none'}"
    return text if cpu_has("avx512f") else f"{text}; the CPU has no AVX-512"


def setting(args: argparse.Namespace) -> dict[str, str]:
    import treadle

    installed = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in PEER_PACKAGES if name in installed]
    cap = [f"TREADLE_ISA={os.environ['TREADLE_ISA']}"] if "TREADLE_ISA" in os.environ else []
    facts = {
        "command": shlex.join([*cap, "tools/dev", "compare", *sys.argv[1:]]),
        "cpu": cpu_facts("model name") or platform.machine(),
        "versions": ", ".join([f"treadle {treadle.__version__}", *versions]),
    }
    if args.isa:
        facts["instructions"] = who_is_held(args.isa, args.engines)
    if args.bfloat16:
        has = "has" if cpu_has("avx512_bf16") else "lacks"
        facts["bfloat16"] = f"the CPU {has} AVX-512 BF16, which Treadle uses only on AMD's"
    return facts


def quiet_environment() -> None:
    """No setting of the user's may slow one engine and not another, and none may phone home."""
    for name in list(os.environ):
        if name.startswith(("OMP_", "TF_NUM_", "ONEDNN_", "DNNL_", "PYTHONDONTWRITEBYTECODE")):
            del os.environ[name]
    os.environ.update(OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1", CUDA_VISIBLE_DEVICES="")


def compare(args: argparse.Namespace) -> bool:
    def output(suffix: str) -> Path:
        return Path(f"{args.output}.{suffix}")

    rows = list(chosen_rows(args))
    if not rows:
        raise RowError("no row is chosen")
    output("log").write_text("")
    cache = ROOT / ".deps/compare/conversions"
    rules = Rules(
        args.engines,
        args.threads,
        args.rounds,
        args.seconds,
        args.loads,
        args.isa,
        cache,
        output("log"),
    )
    results: report.Json = {"setting": setting(args), "rows": []}
    heats = []
    for index, (group, row) in enumerate(rows):
        print(f"[{index + 1}/{len(rows)}] {row.name}", file=sys.stderr)
        results["rows"].append(report.judge_row(row.name, group, race(row, rules)))
        for threads, heat in results["rows"][-1]["threads"].items():
            if OURS in args.engines and heat["engines"][OURS]["status"] == "ok":
                heat |= footprint(row.ours, int(threads), ENTRANTS[OURS].environment(args.isa))
            heats.append(heat)
    results["summary"] = report.summaries(results["rows"])
    output("json").write_text(json.dumps(results, indent=1) + "\n")
    output("txt").write_text(report.table(results))
    print(report.table(results), end="")
    if args.plot:
        report.plot(results, output("svg"))
    ours = [name for name in args.engines if not is_peer(name)]
    return all(heat["engines"][name]["status"] == "ok" for heat in heats for name in ours)


def main() -> None:
    args = parse_arguments()
    quiet_environment()
    try:
        sys.exit(0 if compare(args) else 1)
    except (RowError, OSError) as error:
        sys.exit(f"tools/dev compare: {error}")


if __name__ == "__main__":
    main()
