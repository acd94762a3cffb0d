"""The budget in a process whose main thread an OpenMP runtime has pinned."""

import ctypes.util
import json
import os

import pytest

CPUS = sorted(os.sched_getaffinity(0))

pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="pinning takes nothing from a single CPU")

SCRIPT = """
import ctypes, json, os, treadle
{before}
ctypes.CDLL({library!r}).omp_get_num_places()
pinned = os.sched_getaffinity(0)
{after}
from workloads import square, square_ones
mask = os.sched_getaffinity(0)
(affinity,) = (each for each in treadle.thread_report()["limits"] if each["source"] == "affinity")
treadle.set_num_threads(2)
helpers = [each["id"] for each in square_ones(square())["threads"] if each["treadle"]]
assert len(pinned) == 1 and os.sched_getaffinity(0) == mask
print(json.dumps([affinity["threads"], sorted(mask.union(*map(os.sched_getaffinity, helpers)))]))
"""


@pytest.fixture(params=["gomp", "omp"])
def cpus_seen(request, python):
    """How many CPUs the budget counts, and those on which the work may run."""
    library = ctypes.util.find_library(request.param)
    if library is None:
        pytest.skip(f"the system has no lib{request.param}")

    def run(before="", after=""):
        script = SCRIPT.format(library=library, before=before, after=after)
        return json.loads(python(script, OMP_PROC_BIND="true", OMP_PLACES="threads"))

    return run


def test_the_budget_and_the_helpers_have_all_the_processs_cpus(cpus_seen):
    assert cpus_seen() == [len(CPUS), CPUS]


def test_an_affinity_from_before_the_pinning_holds(cpus_seen):
    assert cpus_seen(before=f"os.sched_setaffinity(0, {CPUS[:1]})") == [1, CPUS[:1]]


def test_an_affinity_from_after_the_pinning_holds(cpus_seen):
    after = f"os.sched_setaffinity(0, {CPUS[-1:]})"
    assert cpus_seen(after=after) == [1, CPUS[-1:]]


def test_importing_scikit_learn_leaves_the_budget_alone(python):
    script = "import {}, treadle; print(treadle.get_num_threads())"
    assert python(script.format("sklearn"), OMP_PROC_BIND="true") == python(script.format("os"))
