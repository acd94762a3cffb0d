"""The command's budget, and the limits that a cluster sets on it."""

import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from text_graphs import identity, node, placeholder, products, save

NOBODY = 65534


def limited(limit, value):
    return {"preexec_fn": lambda: resource.setrlimit(limit, (value, value))}


@pytest.mark.usefixtures("native")
def test_the_report_has_the_budget_its_limits_and_the_threads(treadle, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    one_cpu = [min(os.sched_getaffinity(0))]
    report = treadle.json("threads", preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert (report["budget"], report["decided_by"]) == (1, "affinity")
    limits = {limit["source"]: limit for limit in report["limits"]}
    assert limits["affinity"]["threads"] == 1
    assert limits["OMP_NUM_THREADS"]["skipped"]
    assert [(each["name"], each["treadle"]) for each in report["threads"]] == [("treadle", False)]


def test_the_option_wins_over_the_environment(treadle, monkeypatch):
    monkeypatch.setenv("TREADLE_NUM_THREADS", "7")
    report = treadle.json("threads")
    assert (report["budget"], report["decided_by"]) == (7, "TREADLE_NUM_THREADS")
    report = treadle.json("threads", "--threads", "9")
    assert (report["budget"], report["decided_by"]) == (9, "--threads")


def test_a_user_at_a_limit_is_told_how_to_raise_it(treadle, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert "--cpus-per-task" in treadle("threads").stdout


def test_a_user_over_a_limit_is_told_what_to_lower(treadle, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("TREADLE_NUM_THREADS", "64")
    assert "Lower TREADLE_NUM_THREADS to 1" in treadle("threads").stdout


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("ranks", ["OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"])
def test_ranks_divide_the_cpus_that_their_launcher_leaves_them(treadle, monkeypatch, ranks):
    cpus = len(os.sched_getaffinity(0))
    monkeypatch.setenv(ranks, str(max(cpus, 2)))
    report = treadle.json("threads")
    assert report["budget"] == 1
    assert {limit["source"]: limit["threads"] for limit in report["limits"]}[ranks] == 1
    assert f"unset {ranks}" not in treadle("threads").stdout


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_the_default_memory_limit_is_within_the_processs_own(treadle, limit):
    graph = save(
        placeholder("a", shape=[1 << 14, 1]),
        placeholder("b", shape=[1, 1 << 14]),
        node("outer", "MatMul", "a", "b"),
        node("y", "MatMul", "outer", "a"),
    )
    message = treadle.fault(graph, "--random-inputs", **limited(limit, 512 << 20))
    assert f"memory limit of {512 << 20}" in message


def test_bench_reports_its_figures(treadle):
    words = ["bench", identity(), "--input", "x=1", "--seconds", "0.01"]
    report = treadle.json(*words)
    assert 0 < report["min_us"] <= report["median_us"] <= report["p90_us"]
    assert all(report[key] > 0 for key in ["load_ms", "first_run_us", "peak_rss_mb", "runs"])
    assert report["threads_started"] == 0
    assert report["isa"] in treadle(*words).stdout


@pytest.mark.parametrize(
    ("line", "started"),
    [("--threads 1", 0), ("--threads 2", 1), ("--threads 4 --inter-op 1 --intra-op 1", 0)],
)
def test_threads_are_started_as_the_options_allow(treadle, line, started):
    words = [products(512), "--random-inputs", "--seconds", "0.01", *line.split()]
    assert treadle.json("bench", *words)["threads_started"] == started


@pytest.mark.usefixtures("native")
def test_a_small_model_runs_at_budget_8_in_512_mb_of_address_space(treadle, root):
    words = [root / "examples/demo/shapes.pb", "--random-inputs", "--batch", "64", "--threads", "8"]
    small = limited(resource.RLIMIT_AS, 512 << 20)
    report = treadle.json("bench", *words, "--seconds", "0.2", **small)
    assert report["threads_started"] > 0
    words += ["--fetch", "probabilities"]
    assert_array_equal(
        treadle.results(*words, **small)["probabilities"], treadle.results(*words)["probabilities"]
    )


@pytest.mark.usefixtures("native")
def test_lack_of_memory_is_a_fault_with_a_message(treadle):
    words = [identity(), "--random-inputs", "--shape", "x=1024,1024,1024"]
    assert "out of memory" in treadle.fault(*words, **limited(resource.RLIMIT_AS, 512 << 20))


@pytest.mark.usefixtures("native")
def test_refused_threads_give_one_warning_and_the_same_results(treadle, build):
    words = [products(512, 4), "--random-inputs", "--threads", "8"]
    expected = treadle.results(*words)["y"]
    options = limited(resource.RLIMIT_NPROC, 1)
    # The limit does not bind root, and another user may not reach the build or the test's folder.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path in [treadle.path, "graph.pbtxt", *build.glob("lib/libtreadle.so.*")]:
            Path(shutil.copy(path, folder)).chmod(0o755)
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            options["user"] = NOBODY
        done = subprocess.run(
            ["./treadle", "run", *words, "--output", "out.npz"],
            cwd=folder,
            env={**os.environ, "LD_LIBRARY_PATH": name},
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert done.returncode == 0, done.stderr
        assert done.stderr.count("\n") == 1
        assert "warning: the system refused a thread" in done.stderr
        assert_array_equal(np.load(folder / "out.npz")["y"], expected)
