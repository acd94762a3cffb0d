"""OpenVINO's own format, which it loads with least, from a GraphDef or an ONNX model."""

from pathlib import Path

import openvino

from ..rows import Job


def write_openvino(_: Job, source: Path, target: Path) -> None:
    openvino.save_model(openvino.Core().read_model(source), target, compress_to_fp16=False)
