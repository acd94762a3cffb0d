"""The folder of `tools/dev gpu-check`, away from the build, and as far as it goes without a GPU."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

# Stands in for the GPU tests. A filter leaves out those that have passed.
ONE_TEST = """case "$*" in *-Gpu.Adds) ;; *) echo '[       OK ] Gpu.Adds (1 ms)' ;; esac"""


@pytest.fixture(scope="module")
def folder(root, build, plugin, tmp_path_factory):
    made = tmp_path_factory.mktemp("gpu") / "made"
    words = ["--build", build, "--shared", root.parent / "shared", made]
    subprocess.run([sys.executable, root / "tools/gpu_check/pack.py", *words], check=True)
    return made.rename(made.with_name("moved"))


@pytest.fixture
def small(folder, shared, tmp_path):
    """A copy with little to do, as the simulator would take hours over the whole."""
    copy = shutil.copytree(folder, tmp_path / "small")
    carry(copy, shared, "ops/format_text", "models/emtf")
    (copy / "zoo.tar.xz").unlink(missing_ok=True)
    (copy / "race.txt").write_text("models/emtf:b1\n")
    stand_in(copy / "lib/gpu_tests", ONE_TEST)
    stand_in(copy / "bin/gpu_direct", "echo 100 96")
    return copy


def carry(folder, shared, *cases):
    with tarfile.open(folder / "cases.tar.gz", "w:gz") as archive:
        for case in cases:
            archive.add(shared / "cases" / case, case)


def stand_in(program, script):
    program.write_text(f"#!/bin/sh\n{script}\n")


def assert_lines(report, *patterns):
    """In this order."""
    assert re.search("(?s:.*)".join(f"^{pattern}" for pattern in patterns), report, re.M), report


def report_of(folder, variables, *words, status=1):
    report = folder.parent / "report.txt"
    words = [sys.executable, folder / "check.py", "--report", report, *words]
    assert subprocess.run(words, env=variables, timeout=600).returncode == status
    return report.read_text()


def test_it_has_every_library_but_the_systems_and_nvidias(folder):
    variables = os.environ | {"LD_LIBRARY_PATH": str(folder / "lib")}
    for binary in [*folder.glob("bin/*"), *folder.glob("lib/*")]:
        found = subprocess.check_output(["ldd", binary], text=True, env=variables)
        others = {
            name
            for name, path in re.findall(r"(\w+)\.so\S* => (\S+)", found)
            if not path.startswith(str(folder))
        }
        assert others <= {
            "libc",
            "libm",
            "libdl",
            "librt",
            "libpthread",
            "libcudart",
            "libcublas",
            "libcublasLt",
            "libcudnn",
            "libnvrtc",
        }


def test_it_measures_the_cpu_without_a_gpu(folder, tmp_path):
    (folder / "rows.txt").write_text("workloads/conv3d:unet_forward\n")
    (folder / "zoo.tar.xz").unlink(missing_ok=True)  # which takes long to make
    words = [sys.executable, folder / "cpu.py", "--seconds=1", "--output", tmp_path / "cpu"]
    subprocess.run(words, env=os.environ | {"TREADLE_NUM_THREADS": "2"}, check=True)
    results = json.loads((tmp_path / "cpu.json").read_text())
    assert {row["mode"] for row in results["weak"]["rows"]} == {"inter-op", "intra-op", "callers"}
    if (folder / "cases.tar.gz").exists():
        assert list(results["strong"][0]["treadle_us"]) == ["1", "2"]
        assert "conv3d:unet_forward" in (tmp_path / "cpu.txt").read_text()
    assert "<svg" in (tmp_path / "cpu.svg").read_text()


def test_a_model_that_onnx_runtime_refuses_loses_no_other_figure(small, shared, tmp_path):
    (small / "rows.txt").write_text("models/emtf:b1\n")
    (small / "onnx").mkdir()
    (small / "onnx/emtf_b1.onnx").touch()
    (small / "onnx/sizes.json").write_text('{"emtf_b1": 1}')
    (small / "onnxruntime.py").write_text("def SessionOptions(): raise Exception('no such op')")
    words = [sys.executable, small / "cpu.py", "--seconds=1", "--output", tmp_path / "cpu"]
    said = subprocess.check_output(words, env=os.environ | {"TREADLE_NUM_THREADS": "1"}, text=True)
    assert "ONNX Runtime cannot run emtf:b1: no such op" in said
    assert "emtf:b1" in (tmp_path / "cpu.txt").read_text()


def test_without_a_gpu_it_says_so_and_stops(folder, simulated):
    report = report_of(folder, simulated | {"SIMULATED_GPU": "no GPU"})
    assert re.search(r"FAILED +device: .*GPU is missing", report, re.S)
    assert "GPU tests" not in report


def test_it_races_every_row_of_the_zoo(root, shared):
    raced = (root / "tools/gpu_check/race.txt").read_text().split()
    assert set((shared / "zoo/race.txt").read_text().split()) <= set(raced)


def test_it_gives_a_verdict_first_and_lists_the_longest_steps_of_a_row(small, shared, simulated):
    if importlib.util.find_spec("torch"):
        pytest.skip("this is the report of a machine without PyTorch")
    with tarfile.open(small / "zoo.tar.xz", "w:xz") as archive:
        archive.add(shared / "zoo/lstm", "lstm")
    (small / "race.txt").write_text("lstm:b1\nmodels/emtf:b1\n")
    assert_lines(
        report_of(small, simulated, status=0),
        r"ok +correctness: after \d+ s, CORRECT so far: 1 GPU tests and (\d+) of \1 cases passed",
        r"ok +race: lstm:b1: [\d.]+ us(\n +[\d.]+ us  \w+ .*)+\nok +race: emtf:b1: [\d.]+ us",
        r"skipped +race: PyTorch is not installed",
        r"ok +GPU tests: 1 passed",
        r"ok +cases: (?!\1 )\d+ of \d+ passed",  # the zoo's too
    )


def test_it_reports_every_stage_even_if_some_fail(small, shared, simulated):
    carry(small, shared, "ops/format_text", "workloads/eeg3d")
    (small / "race.txt").write_text("workloads/eeg3d:step_b4\n")
    stand_in(small / "lib/gpu_tests", "echo '[  FAILED  ] Gpu.Adds (1 ms)'; exit 1")
    stand_in(small / "bin/gpu_direct", '[ "$1" = matmul ] && echo 100 96 || echo 100 90')
    assert_lines(
        report_of(small, simulated | {"SIMULATED_GPU": "failing libraries"}),
        r"FAILED +correctness: .*WRONG: .* some GPU tests and \d+ of the cases failed",
        r"ok +matmul: .* 96\.0%",
        r"FAILED +Conv3D: .* 90\.0%",
        r"FAILED +race: eeg3d:step_b4: exit 1\n.*cudnnPoolingForward",
        r"FAILED +GPU tests: exit 1\n.*Gpu.Adds",
        r"FAILED +cases: [1-9]\d* of \d+ passed, and 0 were not reached",
        r"FAILED +cases: eeg3d:step_b4: .*cudnnPoolingForward",
    )


def test_what_hangs_is_cut_short_and_never_counts_as_passed(small, simulated):
    stand_in(small / "bin/treadle", '[ "$1" != bench ] || exec sleep 1000')
    stand_in(small / "bin/gpu_runs", "exec sleep 1000")
    stand_in(small / "lib/gpu_tests", "exec sleep 1000")
    assert_lines(
        report_of(small, simulated, "--seconds=6"),
        r"FAILED +correctness: .*NOT KNOWN",
        r"FAILED +race: emtf:b1: .* in time",
        r"FAILED +GPU tests: 0 passed, 0 skipped, and the others were not reached",
        r"FAILED +cases: 0 of (\d+) passed, and \1 were not reached",
    )


def test_the_tests_go_on_where_the_sample_stopped(small, simulated):
    (small / "cases.tar.gz").unlink()
    stand_in(small / "bin/treadle", "")
    script = """case "$*" in
    *-Gpu.Adds) echo '[       OK ] Gpu.Pools (1 ms)' ;;
    *) echo '[       OK ] Gpu.Adds (1 ms)'; exec sleep 1000 ;;
    esac"""
    stand_in(small / "lib/gpu_tests", script)
    assert_lines(
        report_of(small, simulated, "--seconds=8", status=0),
        r"ok +correctness: .* 1 GPU tests",
        r"ok +GPU tests: 2 passed",
    )


def test_a_gpu_test_that_crashes_does_not_hide_the_others(small, simulated):
    (small / "cases.tar.gz").unlink()
    stand_in(small / "bin/treadle", "")
    script = """case "$*" in
    *-Gpu.Adds) echo '[       OK ] Gpu.Pools (1 ms)' ;;
    *) echo '[ RUN      ] Gpu.Adds'; kill -9 $$ ;;
    esac"""
    stand_in(small / "lib/gpu_tests", script)
    assert_lines(
        report_of(small, simulated),
        r"FAILED +correctness: .*WRONG",
        r"FAILED +GPU tests: 1 passed, 0 skipped$",
        r"FAILED +GPU tests: exit -9\n.*Gpu.Adds",
    )


# Takes the times that it is told, in turn, and gives results of emtf's shape at batch 1.
PEER = """import os, sys, numpy
for line, answer in zip(sys.stdin, os.environ["PEER_TIMES"].split(",")):
    numpy.savez(line.split("\\t")[3], Identity=numpy.zeros([1, 2]))
    print(answer, flush=True)
