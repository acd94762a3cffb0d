from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypedDict, overload, type_check_only

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Names: TypeAlias = list[str] | tuple[str, ...]
TensorFields: TypeAlias = tuple[str, str | None, list[int] | None, bool]

__version__: str

class Error(RuntimeError): ...
class Stopped(Error): ...

@type_check_only
class Frame(Protocol):
    """A frame of pandas or Polars, an Arrow table, or a structured array."""

    def __array__(self) -> Any: ...

@type_check_only
class ThreadLimit(TypedDict):
    source: str
    threads: int | None
    skipped: bool
    detail: str

@type_check_only
class ThreadInfo(TypedDict):
    id: int
    name: str
    treadle: bool

@type_check_only
class ThreadReport(TypedDict):
    budget: int
    decided_by: str
    limits: list[ThreadLimit]
    helpers_started: int
    refused_starts: int
    refusal: str
    threads: list[ThreadInfo]

def set_num_threads(threads: int) -> None: ...
def get_num_threads() -> int: ...
def get_explicit_num_threads() -> int: ...
def thread_report() -> ThreadReport: ...

class Graph:
    @staticmethod
    def load(path: str, /) -> Graph: ...
    @staticmethod
    def parse(content: bytes, /) -> Graph: ...
    def ends(
        self, fetches: str | Names | None, targets: str | Names
    ) -> tuple[list[TensorFields], list[TensorFields]]: ...
    def with_signature(self, key: str, /) -> Graph: ...
    @property
    def signatures(self) -> list[str]: ...
    @property
    def signature_inputs(self) -> list[TensorFields] | None: ...
    @property
    def may_have_more_files(self) -> bool: ...
    def files(self) -> tuple[Path, bool, list[Path]]: ...

class KeptFile:
    def __init__(self) -> None: ...
    def load(self, path: str, /) -> Graph | None: ...
    def remember(self, descriptor: int, /) -> None: ...
    def read(self) -> bytes | None: ...

class Trace:
    def __init__(self) -> None: ...
    def to_json(self) -> str: ...

class Session:
    @overload
    def __init__(self, original: Session, /) -> None: ...
    @overload
    def __init__(
        self,
        graph: Graph,
        device: str,
        inter_op: int,
        intra_op: int,
        memory_limit: int,
        allow_tf32: bool,
        precision: str,
        /,
    ) -> None: ...
    @property
    def device(self) -> str: ...
    @property
    def precision(self) -> str: ...
    @overload
    def run(
        self,
        fetches: str,
        feeds: Mapping[str, object] | Frame | None = None,
        *,
        targets: str | Names | None = None,
        signature: str | None = None,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> Array: ...
    @overload
    def run(
        self,
        fetches: Names | None = None,
        feeds: Mapping[str, object] | Frame | None = None,
        *,
        targets: str | Names | None = None,
        signature: str | None = None,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> list[Array]: ...
    @overload
    def run(
        self,
        fetches: str | Names | None = None,
        feeds: Mapping[str, object] | Frame | None = None,
        *,
        targets: str | Names | None = None,
        signature: str | None = None,
        timeout: float | None = None,
        trace: Trace | None = None,
        results_on_gpu: bool,
    ) -> Any: ...
    def save(self, prefix: str | PathLike[str]) -> None: ...
    def restore(self, checkpoint: str | PathLike[str]) -> None: ...
    def _variable_names(self) -> list[str]: ...
    def _has_value(self, name: str, /) -> bool: ...
    def _has_values_to_save(self) -> bool: ...
    def _variable(self, name: str, /) -> Array: ...
    def _set_variables(self, values: dict[str, Any], /) -> None: ...

class GpuArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

class Call:
    def __init__(
        self,
        session: Session,
        fetches: str | Names | None,
        feeds: str | Names,
        targets: str | Names,
        signature: str | None,
    ) -> None: ...
    def bind(self, *inputs: object) -> Callable[[], Any]: ...
    def __call__(
        self,
        *inputs: object,
        timeout: float | None = None,
        trace: Trace | None = None,
        results_on_gpu: bool = False,
    ) -> Any: ...
