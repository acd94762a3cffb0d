"""Names what is written before it takes its place, and clears what killed writers have left."""

from __future__ import annotations

import fcntl
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def name_for(target: Path) -> str:
    return _prefix(target) + secrets.token_hex(8)


@contextmanager
def holding(draft: Path) -> Iterator[None]:
    """Marks a draft that is still empty as in use, until the block or the process ends."""
    with _opened(draft) as descriptor:
        with suppress(OSError):  # where it cannot be locked, it cannot be cleared either
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def clear_abandoned(target: Path) -> None:
    """Call it once `target` is whole: until then, a draft may hold the only copy of the old one."""
    pattern = _prefix(target) + "[0-9a-f]" * 16
    for draft in *target.parent.glob(pattern), *target.glob(pattern):
        with suppress(OSError), _opened(draft) as descriptor:
            if not (os.listdir(draft) if draft.is_dir() else draft.stat().st_size):
                continue  # its writer may be about to lock it
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def _prefix(target: Path) -> str:
    """Locks may not reach other hosts, so a writer leaves the drafts of other targets alone."""
    return f".treadle-{zlib.crc32(os.fsencode(target.resolve().name)):08x}-"


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
