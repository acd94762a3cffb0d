"""The forms of a job's graph that the engines read, made once and kept."""

import hashlib
import pickle
import sys
from contextlib import ExitStack
from pathlib import Path

from .expected import Expected
from .remote import Remote, RemoteError
from .rows import Job, RowError

# Each form's file, the form that it is made from, and the module and function that make it.
FORMS = {
    "graphdef": ("model.pb", "original", "graphdef", "write_specialized"),
    "reference": ("results.pickle", "graphdef", "graphdef", "write_reference"),
    "plain": ("plain.pb", "graphdef", "plain", "write_plain"),
    "unrolled": ("unrolled.pb", "plain", "recurrence", "write_unrolled"),
    "onnx": ("model.onnx", "plain", "onnx", "write_onnx"),
    "fused onnx": ("fused.onnx", "plain", "onnx", "write_fused"),
    "tflite": ("model.tflite", "plain", "litert", "write_litert"),
    "fused tflite": ("fused.tflite", "plain", "litert", "write_fused"),
    "unrolled tflite": ("unrolled.tflite", "unrolled", "litert", "write_litert"),
    "IR of graphdef": ("graphdef.xml", "plain", "openvino", "write_openvino"),
    "IR of onnx": ("onnx.xml", "onnx", "openvino", "write_openvino"),
    "fused IR": ("fused.xml", "fused onnx", "openvino", "write_openvino"),
    "unrolled IR": ("unrolled.xml", "unrolled", "openvino", "write_openvino"),
}


class Conversions:
    """Holds a process from its first conversion to its end, since importing TensorFlow takes longer
    than most conversions."""

    def __init__(self, job: Job, cache: Path, log: Path) -> None:
        self.job, self.log = job, log
        self.processes = ExitStack()
        self.remote: Remote | None = None
        key = hashlib.sha256(job.graph.read_bytes())
        for converter in sorted(Path(__file__).with_name("converters").glob("*.py")):
            key.update(converter.read_bytes())
        key.update(repr(job.fetches).encode())
        for feeds in job.calls:
            for name, array in feeds.items():
                key.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
        self.folder = cache / key.hexdigest()[:20]

    def close(self) -> None:
        self.processes.close()
        self.remote = None

    def path(self, form: str) -> Path | None:
        """None if the graph has no such form, as a fused one where nothing recurs. Raises
        RemoteError, now and in later races, if the form cannot be made."""
        if form == "original":
            return self.job.graph
        name, source, module, function = FORMS[form]
        target, verdict = self.folder / name, self.folder / f"{name}.verdict"
        if not verdict.exists():
            if not (source_path := self.path(source)):
                return None
            self.folder.mkdir(parents=True, exist_ok=True)
            print(f"  making {name}", file=sys.stderr)
            self.remote = self.remote or self.processes.enter_context(
                Remote({"TF_ENABLE_ONEDNN_OPTS": "0"}, self.log)
            )
            try:
                self.remote.make(f"converters.{module}", function, self.job, source_path, target)
                verdict.write_text("")
            except RemoteError as error:
                self.close()  # it may have crashed, or still be at work
                verdict.write_text(f"making {name}: {error}")
        if refusal := verdict.read_text():
            raise RemoteError(refusal)
        return target if target.exists() else None

    def reference(self) -> list[list[Expected]]:
        try:
            path = self.path("reference")
        except RemoteError as error:
            raise RowError(f"TensorFlow gives no result to check against: {error}") from None
        assert path
        expected: list[list[Expected]] = pickle.loads(path.read_bytes())
        return expected
