"""Sessions and prepared calls. Their runs are inherited, so that no Python code is in the way."""

from __future__ import annotations

import copy
import operator
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, overload

from . import _native, _source
from ._variables import Variables

if TYPE_CHECKING:
    from ._native import Array, Names, TensorFields

    _Ends = tuple[list[TensorFields], list[TensorFields]]

_Results = TypeVar("_Results")
_Session = TypeVar("_Session", bound="Session")


class TensorInfo(NamedTuple):
    """A tensor, as far as the graph declares it. None stands for what it leaves open."""

    name: str
    dtype: str | None
    """NumPy's name for the type."""
    shape: tuple[int | None, ...] | None
    has_default: bool
    """Whether it is an input that need not be fed."""


class Session(_native.Session):
    """Runs a model: the path of a SavedModel, a checkpoint or a GraphDef, or a GraphDef's bytes.

    `signature` is the one whose keys are names, by default "serving_default" or the only one.
    `device` is "cpu", "cuda", "cuda:K" or "auto". Within the thread budget, `inter_op` caps how
    many nodes work at once, and `intra_op` how many threads one node uses. `memory_limit` bounds
    the bytes that the session holds, for all its callers together. `allow_tf32` lets a GPU round
    the operands of float32 products to 10 bits. `precision="bfloat16"` lets a CPU that has the
    instructions round them to 8.

    Any number of threads may run a session at once. Its copies share its variables. Its pickle
    holds the graph, the variables' values, these options, and a subclass's attributes.
    """

    # In slots, so that __dict__ holds only what a subclass adds, and may pickle in its own way.
    __slots__ = ("__dict__", "__weakref__", "_found_ends", "_graph", "_options", "_read_source")

    def __init__(
        self,
        graph: _source.Source,
        *,
        signature: str | None = None,
        device: str = "cpu",
        inter_op: int | None = None,
        intra_op: int | None = None,
        memory_limit: int | None = None,
        allow_tf32: bool = False,
        precision: str = "float32",
    ) -> None:
        self._options: dict[str, Any] = {
            "device": device,
            "inter_op": _count("inter_op", inter_op, bits=31),
            "intra_op": _count("intra_op", intra_op, bits=31),
            "memory_limit": _count("memory_limit", memory_limit, bits=63),
            "allow_tf32": bool(allow_tf32),
            "precision": precision,
        }
        self._found_ends: _Ends | None = None
        self._graph, self._read_source = _source.load(graph)
        if signature is not None:
            self._graph = self._graph.with_signature(signature)
        super().__init__(self._graph, *self._options.values())
        self._options["signature"] = signature

    @property
    def signatures(self) -> list[str]:
        """The keys of the model's signatures."""
        return self._graph.signatures

    @property
    def variables(self) -> Variables:
        """A mapping from names to values. Reading copies, and assigning sets."""
        return Variables(self)

    @property
    def inputs(self) -> list[TensorInfo]:
        """Those of the signature, or else the placeholders that the graph's outputs need."""
        declared = self._graph.signature_inputs
        return [
            _tensor_info(*fields) for fields in (self._ends[0] if declared is None else declared)
        ]

    @property
    def outputs(self) -> list[TensorInfo]:
        """Those of the signature, or else the tensors that no node uses."""
        return [_tensor_info(*fields) for fields in self._ends[1]]

    @overload
    def prepare(
        self,
        fetches: str,
        feeds: str | Names | None = None,
        *,
        targets: str | Names = (),
        signature: str | None = None,
    ) -> PreparedCall[Array]: ...
    @overload
    def prepare(
        self,
        fetches: Names | None = None,
        feeds: str | Names | None = None,
        *,
        targets: str | Names = (),
        signature: str | None = None,
    ) -> PreparedCall[list[Array]]: ...
    def prepare(
        self,
        fetches: str | Names | None = None,
        feeds: str | Names | None = None,
        *,
        targets: str | Names = (),
        signature: str | None = None,
    ) -> PreparedCall[Any]:
        """A function from the arrays of `feeds` to those of `fetches`, for a hot loop.

        The slow work that needs no inputs is done at once. The other arguments are as in `run`.
        Without `feeds`, the call takes the inputs that must be fed: in the order of a signature's
        keys, or else in the graph's.
        """
        names = None if fetches is None else _freeze(fetches)
        targets = _freeze(targets)
        if feeds is None:
            graph = self._graph if signature is None else self._graph.with_signature(signature)
            inputs = (_tensor_info(*fields) for fields in graph.ends(names, targets)[0])
            feeds = [tensor.name for tensor in inputs if not tensor.has_default]
        return PreparedCall(self, names, _freeze(feeds), targets, signature)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (type(self), self._read_source(), self._options, self._checkpoint())
        return _unpickle, arguments, self.__getstate__()

    def _checkpoint(self) -> dict[str, bytes]:
        """Its files, by the ends of their names."""
        if not self._has_values_to_save():
            return {}
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "ckpt"))
            return {file.suffix: file.read_bytes() for file in Path(folder).iterdir()}

    def __getstate__(self) -> Any:
        """What a subclass has added, in the form that Python gives the state of any object."""
        slots = {
            name: getattr(self, name)
            for kind in type(self).__mro__
            for name, member in vars(kind).items()
            if kind is not Session and isinstance(member, MemberDescriptorType)
            if hasattr(self, name)
        }
        return (dict(vars(self)), slots) if slots else dict(vars(self)) or None

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes or {})
        for name, value in slots.items():
            setattr(self, name, value)

    # scikit-learn copies an estimator's parameters for every fit, so a copy loads nothing.
    def __copy__(self: _Session) -> _Session:
        return _copy(self, None)

    def __deepcopy__(self: _Session, memo: dict[int, Any]) -> _Session:
        return _copy(self, memo)

    @property
    def _ends(self) -> _Ends:
        self._found_ends = self._found_ends or self._graph.ends(None, ())
        return self._found_ends


