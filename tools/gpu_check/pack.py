"""Makes the folder that checks Treadle on another machine. See docs/gpu.md and scaling.md."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
MOST_BYTES = 50_000_000
GPU_BINARIES = ["bin/gpu_direct", "bin/gpu_runs", "lib/gpu_tests", "lib/treadle_cuda.so"]

# The other machine has its own C library and NVIDIA's.
NOT_PACKED = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv)\.so|libcu(da|blas|dnn)|libnv)")


def libraries_of(binary: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/.*) \(", subprocess.check_output(["ldd", binary], text=True))
    return {name: Path(path) for name, path in found if not NOT_PACKED.match(Path(name).name)}


def heed_library_path(binary: Path) -> None:
    """An RPATH, as conda-forge's linker writes, would come before the folder's own libraries."""
    if b"(RPATH)" in subprocess.check_output(["readelf", "--dynamic", binary]):
        patchelf = Path(sys.executable).with_name("patchelf")  # any edit makes it a RUNPATH
        subprocess.run([patchelf, "--add-rpath", "$ORIGIN/../lib", binary], check=True)


def pack(build: Path, shared: Path, folder: Path) -> None:
    binaries = ["bin/treadle", *(GPU_BINARIES if (build / GPU_BINARIES[-1]).exists() else [])]
    files = {name: build / name for name in binaries}
    for name in binaries:
        files |= {f"lib/{library}": path for library, path in libraries_of(build / name).items()}
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "--strip-unneeded", path, "-o", folder / name], check=True)
        heed_library_path(folder / name)
    for path in [*HERE.glob("*.py"), HERE / "rows.txt", HERE / "race.txt"]:
        if path.name != Path(__file__).name:
            shutil.copy(path, folder)
    if (shared / "cases").is_dir():
        shutil.make_archive(str(folder / "cases"), "gztar", shared / "cases")
        shutil.copy(shared / "tools/cases.py", folder)
    else:
        print(f"There is no {shared}/cases, so the check will have no cases and no race.")
    if (shared / "zoo").is_dir():
        shutil.make_archive(str(folder / "zoo"), "xztar", shared / "zoo")
        shutil.copy(shared / "tools/zoo.py", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("folder", type=Path, help="must not exist")
    args = parser.parse_args()
    if args.folder.exists():
        sys.exit(f"{args.folder} exists already.")
    pack(args.build, args.shared, args.folder)
    size = sum(path.stat().st_size for path in args.folder.rglob("*") if path.is_file())
    if size >= MOST_BYTES:
        sys.exit(
            f"{args.folder} has {size / 1e6:.0f} MB, and must stay under {MOST_BYTES / 1e6:.0f}."
        )
    print(f"Copy {args.folder} ({size / 1e6:.0f} MB) to the machine, and run check.py or cpu.py.")


if __name__ == "__main__":
    main()
