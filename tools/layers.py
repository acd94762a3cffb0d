"""Refuses an include that goes against the order of the source's folders."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

# A folder may include those before it. One that is not listed counts as its nearest listed parent.
ORDER = (
    "graph/include",
    "graph/base",
    "graph/ir",
    "graph/passes",
    "graph/reader",
    "graph/checkpoint",
    "graph/model",
    "kernels/work",
    "kernels/ops/lowering",
    "kernels/ops",
    "kernels/simd",
    "kernels/cpu/base",
    "kernels/cpu/elementwise",
    "kernels/cpu/move",
    "kernels/cpu/reduce",
    "kernels/cpu/conv/direct",
    "kernels/cpu/conv/sliding",
    "kernels/cpu/conv/sparse",
    "kernels/cpu/conv/guard",
    "kernels/cpu/conv/winograd",
    "kernels/cpu/conv/fourier",
    "kernels/cpu/conv",
    "kernels/cpu/matmul",
    "kernels/cpu/image",
    "kernels/cpu/detection",
    "kernels/cpu/signal",
    "kernels/cpu/sets",
    "kernels/cpu/text",
    "kernels/cpu/list",
    "kernels/cpu/random",
    "kernels/cpu/check",
    "kernels/cpu",
    "runtime/include",
    "runtime/system",
    "runtime/schedule",
    "runtime/memory",
    "runtime/device",
    "runtime/plan",
    "runtime/compile",
    "runtime/execute",
    "runtime/api",
)

# What a folder may not include although it comes before it, unless it is among the exceptions.
BARRED = (
    ("kernels/simd", "kernels/ops", ()),
    ("kernels/cpu", "kernels/ops", ()),
    ("cuda", "kernels", ("kernels/work",)),
    ("cuda", "runtime", ("runtime/device/device.h",)),
    *(
        (user, layer, ("graph/base/recent_cache.h",))  # which needs nothing of the library
        for user in ("tools/cli", "python", "examples")
        for layer in ("graph", "kernels", "runtime")
    ),
)

LAYERS = ("graph", "kernels", "runtime")
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def rank(path: PurePosixPath) -> int | None:
    listed = [str(folder) for folder in path.parents if str(folder) in ORDER]
    return ORDER.index(listed[0]) if listed else None


def faults(source: PurePosixPath, text: str) -> Iterator[str]:
    own = rank(source)
    if own is None and source.parts[0] in LAYERS:
        yield f"{source}: it is in no folder that tools/layers.py lists"
    for header in map(PurePosixPath, INCLUDE.findall(text)):
        other = rank(header)
        if own is not None and other is not None and other > own:
            yield f"{source}: it includes {header}, but {ORDER[other]} comes after {ORDER[own]}"
        for folder, barred, exceptions in BARRED:
            crosses = source.is_relative_to(folder) and header.is_relative_to(barred)
            if crosses and not any(map(header.is_relative_to, exceptions)):
                yield f"{source}: it includes {header}, but {folder} may not see {barred}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=PurePosixPath, help="relative to the root")
    found: list[str] = []
    for source in parser.parse_args().sources:
        with open(source, encoding="utf-8") as file:
            found += faults(source, file.read())
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
