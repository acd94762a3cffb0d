"""Runs clang-tidy on sources, or for a header on the sources that include it.

A source that passed is skipped until it, a header that it includes, its flags, the checks or
clang-tidy change. Passes are kept in the user's cache folder, where a fresh clone finds them.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Outcome = Literal["passed", "cached", "failed", "unrelated"]

# Two fifths of the time would go to libraries' templates that nothing uses.
LAZY_TEMPLATES = (
    "--extra-arg=-fdelayed-template-parsing",
    "--extra-arg=-Wno-delayed-template-parsing-in-cxx20",
)

# Clang stops at these options of GCC's, which change nothing that clang-tidy looks at.
GCC_ONLY = ("-fschedule-insns", "-fsched-pressure", "-mstringop-strategy=libcall")

PRECOMPILED = re.compile(
    r"""(-Xclang )?-include(-pch)? (-Xclang )?("[^"]*cmake_pch[^"]*"|\S*cmake_pch\S*)"""
)


def is_unity(path: Path) -> bool:
    return path.parent.name == "Unity"


@dataclass(frozen=True)
class Source:
    path: Path
    folder: Path
    command: list[str]  # the compiler and its arguments, without the output

    def parts(self) -> set[Path]:
        """Itself, or for one of CMake's unity sources those that it joins."""
        if not is_unity(self.path):
            return {self.path}
        return {
            Path(name).resolve() for name in re.findall('#include "(.*)"', self.path.read_text())
        }

    def clang_flags(self) -> list[str]:
        *flags, _compile, _path = self.command[1:]
        return [flag for flag in flags if flag not in GCC_ONLY]

    def files(self) -> list[Path]:
        """Itself and every header that it includes. None of them, if one is missing."""
        rule = subprocess.run(
            [*self.command, "-M"], cwd=self.folder, capture_output=True, text=True, check=False
        ).stdout
        return [self.folder / name for name in shlex.split(rule.replace("\\\n", " "))[1:]]


def read_sources(build: Path) -> list[Source]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # A precompiled header is GCC's own, and would hide an include that a source lacks.
        line = PRECOMPILED.sub("", entry["command"])
        command = [word for word in shlex.split(line) if word != "-Werror"]
        output = command.index("-o")
        del command[output : output + 2]
        path = Path(entry["file"]).resolve()
        # Generated code is not ours to tidy, and clang-tidy does not know nvcc's options.
        if (is_unity(path) or not path.is_relative_to(build)) and path.suffix != ".cu":
            sources[path] = Source(path, Path(entry["directory"]), command)
    return list(sources.values())


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


class Tidy:
    def __init__(self, program: str, wanted: set[Path]) -> None:
        # It runs in each source's build folder, where a relative path would not find it.
        program = os.path.abspath(program) if os.sep in program else program
        self.command = [program, "--quiet", *LAZY_TEMPLATES]
        self.wanted = wanted
        # The lines after the first name the CPU.
        self.version = subprocess.check_output([program, "--version"], text=True).split("\n")[0]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.cache = home / "treadle" / "clang-tidy"
        self.cache.mkdir(parents=True, exist_ok=True)

    def key(self, source: Source, files: list[Path]) -> str:
        flags = shlex.join(source.command).replace(str(Path.cwd()), ".")
        settings = [folder / ".clang-tidy" for folder in source.path.parents]
        # A unity source only lists its parts, by paths that differ from clone to clone.
        paths = [*filter(Path.exists, settings), *files]
        contents = [digest(path) for path in paths if not is_unity(path)]
        return hashlib.sha256(b"".join([(self.version + flags).encode(), *contents])).hexdigest()

    def check(self, source: Source) -> Outcome:
        files = source.files()
        if source.path not in self.wanted and self.wanted.isdisjoint(map(Path.resolve, files)):
            return "unrelated"
        mark = self.cache / self.key(source, files)
        if mark.exists():
            return "cached"
        done = subprocess.run(
            [*self.command, str(source.path), "--", *source.clang_flags()],
            cwd=source.folder,
            capture_output=True,
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
            return "failed"
        if files:
            mark.touch()
        return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    wanted = {path.resolve() for path in args.files}
    sources = read_sources(args.build.resolve())
    built = {part for source in sources for part in source.parts()}
    unbuilt = {path for path in wanted if path.suffix == ".cc"} - built
    for path in sorted(unbuilt):
        print(f"{path}: not checked, because no target of {args.build} compiles it")
    if all(path.suffix == ".cc" for path in wanted):
        sources = [source for source in sources if source.parts() & wanted]

    with ThreadPoolExecutor(args.jobs) as pool:
        outcomes = Counter(pool.map(Tidy(args.program, wanted).check, sources))
    print(
        f"Sources: {outcomes['passed']} clean, {outcomes['cached']} unchanged since they were, "
        f"{outcomes['failed']} with findings"
    )
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
