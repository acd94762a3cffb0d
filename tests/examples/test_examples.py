"""The example programs, run as their headers say."""

import os
import re
import subprocess

import pytest


@pytest.fixture(scope="module")
def example(build, root):
    def run(name, *words, budget):
        environment = {key: value for key, value in os.environ.items() if "TF_NUM_" not in key}
        environment["TREADLE_NUM_THREADS"] = str(budget)
        command = [build / "bin" / name, *words]
        output = subprocess.check_output(command, cwd=root, env=environment, text=True, timeout=600)
        return output.splitlines()

    return run


@pytest.mark.usefixtures("native")
def test_a_framework_gets_the_same_scores_on_any_number_of_its_threads_and_no_other(example):
    summaries = set()
    for allowed in (1, 4):
        # At this budget, a session without the arena would start helpers.
        words = ["examples/demo/shapes.pb", "images", "probabilities", str(allowed)]
        summary, threads = example("framework", *words, budget=8)
        summaries.add(summary)
        counts = re.search(r"(\d+) in the process, (\d+) of them Treadle's", threads)
        assert int(counts[1]) <= allowed
        assert int(counts[2]) == 0
    (summary,) = summaries
    assert 0.25 < float(summary.split()[-1]) <= 1  # the largest of four probabilities
