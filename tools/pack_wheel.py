"""Packs the Python package of a finished build as a wheel that brings the libraries it needs.

The GPU plug-in needs NVIDIA's libraries, which no manylinux tag allows, so it gets a wheel of its
own.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from auditwheel.wheeltools import InWheel

from tools.symbol_versions import rename_versions

ROOT = Path(__file__).resolve().parents[1]
NVIDIA_LIBRARIES = ["libcu*", "libnv*"]  # gigabytes, which the plug-in finds at run time
RUNTIME, OWN_RUNTIME = "libstdc++.so.6", "libstdc++-treadle.so.6"
LINKER_SYMBOLS = {"_init", "_fini", "_edata", "_end", "__bss_start"}
OWN_VERSIONS = {b"GLIBCXX_": b"OWNCXXL_", b"CXXABI_": b"OWNABI_"}


def run(*words: str | Path) -> str:
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout)
    return done.stdout


def run_module(*words: str | Path) -> None:
    run(sys.executable, "-m", *words)


def python_tags(package: Path) -> str:
    (module,) = package.glob("_native.*.so")
    version = re.search(r"cpython-(\w+)", module.name)
    return f"cp{version[1]}-cp{version[1]}" if version else "cp312-abi3"


def pack(build: Path, scratch: Path) -> Path:
    """A wheel for this machine only."""
    package = scratch / "treadle"
    run("cmake", "--install", build, "--component=python", "--prefix", scratch, "--strip")
    tag = f"{python_tags(package)}-linux_{platform.machine()}"
    settings = ["cmake=false", "platlib=true", f"packages={package}", f"tags={tag}"]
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


def repair(wheel: Path, output: Path, *options: str) -> Path:
    options += tuple(f"--exclude={pattern}" for pattern in NVIDIA_LIBRARIES)
    # Some toolchains mark every program as needing x86-64-v2, which Treadle needs in any case.
    options += ("--disable-isa-ext-check",)
    run_module("auditwheel", "repair", *options, f"--wheel-dir={output}", wheel)
    return next(output.glob("*.whl"))


def binaries(folder: Path) -> list[Path]:
    files = filter(Path.is_file, folder.rglob("*"))
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def add_tbb_allocator(folder: Path, linked: dict[str, Path]) -> None:
    """TBB looks for it beside itself. The guards of tbb_memory.h rely on how it reuses blocks."""
    shutil.copy(linked["libtbb.so.12"].with_name("libtbbmalloc.so.2"), folder / "treadle.libs")


def add_runtime(folder: Path, runtime: Path) -> None:
    """An old system's is too old, and may be in the process too. So this one gets a name and symbol
    versions of its own, and the two share nothing."""
    copy = folder / "treadle.libs" / OWN_RUNTIME
    run("strip", "-o", copy, runtime)
    run("patchelf", "--set-soname", OWN_RUNTIME, copy)
    for path in binaries(folder):
        if RUNTIME in run("patchelf", "--print-needed", path).split():
            run("patchelf", "--replace-needed", RUNTIME, OWN_RUNTIME, path)
            place = f"$ORIGIN/{os.path.relpath(copy.parent, path.parent)}"
            run("patchelf", "--add-rpath", place, path)
        rename_versions(path, OWN_VERSIONS)


def defined_symbols(library: Path) -> set[str]:
    listing = run("nm", "--dynamic", "--defined-only", "--just-symbols", library)
    return {symbol.partition("@")[0] for symbol in listing.split()}


def isolate_libraries(folder: Path, runtime: Path, scratch: Path) -> None:
    """Renames the symbols of those that are in C++. Otherwise another version in a host's global
    scope, which has the same names and other layouts, would be bound in their place."""
    symbols: set[str] = set()
    for defined in map(defined_symbols, folder.glob("treadle.libs/*")):
        if any(symbol.startswith("_Z") for symbol in defined):
            symbols |= defined
    renames = scratch / "renames"
    names = sorted(symbols - defined_symbols(runtime) - LINKER_SYMBOLS)
    renames.write_text("".join(f"{name} treadle{name}\n" for name in names))
    for path in binaries(folder):
        run("patchelf", "--rename-dynamic-symbols", renames, path)


def split_off_plugin(wheel: Path, output: Path) -> None:
    name, version, _, _, platforms = wheel.stem.split("-")
    with InWheel(wheel, output / wheel.name) as folder:
        plugins = list(folder.glob("treadle/lib*/treadle_cuda.so"))
        for plugin in plugins:
            plugin.unlink()
    print(output / wheel.name)
    if not plugins:
        return

    own_wheel = output / f"{name}_cuda-{version}-py3-none-{platforms}.whl"
    with InWheel(wheel, own_wheel) as folder:
        for path in list(filter(Path.is_file, folder.rglob("*"))):
            if path.name not in ("treadle_cuda.so", "WHEEL"):
                path.unlink()
        for path in sorted(filter(Path.is_dir, folder.rglob("*")), reverse=True):
            if not any(path.iterdir()):
                path.rmdir()
        info = next(folder.glob("*.dist-info")).rename(folder / f"{name}_cuda-{version}.dist-info")
        tags = info / "WHEEL"
        tags.write_text(re.sub(r"Tag: \w+-\w+", "Tag: py3-none", tags.read_text()))
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}-cuda\nVersion: {version}\n"
            f"Summary: Treadle's plug-in for NVIDIA GPUs\nRequires-Dist: {name}=={version}\n"
        )
    print(own_wheel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a CMake build folder")
    parser.add_argument("output", type=Path, help="the folder to put the wheels in")
    parser.add_argument("--glibc", help="fail unless it needs no later one, such as 2.28")
    args = parser.parse_args()
    output = args.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    linked = linked_libraries(args.build)
    tag = f"manylinux_{args.glibc}_{platform.machine()}".replace(".", "_") if args.glibc else "auto"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wheel = repair(pack(args.build, scratch), scratch / "grafted", "--no-update-tags")
        with InWheel(wheel, scratch / wheel.name) as folder:
            isolate_libraries(folder, linked[RUNTIME], scratch)
            add_tbb_allocator(folder, linked)
            if is_own_runtime(linked[RUNTIME]):
                add_runtime(folder, linked[RUNTIME])
        wheel = repair(scratch / wheel.name, scratch / "tagged", f"--plat={tag}", "--only-plat")
        split_off_plugin(wheel, output)


if __name__ == "__main__":
    main()
