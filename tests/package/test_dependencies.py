"""A build from source that lacks something."""

import subprocess

import pytest


@pytest.mark.usefixtures("native")
def test_all_that_is_missing_is_named_with_one_command(root, cmake_cache, tmp_path):
    same = ["CMAKE_CXX_COMPILER", "CMAKE_GENERATOR", "CMAKE_MAKE_PROGRAM"]
    words = [cmake_cache["CMAKE_COMMAND"], "-S", root, "-B", tmp_path]
    words += [f"-D{key}={cmake_cache[key]}" for key in same]
    words += [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("TBB", "hwy", "Protobuf")]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode != 0
    assert "not found: TBB, hwy, Protobuf." in done.stderr
    assert (
        "apt-get install libtbb-dev libhwy-dev libprotobuf-dev protobuf-compiler\n" in done.stderr
    )
    assert "conda install -c conda-forge tbb-devel libhwy libprotobuf\n" in done.stderr
