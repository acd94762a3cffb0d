"""Finds the files that freezing reads, without TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._request import blaming

SAVED_MODEL_GRAPHS = "saved_model.pb", "saved_model.pbtxt"
SAVED_MODEL_PARTS = "fingerprint.pb", "keras_metadata.pb", "variables/*", "assets*/**/*", "debug/*"
CHECKPOINT_PARTS = "checkpoint", "*.meta", "*.index", "*-?????-of-?????"


def saved_model_folder(path: Path) -> Path | None:
    folder = path.parent if path.name in SAVED_MODEL_GRAPHS else path
    return folder if any(os.path.exists(folder / name) for name in SAVED_MODEL_GRAPHS) else None


def is_keras_file(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    with blaming(f"cannot read {path}"), path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\x89HDF")


def model_files(model: object) -> list[Path]:
    """Not all of them need exist. For a checkpoint, they are those of all in its folder."""
    if not isinstance(model, str | os.PathLike):
        return []
    path = Path(model)
    if folder := saved_model_folder(path):
        parts = [file for part in SAVED_MODEL_PARTS for file in folder.glob(part)]
        return [folder / name for name in SAVED_MODEL_GRAPHS] + parts
    if is_keras_file(path):
        return [path]
    folder = path if os.path.isdir(path) else path.parent
    return [path] + [file for part in CHECKPOINT_PARTS for file in folder.glob(part)]


def input_files(inputs: Mapping[str, Any]) -> list[Path]:
    """Those behind what np.load gives: an archive, or arrays that are mapped."""
    holders = [inputs.zip] if hasattr(inputs, "zip") else inputs.values()
    names = (getattr(holder, "filename", None) for holder in holders)
    return [Path(name) for name in names if isinstance(name, str | os.PathLike)]
