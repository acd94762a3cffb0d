import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]

# A job's own limits must not reach the command under test.
LIMIT_VARIABLES = re.compile(
    r"SLURM_|OMP_|TF_NUM_|LSB_|PBS_|NSLOTS|NHOSTS|PE_HOSTFILE|NCPUS|TREADLE_NUM_THREADS"
    r"|\w+_LOCAL_SIZE|MPI_LOCALNRANKS|GOMP_|KMP_"
)


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the CMake build folder")


class Command:
    """The treadle command, run in the test's own folder."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *words, status=0, **options):
        """Fails the test unless the command exits with `status`, and in time."""
        options = {"stdout": subprocess.PIPE, "encoding": "utf-8", **options}
        done = subprocess.run([self.path, *words], stderr=subprocess.PIPE, timeout=120, **options)
        assert done.returncode == status, done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def results(self, *words, **options):
        self("run", *words, "--output", "out.npz", **options)
        with np.load("out.npz") as arrays:
            return dict(arrays)

    def fault(self, *words, **options):
        """The message of a run that must exit 1 and write nothing."""
        before = set(os.listdir())
        done = self("run", *words, "--output", "unwritten.npz", status=1, **options)
        assert set(os.listdir()) == before
        assert done.stdout == ""
        return done.stderr


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build(request):
    return (request.config.invocation_params.dir / request.config.getoption("--build")).resolve()


@pytest.fixture(scope="session")
def cmake_cache(build):
    return dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))


@pytest.fixture(scope="session")
def compiler(build):
    """A cross compiler is not in CMake's cache."""
    return json.loads((build / "compile_commands.json").read_text())[0]["command"].split()[0]


@pytest.fixture(scope="session")
def emulator(build):
    """A script that runs the command, if that was built for another architecture."""
    script = build / "emulated" / "treadle"
    return script if script.exists() else None


@pytest.fixture(scope="session")
def native(cmake_cache, emulator):
    """For tests of threads, address space, and programs that start or load others."""
    if emulator:
        pytest.skip("qemu has threads and address space of its own, and starts no second program")
    if cmake_cache["TREADLE_SANITIZE"]:
        pytest.skip("a sanitizer needs threads, address space and a runtime library of its own")


@pytest.fixture
def treadle(build, emulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(filter(LIMIT_VARIABLES.match, os.environ)):
        monkeypatch.delenv(name)
    return Command(emulator or build / "bin" / "treadle")
