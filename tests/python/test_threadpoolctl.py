"""The budget, through the package and through threadpoolctl."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from workloads import helpers, square, square_ones

import treadle


def test_importing_and_limiting_start_no_thread(python):
    script = """
        import os, threadpoolctl, treadle
        treadle.set_num_threads(8)
        with threadpoolctl.threadpool_limits(4):
            print(treadle.get_num_threads(), len(os.listdir("/proc/self/task")))
    """
    assert python(script) == "4 1\n"


def test_threadpoolctl_lists_treadle():
    treadle.set_num_threads(3)
    (info,) = (info for info in threadpool_info() if info["internal_api"] == "treadle")
    assert (info["num_threads"], info["version"]) == (3, treadle.__version__)


def test_a_limit_of_one_leaves_no_helper_during_a_large_product_and_is_lifted():
    treadle.set_num_threads(3)
    session = square()
    x = np.arange(1500**2, dtype=np.int32).reshape(1500, 1500)
    unlimited = session.run("y", {"x": x})
    assert helpers() > 0
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        started = treadle.thread_report()["helpers_started"]
        run, counts = pool.submit(session.run, "y", {"x": x}), [helpers()]
        while not run.done():
            counts.append(helpers())
        assert set(counts) == {0}
        assert treadle.thread_report()["helpers_started"] == started
    np.testing.assert_array_equal(run.result(), unlimited)
    np.testing.assert_array_equal(unlimited[-2:], x[-2:] @ x)  # it wraps, as NumPy's does
    assert square_ones(session)["budget"] == 3
    assert helpers() > 0


def test_a_limit_can_name_treadle_or_leave_it_alone():
    treadle.set_num_threads(3)
    with threadpool_limits(1, user_api="blas"):
        assert treadle.get_num_threads() == 3
    with threadpool_limits(2, user_api="treadle"):
        assert treadle.get_num_threads() == 2


@pytest.mark.parametrize("explicit", [0, 5, 7])
def test_lifting_limits_restores_what_decided_the_budget(monkeypatch, explicit):
    monkeypatch.setenv("TREADLE_NUM_THREADS", "5")
    treadle.set_num_threads(explicit)
    before = treadle.thread_report()
    with threadpool_limits(1):
        with threadpool_limits(5):
            assert treadle.get_num_threads() == 5
        assert treadle.get_num_threads() == 1
    after = treadle.thread_report()
    assert (after["budget"], after["decided_by"]) == (before["budget"], before["decided_by"])


@pytest.mark.parametrize("user_api", ["blas", "treadle", None])
@pytest.mark.parametrize("inside", [0, 3])
def test_the_default_stays_a_default_though_it_changes_under_a_limit(monkeypatch, user_api, inside):
    monkeypatch.setenv("TREADLE_NUM_THREADS", "5")
    with threadpool_limits(1, user_api=user_api):
        monkeypatch.setenv("TREADLE_NUM_THREADS", "4")  # as for a worker that is forked here
        treadle.set_num_threads(inside)
    report = treadle.thread_report()
    assert (report["budget"], report["decided_by"]) == (4, "TREADLE_NUM_THREADS")


def test_a_negative_budget_is_refused():
    with pytest.raises(treadle.Error, match="negative"):
        treadle.set_num_threads(-1)


def test_the_report_has_the_keys_of_the_commands(build):
    theirs = json.loads(subprocess.check_output([build / "bin/treadle", "threads", "--json"]))
    ours = treadle.thread_report()
    assert ours.keys() == theirs.keys()
    for key in ("limits", "threads"):
        assert ours[key][0].keys() == theirs[key][0].keys()
