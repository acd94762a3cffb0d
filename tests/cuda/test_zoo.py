"""How whole networks are planned for a GPU."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("plugin")

ZOO = "resnet50 mobilenet_v2 efficientnet_b0 convnext_tiny resnext transformer lstm unet3d"
LINES = [*(f"{name}:b1" for name in ZOO.split()), "lstm:b32", "workloads/eeg3d:step_b50"]


@pytest.mark.parametrize("line", LINES)
def test_no_step_is_left_to_the_cpu_and_convolutions_hold_what_follows(treadle, cases, row, line):
    _, *words = cases.run_arguments(*row(line), Path())
    del words[(at := words.index("--output")) : at + 2]
    report = treadle.json("inspect", *words, "--device", "cuda")
    placement = report["placement"]
    assert {step["device"] for step in placement["steps"]} == {"cuda:0"}
    assert placement["undecided"] == []
    if line.startswith(("resnet50", "mobilenet_v2", "unet3d")):
        convolutions = sum(count for op, count in report["op_counts"].items() if "Conv" in op)
        assert len(placement["steps"]) <= 1.5 * convolutions
