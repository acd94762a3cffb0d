"""A library whose versions are renamed shares nothing with its original."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools.symbol_versions import rename_versions

pytestmark = pytest.mark.usefixtures("native")

# GCC makes the variable a unique symbol.
LIBRARY = """
inline int count;
extern "C" int next_count() { return ++count; }
"""
USER = 'extern "C" int next_count(); extern "C" int use() { return next_count(); }'
HOST = """
import ctypes
theirs = ctypes.CDLL("./libtheirs.so", ctypes.RTLD_GLOBAL)
ours = ctypes.CDLL("./libuser.so")
print(theirs.next_count(), ours.use(), theirs.next_count(), ours.use())
"""


def test_two_copies_keep_their_own_state_and_functions(compiler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("library.cc").write_text(LIBRARY)
    Path("user.cc").write_text(USER)
    Path("versions").write_text("FIRST_1 { *; };")
    shared = [compiler, "-std=c++17", "-shared", "-fPIC", "-o"]
    subprocess.check_call([*shared, "libours.so", "library.cc", "-Wl,--version-script=versions"])
    subprocess.check_call([*shared, "libuser.so", "user.cc", "-L.", "-lours", "-Wl,-rpath,$ORIGIN"])
    shutil.copy("libours.so", "libtheirs.so")

    def counts():
        return subprocess.check_output([sys.executable, "-c", HOST], text=True, timeout=60).split()

    assert counts() == ["1", "2", "3", "4"]
    for name in ("libours.so", "libuser.so"):
        rename_versions(Path(name), {b"FIRST_": b"OTHER_"})
    assert counts() == ["1", "1", "2", "2"]
