"""--device, on the simulated device, on broken plug-ins, and on the real one where it was built."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from text_graphs import node, placeholder, products, save


@pytest.fixture
def treadle(treadle, build, tmp_path_factory):
    """A command that heeds LD_LIBRARY_PATH first, as one from conda-forge's linker does not."""
    program = build / "bin" / "treadle"
    if b"(RPATH)" not in subprocess.check_output(["readelf", "--dynamic", program]):
        return treadle
    copy = Path(shutil.copy(program, tmp_path_factory.mktemp("bin")))
    patchelf = Path(sys.executable).with_name("patchelf")  # any edit makes an RPATH a RUNPATH
    subprocess.run([patchelf, "--add-rpath", build / "lib", copy], check=True)
    return type(treadle)(copy)


@pytest.fixture
def simulated(build, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "tests" / "device"))


@pytest.fixture
def plugin(build, tmp_path, monkeypatch):
    """Where the command will look for the plug-in. Nothing is there."""
    folder = tmp_path / "lib"
    folder.mkdir()
    for library in (build / "lib").glob("libtreadle.so*"):
        (folder / library.name).symlink_to(library)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return folder / "treadle_cuda.so"


@pytest.fixture
def make_library(compiler):
    def make(path, *options):
        subprocess.run([compiler, "-shared", "-o", path, *options, "-xc", os.devnull], check=True)

    return make


@pytest.fixture
def real_plugin(build):
    if not (build / "lib" / "treadle_cuda.so").exists():
        pytest.skip("the CUDA plug-in was not built")


@pytest.fixture
def cases(root):
    folder = root.parent / "shared" / "cases"
    if not folder.is_dir():
        pytest.skip("the cases are not part of the repository, and there is no ../shared/cases")
    return folder


def expect_missing(treadle, words):
    """cuda exits 1 and says so; auto runs on the CPU and says the same."""
    arguments = (products(2), "--input", "x=[[1,0],[0,2]]", "--device")
    assert re.search(f"'cuda' is not available: .*{words}", treadle.fault(*arguments, "cuda"))
    done = treadle("run", *arguments, "auto", "--output", "out.npz")
    assert re.search(f"using the CPU: .*{words}", done.stderr)
    assert np.load("out.npz")["y"].tolist() == [[1, 0], [0, 4]]


def test_a_missing_plugin_is_named(treadle, plugin):
    expect_missing(treadle, re.escape(f"the CUDA plug-in is missing ({plugin})"))


def test_a_missing_library_of_cuda_is_named(treadle, plugin, make_library):
    make_library("libcudnn.so", "-Wl,-soname,libcudnn.so.0")
    make_library(plugin, "-Wl,--no-as-needed", "libcudnn.so")
    expect_missing(treadle, r"CUDA's libraries are missing \(libcudnn.so.0")


def test_a_broken_or_stale_plugin_is_refused(treadle, plugin, make_library):
    plugin.write_text("cut short")
    expect_missing(treadle, "the CUDA plug-in does not load")
    make_library(plugin)
    expect_missing(treadle, "is from another version of Treadle")


