"""What `freeze --trainable` tells `Model` about the signatures that it has written."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from ._native import Error
from ._session import Session, TensorInfo

FORMAT = 1
DESCRIBE = "describe"


class Port(NamedTuple):
    """An input or an output of a signature."""

    name: str
    """As the user knows it."""
    key: str
    """In the signature, where TensorFlow allows fewer names."""
    dtype: str | None
    shape: tuple[int | None, ...] | None


@dataclass
class Description:
    inputs: list[Port]
    outputs: list[Port]
    returns: str
    """How the outputs are returned: as an "array", a "list" or a "dict"."""
    labels: list[Port] = field(default_factory=list)
    sample_weights: list[Port] = field(default_factory=list)
    metrics: dict[str, list[str]] = field(default_factory=dict)
    """The results of each signature that has metrics."""
    groups: dict[str, list[Port]] = field(default_factory=dict)
    """The variables that the signatures get_GROUP and set_GROUP read and write."""
    from_logits: bool = False
    why_unweighted: str = ""
    """If the model cannot take sample weights."""

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})


def describe(session: Session) -> Description:
    """A model that was not frozen for training has only inputs and outputs."""
    if not {DESCRIBE, "train"}.issubset(session.signatures):
        inputs = [_port_of(tensor) for tensor in session.inputs if not tensor.has_default]
        outputs = [_port_of(tensor) for tensor in session.outputs]
        return Description(inputs, outputs, "array" if len(outputs) == 1 else "dict")
    fields = json.loads(session.run("description", signature=DESCRIBE).item())
    if fields.pop("format") > FORMAT:
        raise Error("the model was frozen by a newer Treadle; upgrade, or freeze it again")
    for name in "inputs", "outputs", "labels", "sample_weights":
        fields[name] = _ports(fields[name])
    fields["groups"] = {name: _ports(ports) for name, ports in fields["groups"].items()}
    return Description(**fields)


def _port_of(tensor: TensorInfo) -> Port:
    return Port(tensor.name, tensor.name, tensor.dtype, tensor.shape)


def _ports(listed: list[tuple[str, str, str, list[int | None] | None]]) -> list[Port]:
    return [
        Port(name, key, dtype, None if shape is None else tuple(shape))
        for name, key, dtype, shape in listed
    ]
