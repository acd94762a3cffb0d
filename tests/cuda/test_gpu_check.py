"""The folder of `tools/dev gpu-check`, away from the build, and as far as it goes without a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def folder(root, build, plugin, tmp_path_factory):
    made = tmp_path_factory.mktemp("gpu") / "made"
    words = ["--build", build, "--shared", root.parent / "shared", made]
    subprocess.run([sys.executable, root / "tools/gpu_check/pack.py", *words], check=True)
    return made.rename(made.with_name("moved"))


def report_of(folder, variables, *words):
    report = folder.parent / "report.txt"
    words = [sys.executable, folder / "check.py", "--report", report, *words]
    assert subprocess.run(words, env=variables, timeout=600).returncode == 1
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
        }


def test_it_measures_the_cpu_without_a_gpu(folder, tmp_path):
    (folder / "rows.txt").write_text("workloads/conv3d:unet_forward\n")
    (folder / "zoo.tar.xz").unlink(missing_ok=True)  # which takes long to make
    words = [sys.executable, folder / "cpu.py", "--seconds=1", "--output", tmp_path / "cpu"]
    subprocess.run(words, env=os.environ | {"TREADLE_NUM_THREADS": "2"}, check=True)
    results = json.loads((tmp_path / "cpu.json").read_text())
    assert {row["mode"] for row in results["weak"]["rows"]} == {"inter-op", "intra-op", "callers"}
    if (folder / "cases").is_dir():
        assert list(results["strong"][0]["treadle_us"]) == ["1", "2"]
        assert "conv3d:unet_forward" in (tmp_path / "cpu.txt").read_text()
    assert "<svg" in (tmp_path / "cpu.svg").read_text()


def test_without_a_gpu_it_says_so_and_stops(folder, simulated):
    report = report_of(folder, simulated | {"SIMULATED_GPU": "no GPU"})
    assert re.search(r"FAILED +device: .*GPU is missing", report, re.S)
    assert "GPU tests" not in report


def test_it_reports_every_stage_even_if_some_fail(folder, simulated, shared):
    shutil.rmtree(folder / "cases/models")
    for case in [
        *folder.glob("cases/ops/*"),
        *folder.glob("cases/files/*"),
        *folder.glob("cases/workloads/*"),
    ]:
        if case.name not in ("eeg3d", "format_text"):
            shutil.rmtree(case)
    stand_ins = {
        "lib/gpu_tests": "echo '[  PASSED  ] 7 tests.'",
        "bin/gpu_direct": 'if [ "$1" = matmul ]; then echo 100 96; else echo 100 90; fi',
    }
    for name, script in stand_ins.items():  # the simulator would take hours over these sizes
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    report = report_of(folder, simulated | {"SIMULATED_GPU": "failing libraries"})
    for line in [
        r"ok +GPU tests: 7 passed",
        r"ok +matmul: .* 96\.0%",
        r"FAILED +Conv3D: .* 90\.0%",
        r"FAILED +eeg3d: exit 1\n.*cudnnBackendExecute",
        r"FAILED +cases: [1-9]\d* of \d+ passed, and 0 were not reached",
        r"FAILED +cases: eeg3d/step_b4: .*cudnnBackendExecute",
    ]:
        assert re.search(line, report), report
