"""Turns a TensorFlow or Keras model into a frozen graph. Only this part needs TensorFlow.

python -m treadle.freeze model.keras model.pb
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import Error, Session, _folder
from .._missing import to_array
from .._session import _tensor_info
from . import _check, _output, _sources
from ._request import Frozen, Request, Summary, Tolerance, blaming

__all__ = ["Summary", "freeze"]


def freeze(
    model: Any,
    path: str | os.PathLike[str],
    *,
    fetches: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    inputs: Mapping[str, Any] | None = None,
    signature: str | None = None,
    train_step: bool = False,
    trainable: bool = False,
    loss: Any = None,
    tolerance: Tolerance = "auto",
) -> Summary:
    """Writes `model` to `path` as a frozen graph, once Treadle's results match TensorFlow's.

    `model` is a Keras model, or the path of a SavedModel, a Keras file or a TensorFlow 1
    checkpoint. The other arguments are the options of `python -m treadle.freeze`; a `tolerance` of
    None skips the check, and a `loss` compiles the model anew. After treadle.Error, `path` is as it
    was. With `trainable`, `path` is the folder of a SavedModel for treadle.Model.
    """
    inputs, arrays = inputs or {}, {}
    for name in inputs:
        with blaming(f"cannot read the input '{name}'"):
            arrays[name] = to_array(inputs[name])
    names = [fetches] if isinstance(fetches, str) else list(fetches)
    request = Request(names, dict(shapes or {}), arrays, signature, train_step, loss)
    if loss is not None and not train_step:
        raise Error("a loss is only for a training step; add --train-step")
    target, model_files = Path(path), _sources.model_files(model)
    if trainable:
        _refuse_for_training(model, request)
        _folder.refuse_unwritable(target)
    else:
        _output.refuse_unwritable(target, model_files + _sources.input_files(inputs))
    if importlib.util.find_spec("tensorflow") is None:
        raise Error("freezing needs TensorFlow: pip install tensorflow-cpu (on Arm, tensorflow)")
    if trainable:
        from . import _trainable

        source = Path(model) if isinstance(model, str | os.PathLike) else model
        return _trainable.freeze(source, target, request, tolerance)

    frozen = _load(model, request)
    if unknown := (request.shapes.keys() | arrays.keys()) - set(frozen.feeds):
        raise Error(f"the model has no input '{min(unknown)}', only {', '.join(frozen.feeds)}")
    with blaming("Treadle cannot run the frozen graph"):
        session = Session(frozen.graph)
        session.prepare([*frozen.fetches])
        ends = session._graph.ends([*frozen.fetches], ())
    feeds, outputs = ([_tensor_info(*fields) for fields in end] for end in ends)
    # TensorFlow knows an output's shape even while the batch is open.
    outputs = [each._replace(shape=frozen.fetches[each.name]) for each in outputs]
    tolerance = frozen.tolerance if tolerance == "auto" else tolerance
    error = None if tolerance is None else _check.check(session, frozen, feeds, arrays, tolerance)
    _output.write_whole(target, frozen.graph, model_files)
    return Summary(feeds, outputs, error)


def _refuse_for_training(model: Any, request: Request) -> None:
    if request.train_step or request.fetches or request.signature is not None:
        raise Error(
            "--trainable writes the whole model: drop --train-step, --fetch and --signature"
        )
    if isinstance(model, str | os.PathLike) and not _sources.is_keras_file(Path(model)):
        found = "is none" if os.path.exists(model) else "does not exist"
        raise Error(f"--trainable needs a Keras model (.keras or .h5), and {model} {found}")


def _load(model: Any, request: Request) -> Frozen:
    """Tells the formats apart. Importing the module of one imports TensorFlow."""
    if isinstance(model, str | os.PathLike):
        model = Path(model)
        if folder := _sources.saved_model_folder(model):
            from . import _saved_model

            return _saved_model.freeze(folder, request)
        if not _sources.is_keras_file(model):
            from . import _checkpoint

            return _checkpoint.freeze(model, request)
    from . import _keras

    return _keras.freeze(model, request)
