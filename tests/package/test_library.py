"""What libtreadle.so shows to the process that loads it."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("native")


@pytest.fixture(scope="module")
def library(build):
    return build / "lib" / "libtreadle.so"


def test_only_the_public_api_is_exported(library, root):
    table = subprocess.check_output(["nm", "-D", "-C", "--defined-only", library], text=True)
    symbols = {line.split(maxsplit=2)[2] for line in table.splitlines()}
    c_header = (root / "runtime/include/treadle/c_api.h").read_text()
    c_functions = set(re.findall(r"\b(treadle_\w+)\(", c_header))
    assert {"typeinfo for treadle::Error", "treadle::get_num_threads()", *c_functions} <= symbols

    headers = "".join(path.read_text() for path in root.glob("*/include/treadle/*.h"))
    public = set(re.findall(r"\w+", headers))
    for symbol in symbols - c_functions:
        ours = re.match(r"(?:(?:typeinfo|typeinfo name|vtable) for )?treadle::(\w+)", symbol)
        assert ours, symbol
        assert ours[1] in public, symbol
        # Only the function that takes a host's arena may name another library's type.
        foreign = re.search(r"\b(Eigen|google|absl|hwy|tbb|fmt|nlohmann)::", symbol)
        assert not foreign or ours[1] == "share_arena", symbol


def test_the_library_has_a_soname_and_is_never_unloaded(library):
    section = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    assert re.search(r"SONAME.*\[libtreadle\.so\.\d", section)
    assert "NODELETE" in section


def test_the_c_functions_work_through_dlopen(library):
    script = f"""
import ctypes
library = ctypes.CDLL({str(library)!r})
library.treadle_version.restype = ctypes.c_char_p
library.treadle_set_num_threads(5)
library.treadle_set_num_threads(-1)
print(library.treadle_get_num_threads(), library.treadle_version().decode())
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
    assert re.fullmatch(r"5 \d+\.\d+\.\d+\n", output)


def test_dlclose_after_a_parallel_run_neither_hangs_nor_crashes(library, build):
    script = f"""
import _ctypes, ctypes, pathlib
for budget in (4, 2, 3):  # to shrink it, helpers that slept through dlclose must wake and exit
    library = ctypes.CDLL({str(library)!r})
    plugin = ctypes.CDLL({str(build / "tests" / "libtest_plugin.so")!r})
    library.treadle_set_num_threads(budget)
    assert plugin.square_ones(768) == 768
    _ctypes.dlclose(plugin._handle)
    _ctypes.dlclose(library._handle)
    assert "libtest_plugin" not in pathlib.Path("/proc/self/maps").read_text()
    print(len(list(pathlib.Path("/proc/self/task").iterdir())))
"""
    output = subprocess.check_output([sys.executable, "-I", "-c", script], text=True, timeout=120)
    threads = [int(count) for count in output.split()]
    assert len(threads) == 3
    assert min(threads) > 1


def test_nothing_of_a_hosts_protobuf_can_be_bound_or_loaded(library):
    wanted = subprocess.check_output(["nm", "--dynamic", "--undefined-only", library], text=True)
    assert "pthread_create" in wanted
    assert not re.search("protobuf|absl", wanted + subprocess.getoutput(f"ldd '{library}'"))
