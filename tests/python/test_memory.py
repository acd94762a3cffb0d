"""What a session keeps of the arrays that it has returned."""

import numpy as np
import pytest
from workloads import identity

PRELUDE = """
    import resource
    import sys

    import numpy as np
    from text_graphs import node, placeholder
    from workloads import session_of

    def resident():
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * resource.getpagesize()
"""

FETCHES = """
    names = [f"y{i}" for i in range(10)]
    session = session_of(
        placeholder("x"), *(node(y, "Neg", "x") for y in names), memory_limit=eval(sys.argv[1])
    )
    calls = [session.prepare(y, ["x"]) for y in names]
    x = np.ones(10_000_000, np.float32)
    before = resident()
    for i, (y, call) in enumerate(zip(names, calls)):
        assert session.run(y, {"x": x[i:]})[-1] == -1
        assert call(x[i:])[-1] == -1
    print((resident() - before) / x.nbytes)
"""


POOLING = """
    from concurrent.futures import ThreadPoolExecutor

    pairs = {"ksize": "list {i: [1, 1, 2, 1]}", "strides": "list {i: [1, 1, 1, 1]}"}
    pool = node("y", "MaxPool", "x", padding='s: "SAME"', **pairs)
    session = session_of(placeholder("x"), pool, memory_limit=32 << 20)
    x = np.ones((1, 1, 600_000, 1), np.float32)

    def run(length):
        assert session.run("y", {"x": x[:, :, :length]}).all()

    before = resident()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, range(500_000, 500_130)))
    print((resident() - before) / (32 << 20))
"""


def test_many_lengths_leave_the_process_no_larger_than_the_limit_allows(python):
    assert float(python(PRELUDE + POOLING)) < 1.25


@pytest.mark.parametrize("limit", [50_000_000, None])
def test_dropped_results_of_many_calls_leave_the_memory_of_one(python, limit):
    assert float(python(PRELUDE + FETCHES, limit)) < 1.25


def test_a_dropped_result_is_used_again_and_a_kept_one_is_not():
    session = identity()
    ones, twos = (np.full(100_000, value, np.float32) for value in (1, 2))
    kept = session.run("y", {"x": ones})
    address = session.run("y", {"x": twos}).ctypes.data
    assert session.run("x", {"x": twos}).ctypes.data == address
    del session
    np.testing.assert_array_equal(kept, ones)
