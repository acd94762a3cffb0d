"""The example programs, run as their headers say."""

import os
import re
import subprocess

import pytest


@pytest.fixture(scope="module")
def example(build, emulator, root):
    programs = emulator.parent if emulator else build / "bin"

    def run(name, *words, budget):
        environment = {key: value for key, value in os.environ.items() if "TF_NUM_" not in key}
        environment["TREADLE_NUM_THREADS"] = str(budget)
        command = [programs / name, *words]
        output = subprocess.check_output(command, cwd=root, env=environment, text=True, timeout=600)
        return output.splitlines()

    return run


@pytest.fixture(scope="module")
def trainings(example):
    return {n: example("train3d", "examples/train3d/step.pb", budget=n) for n in (1, 3)}


def test_training_lowers_the_loss_and_learns_signals_that_it_has_not_seen(trainings):
    *progress, accuracy, _ = trainings[1]
    losses = [float(re.fullmatch(r"step +\d+ of \d+: loss (\S+)", line)[1]) for line in progress]
    assert losses[0] > losses[len(losses) // 2] > losses[-1]
    assert losses[-1] < losses[0] / 4
    assert float(re.match(r"held-out accuracy: (\S+)%", accuracy)[1]) > 90


def test_training_is_the_same_at_every_budget(trainings):
    assert trainings[1][:-1] == trainings[3][:-1]
    assert trainings[1][-1].endswith("helpers started: 0")
    assert re.search(r"helpers started: [12]$", trainings[3][-1])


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
