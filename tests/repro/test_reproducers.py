"""`treadle repro`: the reproducers pass, skip what cannot be tried, and fail on real faults."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("native")

NAMES = ["thread-limit", "thread-starved", "threadpoolctl", "oom-deadlock", "weak-scaling"]
NOBODY = 65534


@pytest.fixture(autouse=True)
def no_python(monkeypatch):
    monkeypatch.setenv("TREADLE_PYTHON", "/no/such/python")


@pytest.fixture
def one_cpu(treadle):
    limits = treadle.json("threads")["limits"]
    return any(it["source"] in ("affinity", "cgroup") and it["threads"] == 1 for it in limits)


@pytest.fixture
def python_package(build, monkeypatch):
    if not list(build.glob("python/treadle/_native*.so")):
        pytest.skip("this build has no Python package")
    monkeypatch.setenv("TREADLE_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))


def results(output):
    return {entry["name"]: entry["result"] for entry in output["reproducers"]}


def checks(output, result):
    """As lines of 'expected: measured'."""
    return "\n".join(
        f"{check['expected']}: {check['detail']}"
        for entry in output["reproducers"]
        for check in entry["checks"]
        if check["result"] == result
    )


def expected_results(one_cpu):
    return dict.fromkeys(NAMES, "PASS") | ({"weak-scaling": "SKIP"} if one_cpu else {})


def assert_measured_as_documented(output, root):
    page = (root / "docs/reproducers.md").read_text()
    for entry in output["reproducers"]:
        section = page.split(f"\n## {entry['name']}\n")[1].split("\n## ")[0]
        documented = {
            name: re.findall(r"`(\w+)`", keys)
            for names, keys in re.findall(r"^\| (`.*?) \|(.*?)\|$", section, re.M)
            for name in re.findall(r"`(.*?)`", names)
        }
        assert {check["name"]: list(check["measured"]) for check in entry["checks"]} == documented
        values = [value for check in entry["checks"] for value in check["measured"].values()]
        assert {type(value) for value in values} <= {int, float}


def with_fault(treadle, build, name, fault):
    env = os.environ | {"LD_PRELOAD": str(build / "tests/libtest_faults.so"), "FAULT": fault}
    output = treadle.json("repro", name, "--quick", env=env, status=1)
    assert results(output) == {name: "FAIL"}
    return checks(output, "FAIL")


def test_the_list_has_five_names_with_their_links(treadle):
    entries = treadle.json("repro", "list")["reproducers"]
    assert [entry["name"] for entry in entries] == NAMES
    text = treadle("repro", "list").stdout
    assert all(entry[key] in text for entry in entries for key in ["name", "link", "problem"])


def test_an_unknown_name_is_wrong_usage(treadle):
    assert "did you mean 'thread-limit'" in treadle("repro", "thread-limits", status=2).stderr
    assert "NAME" in treadle("repro", status=2).stderr


def test_all_pass_whatever_limits_the_users_variables_set(treadle, monkeypatch, one_cpu, root):
    for name in ["TREADLE_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"]:
        monkeypatch.setenv(name, "1")
    output = treadle.json("repro", "all", "--quick")
    assert results(output) == expected_results(one_cpu), checks(output, "SKIP")
    assert "through the C functions" in checks(output, "INFO")
    assert os.listdir() == []
    assert_measured_as_documented(output, root)


def test_all_pass_at_a_budget_of_64(treadle, one_cpu):
    output = treadle.json("repro", "all", "--quick", "--threads", "64")
    assert results(output) == expected_results(one_cpu), checks(output, "SKIP")
    passed = checks(output, "PASS")
    for evidence in ["holds 64 threads at most", "budget 64,", "the host has 64", "64 products"]:
        assert evidence in passed
    assert "2" in treadle("repro", "all", "--threads", "1", status=2).stderr


def test_the_text_has_the_link_the_evidence_and_the_result(treadle):
    text = treadle("repro", "thread-limit", "--quick").stdout
    assert "issues/48772" in text
    assert "treadle-1" in text
    assert text.endswith("PASS  thread-limit\n")


def test_the_json_has_the_evidence_as_numbers(treadle):
    (entry,) = treadle.json("repro", "thread-limit", "--quick")["reproducers"]
    measured = {check["name"]: check["measured"] for check in entry["checks"]}
    assert measured["threads-held"] == {"budget": 2, "peak_threads": 2}
    assert measured["gradients-traced"] == {"in_graph": 12, "in_trace": 12}
    assert 0 < measured["loss-falls"]["last_loss"] < measured["loss-falls"]["first_loss"]


def test_an_installed_copy_runs_as_another_user_on_one_cpu(treadle, build, cmake_cache):
    # Not in the test's own folder, which another user may not reach.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        install = [cmake_cache["CMAKE_COMMAND"], "--install", build, "--prefix", folder / "first"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL, umask=0o022)
        treadle.path = (folder / "first").rename(folder / "moved") / "bin/treadle"
        assert (folder / "moved/libexec/treadle/tensorflow/measure.py").is_file()
        cpu = min(os.sched_getaffinity(0))
        output = treadle.json(
            *["repro", "all", "--quick"],
            cwd=folder,
            user=NOBODY if os.geteuid() == 0 else None,
            preexec_fn=lambda: os.sched_setaffinity(0, [cpu]),
        )
    assert results(output) == expected_results(one_cpu=True)
    assert "one CPU" in checks(output, "SKIP")


def test_a_command_without_its_reproducers_says_so(treadle):
    Path("bin").mkdir()
    treadle.path = Path(shutil.copy(treadle.path, "bin")).resolve()
    assert "libexec/treadle/repro" in treadle("repro", "all", status=1).stderr


@pytest.mark.usefixtures("python_package")
def test_the_real_threadpoolctl_is_used_where_it_is_installed(treadle, build):
    output = treadle.json("repro", "threadpoolctl", "--quick")
    assert results(output) == {"threadpoolctl": "PASS"}
    assert "libtreadle" in checks(output, "PASS")
    assert "works alone" in with_fault(treadle, build, "threadpoolctl", "stray-thread")


@pytest.mark.usefixtures("python_package")
def test_the_reports_job_is_done_with_model_fit_where_python_is_installed(treadle):
    output = treadle.json("repro", "thread-limit", "--quick")
    assert "at most 2 threads, with the same bits" in checks(output, "PASS")


@pytest.mark.usefixtures("python_package")
def test_model_fit_passes_on_one_cpu(treadle):
    cpus = [min(os.sched_getaffinity(0))]
    words = ["repro", "thread-limit", "--quick"]
    output = treadle.json(*words, preexec_fn=lambda: os.sched_setaffinity(0, cpus))
    assert "Model.fit" in checks(output, "PASS")


def test_tensorflows_scripts_skip_without_tensorflow(treadle, monkeypatch):
    python = Path("python").resolve()
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')  # with no packages at all
    python.chmod(0o755)
    monkeypatch.setenv("TREADLE_PYTHON", str(python))
    output = treadle.json("repro", "all", "--tensorflow")
    assert results(output) == dict.fromkeys(NAMES, "SKIP")
    assert checks(output, "SKIP").count("has no tensorflow") == len(NAMES)


@pytest.mark.parametrize(
    ("name", "fault", "finding"),
    [
        ("thread-limit", "stray-thread", "holds 2 threads at most: at most 3"),
        ("thread-limit", "bits-follow-budget", "they differ"),
        ("thread-starved", "abort-on-refusal", "it died"),
        ("threadpoolctl", "ignored-limit", "works alone"),
        ("threadpoolctl", "bits-follow-budget", "it is wrong"),
        ("oom-deadlock", "held-lock", "it hung"),
        ("oom-deadlock", "stray-thread", "at most 5 threads"),
        ("weak-scaling", "constant-folding", "all in 1 of"),
        ("weak-scaling", "serial-nodes", "1 at once"),
    ],
)
def test_a_fault_in_the_library_is_found(treadle, build, name, fault, finding, one_cpu):
    if fault == "serial-nodes" and one_cpu:
        pytest.skip("overlap is not judged on one CPU")
    assert finding in with_fault(treadle, build, name, fault)
