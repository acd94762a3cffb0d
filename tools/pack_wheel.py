"""Packs the Python package of a finished build as a wheel that brings the libraries it needs."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from auditwheel.wheeltools import InWheel

ROOT = Path(__file__).resolve().parents[1]
NVIDIA_LIBRARIES = ["libcu*", "libnv*"]  # gigabytes, which the plug-in finds at run time
RUNTIME = "libstdc++.so.6"
PROTOBUF = re.compile(r"protobuf|absl|utf8_range", re.IGNORECASE)  # with what it is built on


def run(*words: str | Path) -> str:
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout)
    return done.stdout


def run_module(*words: str | Path) -> None:
    run(sys.executable, "-m", *words)


def pack(build: Path, scratch: Path) -> Path:
    """A wheel for this machine only."""
    run("cmake", "--install", build, "--component=python", "--prefix", scratch, "--strip")
    settings = ["cmake=false", "platlib=true", f"packages={scratch / 'treadle'}"]
    options = ["--no-deps", "--no-build-isolation", f"--wheel-dir={scratch}"]
    options += [f"--config-settings=wheel.{setting}" for setting in settings]
    run_module("pip", "wheel", *options, ROOT)
    return next(scratch.glob("*.whl"))


def linked_libraries(build: Path) -> dict[str, Path]:
    listing = run("ldd", build / "lib/libtreadle.so")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.+) \(", listing)}


def is_own_runtime(path: Path) -> bool:
    """Whether it came with the compiler, as from conda-forge, and not with the system."""
    return not re.match(r"(/usr)?/lib", str(path))


def add_libraries(wheel: Path, linked: dict[str, Path], scratch: Path) -> Path:
    options = [f"--exclude={pattern}" for pattern in NVIDIA_LIBRARIES]
    if is_own_runtime(linked[RUNTIME]):
        # A manylinux tag would ask for a glibc as new as that runtime, and pip would refuse it.
        options.append("--no-update-tags")
    # conda-forge's tools mark programs as x86-64-v2, which Treadle needs anyway.
    options.append("--disable-isa-ext-check")
    run_module("auditwheel", "repair", *options, f"--wheel-dir={scratch / 'repaired'}", wheel)
    return next(scratch.glob("repaired/*.whl"))


def add_tbb_allocator(folder: Path, linked: dict[str, Path]) -> None:
    """TBB looks for it beside itself. The guards of tbb_memory.h rely on how it reuses blocks."""
    shutil.copy(linked["libtbb.so.12"].with_name("libtbbmalloc.so.2"), folder / "treadle.libs")


def add_runtime_for_programs(folder: Path, runtime: Path) -> None:
    """The package must use its Python's: two in one process would share some of their state."""
    copy = folder / "treadle/libexec/runtime" / RUNTIME
    copy.parent.mkdir()
    run("strip", "-o", copy, runtime)
    for program in (folder / "treadle/bin/treadle", folder / "treadle/libexec/treadle/repro"):
        place = f"$ORIGIN/{os.path.relpath(copy.parent, program.parent)}"
        run("patchelf", "--force-rpath", "--add-rpath", place, program)


def isolate_protobuf(folder: Path, scratch: Path) -> None:
    """Renames its symbols. Otherwise another version of it in a host's global scope, which has the
    same names and other layouts, would be bound in their place."""
    brought = [path for path in folder.glob("treadle.libs/*") if PROTOBUF.search(path.name)]
    symbols = set(run("nm", "--dynamic", "--defined-only", "--just-symbols", *brought).split())
    renames = scratch / "renames"
    names = sorted({symbol.partition("@")[0] for symbol in symbols if PROTOBUF.search(symbol)})
    renames.write_text("".join(f"{name} treadle{name}\n" for name in names))
    for library in [*brought, *folder.glob("treadle/lib*/libtreadle.so*")]:
        run("patchelf", "--rename-dynamic-symbols", renames, library)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a CMake build folder, made for this Python")
    parser.add_argument("output", type=Path, help="the folder to put the wheel in")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        linked = linked_libraries(args.build)
        wheel = add_libraries(pack(args.build, scratch), linked, scratch)
        with InWheel(wheel, args.output / wheel.name) as folder:
            isolate_protobuf(folder, scratch)
            add_tbb_allocator(folder, linked)
            if is_own_runtime(linked[RUNTIME]):
                add_runtime_for_programs(folder, linked[RUNTIME])
    print(args.output / wheel.name)


if __name__ == "__main__":
    main()