class PreparedCall(_native.Call, Generic[_Results]):
    """Fixed feeds and fetches of a session, made by `Session.prepare`.

    It takes one array per feed, in their order, and the keywords of `Session.run`. Any number of
    threads may call it at once, and it pickles with its session.
    """

    def __init__(
        self,
        session: Session,
        fetches: str | Names | None,
        feeds: str | Names,
        targets: str | Names = (),
        signature: str | None = None,
    ) -> None:
        self._arguments = (session, fetches, feeds, targets, signature)
        super().__init__(*self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        added = {name: value for name, value in vars(self).items() if name != "_arguments"}
        return _unpickle_call, (type(self), *self._arguments), added or None

    if TYPE_CHECKING:

        def __call__(
            self,
            *inputs: object,
            timeout: float | None = None,
            trace: _native.Trace | None = None,
            results_on_gpu: bool = False,
        ) -> _Results: ...

        def bind(self, *inputs: object) -> Callable[[], _Results]:
            """A function that runs on what `inputs` then hold, and overwrites its last results."""


# Stored pickles name this function and the next.
def _unpickle(
    kind: type[_Session],
    graph: _source.Content,
    options: dict[str, Any],
    checkpoint: dict[str, bytes] | None = None,
) -> _Session:
    """Leaves out a subclass's own __init__, whose arguments are not known."""
    session = _native.Session.__new__(kind)
    if isinstance(graph, bytes) and not checkpoint:
        Session.__init__(session, graph, **options)
        return session
    # Loaded as the model's own, the values are packed once like constants.
    with tempfile.TemporaryDirectory() as folder:
        source, prefix = _source.unpack(graph, Path(folder))
        prefix.parent.mkdir(exist_ok=True)
        for ending, content in (checkpoint or {}).items():
            Path(f"{prefix}{ending}").write_bytes(content)
        Session.__init__(session, source, **options)
        if checkpoint:
            session.restore(prefix)  # setting the model up may have written some
    return session


def _unpickle_call(kind: type[PreparedCall[Any]], *arguments: Any) -> PreparedCall[Any]:
    call = _native.Call.__new__(kind)
    PreparedCall.__init__(call, *arguments)
    return call


def _copy(session: _Session, memo: dict[int, Any] | None) -> _Session:
    """Another handle of the same native session. With a `memo`, its attributes are copied too."""
    state = session.__getstate__()
    if state is None and type(session) is Session:
        return session
    twin = _native.Session.__new__(type(session))
    _native.Session.__init__(twin, session)
    twin._graph, twin._read_source = session._graph, session._read_source
    twin._options, twin._found_ends = session._options, session._found_ends
    if memo is not None:
        memo[id(session)] = twin  # an attribute may lead back to it, as a prepared call does
        state = copy.deepcopy(state, memo)
    if state is not None:
        twin.__setstate__(state)
    return twin


def _count(name: str, value: int | None, bits: int) -> int:
    try:
        count = 0 if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < 0:
        raise _native.Error(f"{name} must not be negative, but is {count}")
    return min(count, (1 << bits) - 1)


def _freeze(names: Iterable[str]) -> str | tuple[str, ...]:
    return names if isinstance(names, str) else tuple(names)


def _tensor_info(
    name: str, dtype: str | None, sizes: list[int] | None, default: bool
) -> TensorInfo:
    shape = None if sizes is None else tuple(size if size >= 0 else None for size in sizes)
    return TensorInfo(name, dtype, shape, default)
