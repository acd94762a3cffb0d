"""Writes rows as ONNX models without their large weights, small enough to carry to another machine.

    python -m tools.compare.skeletons FOLDER ROOT... < rows

Each model reads its weights from a file of the same name that ends in .weights. FOLDER/sizes.json
says how many floats that must hold.
"""

import json
import sys
from contextlib import closing
from pathlib import Path

import onnx  # type: ignore[import-not-found]

from .conversions import Conversions
from .remote import RemoteError
from .rows import row_of_line

CACHE = Path(__file__).resolve().parents[2] / ".deps/compare/conversions"
KEPT_BYTES = 16 << 10  # variances and the like, which no random number could stand for


def write_skeleton(source: Path, target: Path) -> int:
    model, offset = onnx.load(source), 0
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.raw_data) > KEPT_BYTES:
            size = len(tensor.raw_data)
            onnx.external_data_helper.set_external_data(
                tensor, f"{target.stem}.weights", offset, size
            )
            tensor.ClearField("raw_data")
            offset += size
    target.write_bytes(model.SerializeToString())
    return offset // 4


def main() -> None:
    folder, *roots = map(Path, sys.argv[1:])
    folder.mkdir()
    sizes = {}
    for line in sys.stdin.read().split():
        row = row_of_line(line, roots)
        with closing(
            Conversions(row.theirs, CACHE, CACHE.with_name("skeletons.log"))
        ) as conversions:
            try:
                source = conversions.path("fused onnx") or conversions.path("onnx")
            except RemoteError as error:
                print(f"{row.name} has no ONNX form: {error}")
                continue
        assert source
        name = row.name.replace(":", "_")
        sizes[name] = write_skeleton(source, folder / f"{name}.onnx")
    (folder / "sizes.json").write_text(json.dumps(sizes))


if __name__ == "__main__":
    main()
