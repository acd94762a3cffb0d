"""Who races, on which forms of a graph, and how each is held to an instruction set."""

from dataclasses import dataclass, field
from typing import Any

from .isa import OF_ONEDNN, OF_TREADLE, holding

OURS = "treadle"
BFLOAT16 = "treadle-bfloat16"


@dataclass
class Entrant:
    engine: str
    forms: tuple[str, ...]  # each that a graph has is raced, and the fastest correct one counts
    isa_variable: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # of the engine's session

    def environment(self, isa: str | None) -> dict[str, str]:
        return self.variables | holding(isa, self.isa_variable)


# The peers that are most often fastest come first, so that a slow one's trial can be cut short.
# TensorFlow's own kernels use no more than AVX, but call oneDNN for their products.
ENTRANTS = {
    OURS: Entrant("treadle", ("original",), OF_TREADLE),
    BFLOAT16: Entrant("treadle", ("original",), OF_TREADLE, options={"precision": "bfloat16"}),
    "litert": Entrant("litert", ("tflite", "fused tflite", "unrolled tflite")),
    "onnxruntime": Entrant("onnxruntime", ("onnx", "fused onnx")),
    "openvino": Entrant(
        "openvino", ("IR of graphdef", "IR of onnx", "fused IR", "unrolled IR"), OF_ONEDNN
    ),
    "tensorflow-onednn": Entrant(
        "tensorflow", ("graphdef",), OF_ONEDNN, {"TF_ENABLE_ONEDNN_OPTS": "1"}
    ),
    "tensorflow": Entrant("tensorflow", ("graphdef",), OF_ONEDNN, {"TF_ENABLE_ONEDNN_OPTS": "0"}),
}


def is_peer(name: str) -> bool:
    return name not in (OURS, BFLOAT16)