@pytest.mark.usefixtures("real_plugin")
def test_a_missing_driver_or_gpu_is_named(treadle, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    expect_missing(treadle, "GPU" if Path("/proc/driver/nvidia").exists() else "driver")


@pytest.mark.parametrize("on_simulation", [False, True])
def test_a_cpu_run_maps_nothing_of_cuda(treadle, request, on_simulation):
    request.getfixturevalue("simulated" if on_simulation else "real_plugin")

    def mapped(device):
        watched = {**os.environ, "LD_DEBUG": "files"}
        log = treadle("run", products(2), "--random-inputs", "--device", device, env=watched).stderr
        names = {Path(path).name for path in re.findall(r"file=(\S+)", log)}
        return {name for name in names if re.match("libcu|libnv|treadle_cuda", name)}

    assert mapped("cpu") == set()
    assert "treadle_cuda.so" in mapped("auto")


@pytest.mark.usefixtures("simulated")
def test_run_and_bench_say_where_they_ran(treadle):
    arguments = (products(4, count=3), "--random-inputs", "--device")
    assert "on cuda:1 (simulated) and 1 thread" in treadle("run", *arguments, "cuda:1").stdout
    assert "there is no GPU 2" in treadle.fault(*arguments, "cuda:2")
    report = treadle.json("bench", *arguments, "auto", "--seconds", "0.01", "--profile")
    assert report["device"] == "cuda:0"

    treadle("run", *arguments, "cuda", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [each["args"]["name"] for each in events if each["ph"] == "M"] == ["cuda:0 stream 0"]
    assert [each["cat"] for each in events if each["ph"] == "X"] == ["copy", *["node"] * 3, "copy"]


@pytest.mark.usefixtures("simulated")
def test_inspect_shows_steps_and_copies(treadle):
    graph = save(
        placeholder("x", shape=[-1, 3]),
        node("square", "Square", "x"),
        node("less", "Less", "square", "x"),
        node("where", "Where", "less"),
        node("y", "Neg", "where"),
    )
    arguments = ("inspect", graph, "--device", "cuda:5", "--batch", "2")
    assert treadle.json(*arguments)["placement"] == {
        "device": "cuda:5",
        "steps": [
            {"node": "less", "op": "Less", "fused": ["square"], "device": "cuda:5", "stream": 0},
            {"node": "where", "op": "Where", "fused": [], "device": "cpu", "stream": None},
        ],
        "copies": [
            {"node": "x", "to": "cuda:5", "bytes": 24},
            {"node": "less", "to": "cpu", "bytes": 6},
        ],
        "undecided": ["y"],
    }
    assert "1 step on the CPU, and 1 on cuda:5.\n1 more node" in treadle(*arguments).stdout
    treadle("inspect", graph, "--batch", "2", status=2)


@pytest.mark.usefixtures("simulated")
def test_the_models_and_the_training_step_pass_on_the_simulated_device(treadle, cases):
    checker = [sys.executable, "-B", cases.parent / "tools" / "cases.py", "check"]
    folders = [cases / "models", cases / "workloads" / "eeg3d"]
    command = [*checker, "--cli", treadle.path, "--extra=--device cuda", *folders]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.usefixtures("real_plugin")
@pytest.mark.parametrize(
    "name",
    ["workloads/eeg3d", "workloads/conv3d", "models/mobilenet_v1_025", "models/deeptau_core"],
)
def test_all_floating_point_work_of_these_graphs_goes_to_the_gpu(treadle, cases, name):
    graph = cases / name / "graph.pb"
    runs = json.loads((cases / name / "case.json").read_text())["runs"]
    shapes = {feed: spec["shape"] for run in runs for feed, spec in run["feeds"].items()}
    fetches = {fetch for run in runs for fetch in run["fetches"]}
    words = [f"--shape={feed}={','.join(map(str, shape))}" for feed, shape in shapes.items()]
    words += [f"--fetch={fetch}" for fetch in fetches]
    placement = treadle.json("inspect", graph, "--device", "cuda", *words)["placement"]
    assert placement["undecided"] == []
    assert sum(copy["to"] == "cpu" for copy in placement["copies"]) == len(fetches)

    on_gpu = {step["node"]: step["op"] for step in placement["steps"] if step["device"] != "cpu"}
    devices = treadle.json("ops")
    assert {op for op in on_gpu.values() if "cuda" not in devices[op]} == set()

    on_cpu = [step for step in placement["steps"] if step["device"] == "cpu"]
    nodes = {node for step in on_cpu for node in (step["node"], *step["fused"])}
    # A loss widens its integer labels there, and does the rest on the GPU.
    nodes -= {node for node, op in on_gpu.items() if op.startswith("SparseSoftmax")}
    if nodes:
        outputs = treadle.json("inspect", graph, *(f"--fetch={node}" for node in nodes))["outputs"]
        assert {output["dtype"] for output in outputs} == {"int32"}


def test_the_plan_shows_a_segment_between_its_launch_and_its_finish(treadle, simulated):
    words = ("inspect", products(4), "--plan", "--device", "cuda")
    assert [line.strip() for line in treadle(*words).stdout.splitlines()[2:] if line] == [
        "#0  cpu",
        "launch(%0)",
        "#1  cuda:0 stream 0  ; y (MatMul)",
        "%1: float32[4,4] = matmul(%0, %0)",
        "#2  cpu",
        "%1: float32[4,4] @result = finish() after #0",
    ]
    edges = re.findall(r"(\w)(\d+) -> s(\d) \[label", treadle(*words, "--dot").stdout)
    assert edges == [("a", "0", "0"), ("s", "0", "1"), ("s", "1", "2")]
