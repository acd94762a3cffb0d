"""The cache of tools/tidy.py must never hide a finding."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Stands in for clang-tidy: it objects to the word "bad" in the header, which it finds by the flags.
CHECKER = """#!/bin/sh
[ "$1" = --version ] && exec echo 1.0
for word; do case $word in -I*) folder=${word#-I} ;; -fsched* | *pch*) exit 1 ;; esac; done
[ -f "$folder/a.h" ] && ! grep bad "$folder/a.h"
"""


def enter_checkout(folder, compiler):
    (folder / "build").mkdir(parents=True)
    os.chdir(folder)
    Path("a.cc").write_text('#include "a.h"\n')
    Path("a.h").write_text("int good;\n")
    Path("checker").write_text(CHECKER)
    Path("checker").chmod(0o755)
    only_for_gcc = f"-fschedule-insns -include {folder}/build/cmake_pch.hxx"
    command = f"{compiler} -I{folder} {only_for_gcc} -o a.o -c {folder}/a.cc"
    entry = {"directory": f"{folder}/build", "file": f"{folder}/a.cc", "command": command}
    Path("build/compile_commands.json").write_text(json.dumps([entry]))


@pytest.fixture
def tidy(root, compiler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    enter_checkout(tmp_path / "first", compiler)

    def run(file):
        command = [sys.executable, root / "tools/tidy.py", "--program", "./checker", file]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout

    assert "1 clean" in run("a.cc")[1]
    return run


def test_a_pass_is_remembered_in_another_checkout(tidy, compiler, tmp_path):
    enter_checkout(tmp_path / "second", compiler)
    shutil.rmtree(tmp_path / "first")
    assert "1 unchanged" in tidy("a.cc")[1]


def test_a_changed_header_is_checked_again_until_it_passes(tidy):
    Path("a.h").write_text("int bad;\n")
    for file in ["a.cc", "a.h"]:
        status, output = tidy(file)
        assert status == 1
        assert "int bad;" in output


def test_changed_checks_are_run_again(tidy):
    Path(".clang-tidy").write_text("Checks: '*'\n")
    assert "1 clean" in tidy("a.cc")[1]


def test_a_source_is_checked_through_the_unity_source_that_holds_it(tidy):
    unity = Path("build/Unity/unity_0.cxx").resolve()
    unity.parent.mkdir()
    unity.write_text(f'#include "{Path("a.cc").resolve()}"\n')
    commands = Path("build/compile_commands.json")
    commands.write_text(commands.read_text().replace(str(Path("a.cc").resolve()), str(unity)))
    Path("a.h").write_text("int bad;\n")
    assert tidy("a.cc")[0] == 1
