import importlib
import os
import sys

import pytest


@pytest.fixture(scope="session")
def plugin(build, native):
    path = build / "lib/treadle_cuda.so"
    if not path.exists():
        pytest.skip("the GPU plug-in is not built: it needs the CUDA Toolkit and cuDNN")
    return path


@pytest.fixture(scope="session")
def simulated(build, plugin):
    """The environment of a process that has the simulator for a GPU."""
    return os.environ | {"LD_PRELOAD": str(build / "tests/cuda/libgpu_simulator.so")}


@pytest.fixture(scope="session")
def shared(root):
    if not (root.parent / "shared/cases").is_dir():
        pytest.skip("the cases are not part of the repository, and there is no ../shared/cases")
    return root.parent / "shared"


def load_tool(shared, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.syspath_prepend(shared / "tools")
        return importlib.import_module(name)


@pytest.fixture(scope="session")
def cases(shared):
    return load_tool(shared, "cases")


@pytest.fixture
def row(shared, cases, tmp_path):
    """The case and the run of a line of a race.txt."""

    def find(line):
        folder, name = line.split(":")
        if "/" not in folder:
            load_tool(shared, "zoo").expand(shared / "zoo" / folder, tmp_path)
        case = cases.Case((shared / "cases" if "/" in folder else tmp_path) / folder)
        return case, next(run for run in case.runs if run["name"] == name)

    return find
