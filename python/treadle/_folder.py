"""Writes a SavedModel's folder so that nobody can load a part of it, or a mix of two."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import _drafts
from ._native import Error

GRAPH = "saved_model.pb"
CHECKPOINT = "variables/variables"
_PARTS = GRAPH, "fingerprint.pb", "variables", "assets"


def refuse_unwritable(folder: Path) -> None:
    """Says at once what would otherwise show only after the slow work."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise Error(f"cannot write the model to {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise Error(f"cannot write the model to {folder}: {nearest} is read-only")
    if not (folder / GRAPH).exists():
        for part in filter(os.path.lexists, (folder / name for name in _PARTS)):
            raise Error(f"cannot write the model to {folder}: {part} is in the way")


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, whose model then replaces that of `folder`. Other files there stay."""
    refuse_unwritable(folder)
    exists = folder.exists()
    draft = (folder if exists else folder.parent) / _drafts.name_for(folder)
    try:
        draft.mkdir(parents=True)
        with _drafts.holding(draft):
            yield draft
            for path in (*draft.rglob("*"), draft):
                _flush(path)
            if exists:
                _exchange_parts(draft, folder)
            else:
                draft.rename(folder)
        _flush(draft.parent)
    except OSError as error:
        raise Error(f"cannot write the model to {folder}: {error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _drafts.clear_abandoned(folder)


def _exchange_parts(draft: Path, folder: Path) -> None:
    """The graph leaves first and arrives last, since without it the folder is no model."""
    moves = [(folder / name, draft / f"old-{name}") for name in _PARTS]
    moves += [(draft / name, folder / name) for name in reversed(_PARTS)]
    moves = [(source, target) for source, target in moves if os.path.lexists(source)]
    done = []
    try:
        for source, target in moves:
            done.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(done):
            if not os.path.lexists(source):
                target.rename(source)
        raise


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
