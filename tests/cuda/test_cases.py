"""The conformance cases on the real plug-in, over the simulator."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from real_cudnn import Cudnn, nodes_of

from tools.gpu_check.runner import Runner

SECONDS = 600
WINDOWED = re.compile(r"Conv[23]D|Depthwise|(Max|Avg)Pool")


@dataclass
class Outcome:
    case: object
    run: dict
    fault: str | None
    on_gpu: dict[str, str]  # the op of each node that names a step there
    on_cpu: dict[str, str]
    libraries: set[str]  # that were given work, or for cuDNN agreed on its shapes

    def __str__(self):
        return f"{self.case.folder.name}/{self.run['name']}"


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return tmp_path_factory.mktemp("simulator") / "calls"


@pytest.fixture(scope="module")
def runner(build, simulated, calls):
    with Runner(build / "bin/gpu_runs", simulated | {"SIMULATED_CALLS": str(calls)}) as runner:
        yield runner


@pytest.fixture(scope="module")
def outcomes(cases, shared, runner, calls):
    trace = runner.folder / "trace.json"

    def outcome_of(case, run):
        calls.write_text("")
        trace.write_text('{"traceEvents": []}')
        fault = runner.check(cases, case, run, SECONDS, "--trace", str(trace))
        events = json.loads(trace.read_text())["traceEvents"]
        streams = {e["tid"] for e in events if e["ph"] == "M" and "stream" in e["args"]["name"]}
        steps = [event for event in events if event.get("cat") == "node"]
        on_gpu, on_cpu = (
            {e["name"]: e["args"]["op"] for e in steps if (e["tid"] in streams) == there}
            for there in (True, False)
        )
        libraries = set(calls.read_text().split()) & {"cuBLAS", "cuDNN"}
        return Outcome(case, run, fault, on_gpu, on_cpu, libraries)

    found = cases.find_cases([shared / "cases/ops", shared / "cases/files"])
    return [outcome_of(case, run) for case in found for run in case.runs]


@pytest.fixture(scope="module")
def windows(outcomes):
    """Each case of convolution or pooling that ran on the GPU, with its node."""
    chosen = [each for each in outcomes if each.case.folder.name in ("conv", "pool")]
    nodes = {graph: nodes_of(graph) for graph in {each.case.graph for each in chosen}}
    pairs = [(each, nodes[each.case.graph][each.run["fetches"][0]]) for each in chosen]
    assert all(WINDOWED.match(node.op) for _, node in pairs)
    placed = [(each, node) for each, node in pairs if node.name in each.on_gpu]
    assert len(placed) > 0.9 * len(pairs)
    return placed


def test_those_of_ops_and_files_pass(outcomes):
    assert [f"{each}: {each.fault}" for each in outcomes if each.fault] == []


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("workloads/eeg3d", "step_b4"),
        ("models/mobilenet_v1_025", "inner"),
        ("models/deeptau_core", "b3"),
        ("models/fall_lstm_tf2", "b1"),
    ],
)
def test_whole_graphs_pass(cases, shared, runner, folder, name):
    case = cases.Case(shared / "cases" / folder)
    (run,) = (run for run in case.runs if run["name"] == name)
    assert runner.check(cases, case, run, SECONDS) is None


@pytest.mark.skipif(
    "TREADLE_SIMULATE_ALL" not in os.environ, reason="it takes minutes: set TREADLE_SIMULATE_ALL"
)
@pytest.mark.parametrize(
    "folder", ["cases/models", "cases/workloads", "faults", "wild/saved", "wild/more_ops", "zoo"]
)
def test_all_other_cases_pass(cases, shared, runner, folder, tmp_path):
    if folder == "zoo":  # which is stored without its weights
        words = [sys.executable, "-B", shared / "tools/zoo.py", shared / "zoo", tmp_path]
        subprocess.run(words, check=True)
    faults = {
        f"{case.folder.name}/{run['name']}": runner.check(cases, case, run, SECONDS)
        for case in cases.find_cases([tmp_path if folder == "zoo" else shared / folder])
        for run in case.runs
    }
    assert faults
    assert {name: fault for name, fault in faults.items() if fault} == {}


def test_cudnn_accepts_the_windows_of_every_model_and_workload(cases, shared, build, simulated):
    """The simulator takes minutes over their work, so it only checks the calls."""
    with Runner(build / "bin/gpu_runs", simulated | {"SIMULATED_GPU": "no work"}) as runner:
        for case in cases.find_cases([shared / "cases/models", shared / "cases/workloads"]):
            if re.search(WINDOWED.pattern.encode(), case.graph.read_bytes()):
                for run in case.runs:
                    words = cases.run_arguments(case, run, runner.folder)
                    assert runner.ask(words, SECONDS) == "", (case.folder, run["name"])


def test_pooling_goes_to_cudnn_but_for_what_the_docs_name(windows):
    def is_excused(each, node):
        is_one_window = set(node.in_cudnns_order(each.run["shapes"][0])[2:]) == {1}
        return (
            re.fullmatch("MaxPool(3D)?Grad", node.op)
            or (re.fullmatch("AvgPool(3D)?", node.op) and is_one_window)
            or node.in_cudnns_order(node.ints("ksize"))[1] > 1
        )

    others = [(each, node) for each, node in windows if "cuDNN" not in each.libraries]
    others = [(each, node) for each, node in others if "Pool" in node.op]
    assert [str(each) for each, node in others if not is_excused(each, node)] == []


def test_cudnn_computes_our_shape_for_every_window(windows, cases, runner, cmake_cache):
    """Also for those that it is not given, so this starts from each node's own attributes."""
    cudnn = Cudnn(cmake_cache["CUDNN_LIBRARY"])
    for each, node in windows:
        run = each.run | {"fetches": [*node.inputs, node.name]}
        assert runner.ask(cases.run_arguments(each.case, run, runner.folder), SECONDS) == ""
        with np.load(runner.output) as results:
            *inputs, ours = (results[name].shape for name in run["fetches"])
        if "BackpropInput" in node.op:
            given, output = [ours, inputs[1]], inputs[2]
        elif "BackpropFilter" in node.op:
            given, output = [inputs[0], ours], inputs[2]
        elif node.op.endswith("Grad"):
            given, output = [ours], inputs[-1]
        else:
            given, output = inputs, ours
        theirs = (cudnn.pooled if "Pool" in node.op else cudnn.convolved)(node, *given)
        assert theirs == node.in_cudnns_order(output), str(each)


def test_the_list_of_ops_has_those_that_run_on_the_gpu(treadle, outcomes):
    listed = {op for op, devices in treadle.json("ops").items() if "cuda" in devices}
    on_gpu = {op for each in outcomes for op in each.on_gpu.values()}
    on_cpu = {op for each in outcomes for op in each.on_cpu.values()}
    wholly = {
        op for each in outcomes for node, op in each.on_gpu.items() if node not in each.on_cpu
    }
    assert wholly - listed == set()
    # Their cases are only views, which the CPU copies to a fetch; or small integers; or fed bounds.
    views = {"Const", "EnsureShape", "ExpandDims", "Identity", "IdentityN", "PreventGradient"}
    views |= {"Reshape", "Snapshot", "Squeeze", "StopGradient", "TensorListGetItem"}
    others = {"Any", "DepthToSpace", "LogicalNot", "LogicalOr", "StridedSliceGrad"}
    assert (on_cpu - on_gpu) & listed <= views | others
