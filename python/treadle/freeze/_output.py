"""Writes a file whole or not at all, never in place of an input, and for no new reader."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from .. import Error, _drafts
from ._request import blaming


def refuse_unwritable(path: Path, sources: Iterable[Path]) -> None:
    """Says at once what would otherwise show only after the slow work."""
    if os.path.isdir(path):
        raise Error(f"cannot write {path}: it is a directory")
    if not os.path.isdir(path.parent):
        raise Error(f"cannot write {path}: there is no directory {path.parent}")
    for source in sources:
        if _is_same_file(path, source):
            raise Error(
                f"cannot write {path}: {source} belongs to the model or its inputs; give the "
                "output another name"
            )
    # Renaming would replace even a file that its owner has protected.
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise Error(f"cannot write {path}: it is read-only; remove it, or give another name")


def write_whole(path: Path, content: bytes, model_files: Iterable[Path] = ()) -> None:
    with writing_whole(path, model_files) as file:
        file.write(content)


@contextlib.contextmanager
def writing_whole(path: Path, model_files: Iterable[Path] = ()) -> Iterator[IO[bytes]]:
    """A file keeps its permissions, and a new one is as private as the model."""
    with blaming(f"cannot write {path}"):
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as stream:
                yield stream
            return
        path = path.resolve()
        replaces = path.exists()
        mode = 0o600 if replaces else _mode_like(model_files)
        draft = path.with_name(_drafts.name_for(path))
        try:
            with (
                open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file,
                _drafts.holding(draft),
            ):
                if replaces:
                    _copy_permissions(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _drafts.clear_abandoned(path)


def _is_same_file(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _mode_like(files: Iterable[Path]) -> int:
    mode = 0o666
    for file in filter(os.path.isfile, files):
        theirs = file.stat().st_mode
        for reading, all_rights in (stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO):
            if not theirs & reading:
                mode &= ~all_rights
    return mode


def _copy_permissions(old: Path, new: Path) -> None:
    """Where the system refuses a step, the new file is left the more private."""
    status = old.stat()
    with contextlib.suppress(OSError):  # only root gives a file away
        os.chown(new, status.st_uid, -1)
    with contextlib.suppress(OSError):
        os.chown(new, -1, status.st_gid)  # first, or the group's rights would go to another
        shutil.copystat(old, new)  # with the access control list
