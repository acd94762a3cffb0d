"""The real plug-in, through the command."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("plugin")


@pytest.fixture
def demo(root):
    return [root / "examples/demo/shapes.pb", "--input", f"images={root}/examples/demo/images.npy"]


def test_it_exports_its_entry_alone_and_does_not_link_the_driver(plugin):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", plugin], text=True)
    assert re.fullmatch(r"\w+ T treadle_device_plugin_\d+\n", symbols)
    assert "libcuda.so" not in subprocess.check_output(["ldd", plugin], text=True)


@pytest.mark.parametrize(
    ("trouble", "device", "words"),
    [
        ("no driver", "cuda", "driver is missing (libcuda.so.1); install it"),
        ("old driver", "cuda", "too old: it runs CUDA 12.4, and 13.0 is needed; update the driver"),
        ("stub driver", "cuda", "driver is missing: libcuda is a stub; take"),
        ("stuck driver", "cuda", "used CUDA; spawn the process"),
        ("incomplete driver", "cuda", "driver lacks cuCtxGetCurrent"),
        ("no GPU", "cuda", "may use; check CUDA_VISIBLE_DEVICES"),
        ("old GPU", "cuda", "compute capability 7.0, and 7.5 is needed; use a GPU"),
        ("foreign GPU", "cuda", "no code that the Simulated GPU can run"),
        ("future GPU", "cuda", "NVRTC has no code for compute capability 99.0"),
        ("", "cuda:1", "GPU 1 is missing: the last is GPU 0; choose cuda:0"),
    ],
)
def test_it_says_what_is_missing_and_what_to_do(treadle, demo, simulated, trouble, device, words):
    variables = simulated | {"SIMULATED_GPU": trouble}
    assert words in treadle.fault(*demo, "--device", device, env=variables)
    if trouble:
        assert words in treadle("run", *demo, "--device", "auto", env=variables).stderr


def test_it_keeps_the_host_programs_stack_of_contexts(treadle, demo, simulated):
    treadle("run", *demo, "--device", "cuda", env=simulated | {"SIMULATED_GPU": "pushed context"})


@pytest.mark.parametrize(
    "part", ["graph", "ops", "heuristic", "engines_precompiled", "engines_runtime_compiled"]
)
def test_it_says_which_part_of_cudnn_is_missing(treadle, demo, simulated, cmake_cache, part):
    missing = f"libcudnn_{part}.so.9"
    Path("cudnn").mkdir()
    for library in Path(cmake_cache["CUDNN_LIBRARY"]).parent.glob("libcudnn*.so.9"):
        if library.name != missing:
            Path("cudnn", library.name).symlink_to(library)
    variables = simulated | {"LD_LIBRARY_PATH": str(Path("cudnn").resolve())}
    words = f"a part of cuDNN is missing .*{missing}"
    assert re.search(words, treadle.fault(*demo, "--device", "cuda", env=variables))
    assert re.search(words, treadle("run", *demo, "--device", "auto", env=variables).stderr)


@pytest.mark.parametrize(
    ("folder", "site"), [("lib", "lib/python3.12/site-packages"), ("site/treadle/lib", "site")]
)
def test_installed_it_finds_pips_wheels(build, cmake_cache, tmp_path, folder, site):
    install = [cmake_cache["CMAKE_COMMAND"], "--install", build, "--prefix", tmp_path / "prefix"]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / folder).mkdir(parents=True)
    moved = shutil.copy(next(tmp_path.glob("prefix/lib*/treadle_cuda.so")), tmp_path / folder)

    def nvidias():
        found = subprocess.check_output(["ldd", moved], text=True, env={"PATH": os.environ["PATH"]})
        return [
            Path(path)
            for path in re.findall(r"lib(?:cudart|cublas|cudnn|nvrtc)\.so\S* => (\S+)", found)
        ]

    for library in nvidias():
        wheel = (
            tmp_path / site / "nvidia" / ("cudnn" if "cudnn" in library.name else "cu13") / "lib"
        )
        wheel.mkdir(parents=True, exist_ok=True)
        (wheel / library.name).symlink_to(library)
    assert [path.is_relative_to(tmp_path) for path in nvidias()] == [True] * 4