"""


@pytest.mark.parametrize(
    ("second", "times", "row", "mean"),
    [
        ("b1", "100,400", "ok .* 4.00 times", r"ok .* 2.00 times .*1.3 met, floor 1.0 met"),
        ("b1", "50,288", "ok .* 2.88 times", r"FAILED .* 1.20 times .*1.3 missed, floor 1.0 met"),
        ("b1", "50,50", "ok .* 0.50 times", r"FAILED .* 0.50 times .*missed, floor 1.0 missed"),
        ("b1", "400,error: no memory", "FAILED .* no memory", "FAILED .* only 1 were timed"),
        ("b7", "400,400", r"FAILED .* expected \[\[7, 2\]\]", "FAILED .* only 1 were timed"),
    ],
)
def test_the_mean_is_of_every_row_and_is_held_to_its_target(
    small, simulated, second, times, row, mean
):
    (small / "race.txt").write_text(f"models/emtf:b1\nmodels/emtf:{second}\n")
    (small / "torch.py").touch()
    (small / "time_peers.py").write_text(PEER)
    stand_in(small / "bin/treadle", """echo '{"median_us": 100, "profile": {"steps": []}}'""")
    stand_in(small / "bin/gpu_runs", "exit 1")
    assert_lines(report_of(small, simulated | {"PEER_TIMES": times}), "ok +race: emtf", row, mean)
