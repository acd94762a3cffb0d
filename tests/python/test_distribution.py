"""The installed wheel: its command, its metadata and its libraries."""

import importlib.metadata
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from workloads import DEMO

import treadle

PACKAGE = Path(treadle.__file__).parent

# What manylinux lets a wheel take from the system.
BASE_SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|z|stdc\+\+|gcc_s)\.so")


@pytest.fixture(scope="module")
def distribution():
    for found in importlib.metadata.distributions(name="treadle", path=[str(PACKAGE.parent)]):
        return found
    pytest.skip("treadle is imported from a build folder, not installed")


@pytest.fixture
def portable(distribution):
    if not any(file.match("treadle.libs/*") for file in distribution.files):
        pytest.skip("treadle was built for this machine, and uses its libraries")


@pytest.fixture
def command(distribution):
    (script,) = (file for file in distribution.files if file.match("../bin/treadle"))

    def run(*words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run([script.locate(), *words], text=True, timeout=120, **options)

    return run


def test_the_command_runs_a_model(command):
    words = [f"--input=images={DEMO / 'images.npy'}", "--fetch=probabilities", "--output=out.npz"]
    assert command("run", DEMO / "shapes.pb", *words).returncode == 0
    expected = np.load(DEMO / "probabilities.npy")
    np.testing.assert_allclose(np.load("out.npz")["probabilities"], expected, atol=1e-5)


def test_the_command_has_one_thread_and_its_own_exit_codes(command):
    assert len(json.loads(command("threads", "--json").stdout)["threads"]) == 1
    assert command("run", "absent.pb").returncode == 1
    assert command("--no-such-flag").returncode == 2


def test_the_command_meets_a_closed_pipe_as_the_program_itself_does(command):
    reader, writer = os.pipe()
    os.close(reader)
    direct = subprocess.run([PACKAGE / "bin/treadle", "ops"], stdout=writer, timeout=120)
    assert command("ops", stdout=writer).returncode == direct.returncode in (1, -signal.SIGPIPE)
    os.close(writer)


def test_the_command_is_told_its_python(python):
    script = """
        import os, treadle.__main__
        os.execv = lambda *_: print(os.environ["TREADLE_PYTHON"])
        treadle.__main__.main()
    """
    assert python(script) == f"{sys.executable}\n"
    assert python(script, TREADLE_PYTHON="another") == "another\n"


def test_it_is_typed_and_needs_only_numpy_threadpoolctl_and_tqdm(distribution):
    required = [line for line in distribution.requires if "extra ==" not in line]
    assert {re.match(r"\w+", line)[0] for line in required} == {
        "numpy",
        "threadpoolctl",
        "tqdm",
    }
    assert distribution.version == treadle.__version__
    assert {"py.typed", "_native.pyi"} <= {file.name for file in distribution.files}


@pytest.mark.usefixtures("portable")
def test_the_wheel_brings_every_library_that_it_loads():
    for program in (treadle._native.__file__, PACKAGE / "bin/treadle"):
        listing = subprocess.check_output(["ldd", program], text=True)
        libraries = dict(re.findall(r"(\S+) => (\S+)", listing))
        assert any(name.startswith("libtreadle") for name in libraries)
        for name, path in libraries.items():
            assert BASE_SYSTEM.match(name) or Path(path).is_relative_to(PACKAGE.parent), name


@pytest.mark.usefixtures("portable")
def test_the_wheels_tbb_finds_its_allocator():
    words = ["run", DEMO / "shapes.pb", "--random-inputs", "--batch=256", "--threads=2"]
    options = {"env": {"LD_DEBUG": "files"}, "capture_output": True, "text": True, "timeout": 120}
    done = subprocess.run([PACKAGE / "bin/treadle", *words], check=True, **options)
    (loaded,) = re.findall(r"calling init: (.*libtbbmalloc.*)", done.stderr)
    assert Path(loaded).samefile(PACKAGE.parent / "treadle.libs/libtbbmalloc.so.2")


@pytest.mark.usefixtures("portable")
def test_no_other_version_of_a_cpp_library_can_be_bound_in_the_place_of_the_wheels():
    libraries = [*PACKAGE.glob("lib*/*.so*"), *PACKAGE.parent.glob("treadle.libs/*")]
    libraries = [path for path in libraries if "tbbmalloc" not in path.name]  # it is called as C
    symbols = subprocess.check_output(["nm", "--dynamic", "--just-symbols", *libraries], text=True)
    theirs = re.findall(r"^(\w*?)_ZN(?:6google8protobuf|3tbb|3fmt|6snappy|3hwy)", symbols, re.M)
    assert set(theirs) == {"treadle"}


@pytest.mark.usefixtures("portable")
def test_the_wheels_reproducer_can_fail_its_tbbs_allocations(command):
    done = command("repro", "oom-deadlock", "--quick")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_cuda_plugin_is_installed_if_it_was_built_and_nothing_of_nvidias(distribution, build):
    assert any(PACKAGE.glob("lib*/treadle_cuda.so")) == (build / "lib/treadle_cuda.so").exists()
    assert not [file for file in distribution.files if file.name.startswith(("libcu", "libnv"))]


def test_the_extras_name_what_each_optional_part_needs(distribution):
    def needs(extra):
        return "".join(line for line in distribution.requires if re.search(f"== .{extra}.", line))

    assert "tensorflow" in needs("freeze")
    assert "scikit-learn" in needs("sklearn")
    assert "pyarrow" in needs("tables")
    assert all(name in needs("cuda") for name in ("cublas", "cuda-runtime", "cudnn"))
