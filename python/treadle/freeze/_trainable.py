"""Writes a compiled Keras model as a SavedModel that `treadle.Model` can train."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import Error, Session, TensorInfo, _folder
from .._description import Port
from . import _check, _graph, _keras
from ._request import Arrays, Request, Summary, Tolerance, blaming
from ._signatures import Signatures


def freeze(model: Any, folder: Path, request: Request, tolerance: Tolerance) -> Summary:
    request = dataclasses.replace(request, train_step=True)
    if isinstance(model, Path):
        model = _keras.load(model, request)
    if not isinstance(model, keras.Model):
        raise Error(f"the model must be a path or a Keras 3 model, not {type(model).__name__}")
    if getattr(model, "optimizer", None) is None:
        raise Error("the model has no optimizer; call model.compile() before you save it")

    signatures = Signatures(model, request)
    ends = signatures.description
    known = [*(port.name for port in ends.inputs), *signatures.step.labels]
    known += [name.replace("labels", "sample_weight", 1) for name in signatures.step.labels]
    if unknown := (request.shapes.keys() | request.inputs.keys()) - set(known):
        raise Error(f"the model has no input '{min(unknown)}', only {', '.join(known)}")
    if tolerance == "auto":
        scoring = signatures.functions["serving_default"].graph.as_graph_def()
        tolerance = _graph.default_tolerance(scoring)
    with _folder.drafting(folder) as draft:
        export(signatures, draft)
        with blaming("Treadle cannot run the model"):
            session = Session(draft)
            for key in signatures.functions:
                session.prepare(signature=key)
        error = None if tolerance is None else check(session, signatures, request, tolerance)
    return Summary([*map(info, ends.inputs)], [*map(info, ends.outputs)], error)


def info(port: Port) -> TensorInfo:
    return TensorInfo(port.name, port.dtype, port.shape, False)


def export(signatures: Signatures, folder: Path) -> None:
    """Only variables and tables are tracked: Keras's layers would each be stored again."""
    root = tf.Module()
    used = {id(v): v for function in signatures.functions.values() for v in function.variables}
    root.state = list(used.values())
    parts = tf.train.TrackableView(signatures.model).descendants()
    root.tables = [p for p in parts if isinstance(p, tf.saved_model.experimental.TrackableResource)]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with blaming("TensorFlow cannot save the model"):
        tf.saved_model.save(root, str(folder), signatures.functions, options)
    # It is a hash of the variables too, which training changes.
    (folder / "fingerprint.pb").unlink(missing_ok=True)
    if not any(folder.glob("assets/*")):
        shutil.rmtree(folder / "assets", ignore_errors=True)


def draw(signatures: Signatures, given: Arrays) -> Arrays:
    ends, random = signatures.description, np.random.default_rng(0)
    rows = next((len(array) for array in given.values()), _check.BATCHES[0])
    feeds = {
        port.key: given[port.name].astype(_check.numpy_type(port.dtype))
        if port.name in given
        else _check.draw(info(port), rows, random)
        for port in ends.inputs
    }
    names = dict(zip((port.name for port in ends.outputs), signatures.step.labels, strict=False))
    for port in ends.labels:
        if (name := names[port.name]) in given:
            feeds[port.key] = given[name].astype(port.dtype)
        elif port.shape is not None and None not in port.shape[1:]:
            feeds[port.key] = np.zeros([size or rows for size in port.shape], np.dtype(port.dtype))
    return feeds


def check(
    session: Session, signatures: Signatures, request: Request, tolerance: float
) -> float | None:
    """Compares the predictions, and takes one step. None if TensorFlow cannot run the model."""
    ends, feeds = signatures.description, draw(signatures, request.inputs)
    inputs = {port.key: feeds[port.key] for port in ends.inputs}
    keys = [port.key for port in ends.outputs]
    remedy = "Give inputs that suit it with --inputs, or skip this check with --no-check."
    with blaming("Treadle cannot run the model", remedy):
        got = dict(zip(keys, session.run(keys, inputs), strict=True))
        if all(port.key in feeds for port in ends.labels):
            session.run(None, feeds, signature="train")
    try:
        with keras.StatelessScope():
            want = signatures.predict(tf.nest.map_structure(tf.constant, inputs))
    except tf.errors.OpError:
        return None
    return _check.compare(got, {key: np.asarray(want[key]) for key in keys}, tolerance)
