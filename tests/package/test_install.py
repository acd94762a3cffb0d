"""`cmake --install`, used from another place than it was installed to."""

import re
import shutil
import subprocess

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("native")


def run(*words):
    return subprocess.check_output(words, text=True, timeout=600)


@pytest.fixture(scope="module")
def prefix(build, cmake_cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(cmake_cache["CMAKE_COMMAND"], "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_command_finds_the_library_beside_it(prefix):
    command = prefix / "bin" / "treadle"
    assert run(command, "--version").startswith("treadle ")
    assert re.search(rf"libtreadle\.so\S* => {re.escape(str(prefix))}/", run("ldd", command))


def test_the_headers_need_only_each_other_and_the_standard_library(prefix):
    headers = list(prefix.glob("include/treadle/*.h"))
    assert {"treadle.h", "host_arena.h"} <= {header.name for header in headers}
    for header in headers:
        for name in re.findall(r'^#include [<"](.*?)[>"]', header.read_text(), re.M):
            # Only a host that has a TBB arena includes host_arena.h.
            hosts_own = header.name == "host_arena.h" and "tbb/" in name
            standard = name.isidentifier() or name in ("stddef.h", "stdint.h")
            assert standard or prefix / "include" / name in headers or hosts_own, header


def test_an_example_builds_against_the_package(prefix, root, cmake_cache, tmp_path):
    cmake = cmake_cache["CMAKE_COMMAND"]
    same = ["CMAKE_CXX_COMPILER", "CMAKE_GENERATOR", "CMAKE_MAKE_PROGRAM"]
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", *(f"-D{key}={cmake_cache[key]}" for key in same)]
    run(cmake, "-S", root / "examples/embed", "-B", tmp_path, *settings)
    run(cmake, "--build", tmp_path)
    output = run(tmp_path / "embed", root / "examples/demo/shapes.pb")
    assert output.split() == ["disc", "square", "disc"]


@pytest.fixture
def compile_with_pkg_config(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(folder))

    def compile(compiler, *words):
        for program in (compiler, "pkg-config"):
            if shutil.which(program) is None:
                pytest.skip(f"{program} is not installed")
        flags = run("pkg-config", "--cflags", "--libs", "treadle").split()
        run(compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", *words, *flags)
        return tmp_path / "a.out"

    return compile


def test_the_c_example_builds_as_c99_and_runs(compile_with_pkg_config, root):
    program = compile_with_pkg_config(
        "cc", "-std=c99", "-Wstrict-prototypes", root / "examples/c/classify.c"
    )
    lines = run(program, root / "examples/demo/shapes.pb").splitlines()
    assert lines == ["It takes images, of rank 4.", "disc", "square"]

    done = subprocess.run([program, "absent.pb"], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "absent.pb" in done.stderr


def test_the_fortran_example_builds_and_gives_tensorflows_results(compile_with_pkg_config, root):
    sources = [root / "examples/fortran" / name for name in ("treadle.f90", "score.f90")]
    program = compile_with_pkg_config("gfortran", "-std=f2008", *sources)
    expected = np.load(root / "tests/models/expected.npz")
    rows = "".join(" ".join(map(str, row)) + "\n" for row in expected["x"])
    options = {"input": rows, "capture_output": True, "text": True, "timeout": 60}
    done = subprocess.run([program, root / "tests/models/module"], check=True, **options)
    scores = np.loadtxt(done.stdout.splitlines())
    np.testing.assert_allclose(scores, expected["module/0/y"], rtol=1e-5)

    done = subprocess.run([program, "absent"], **options)
    assert done.returncode == 1
    assert "absent" in done.stderr
