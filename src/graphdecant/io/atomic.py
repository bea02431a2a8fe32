"""Writing a file so that its name never holds a partial one."""

import os
import platform
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphdecant._utils.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends without error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    prefix = f".graphdecant-{zlib.crc32(os.fsencode(platform.node() + target.name)):08x}"
    _remove_leftovers(target.parent, prefix)
    # The suffix stays last because many writers pick their format by it.
    scratch = target.with_name(f"{prefix}-{os.getpid()}-{uuid.uuid4().hex}{target.suffix}")
    try:
        if target.exists():
            scratch.touch(mode=target.stat().st_mode & 0o777 | 0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _remove_leftovers(folder: Path, prefix: str) -> None:
    """The scratch files of runs on this machine that were killed while writing the same name."""
    for leftover in folder.glob(f"{prefix}-*-*"):
        import psutil

        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(leftover.name.split("-")[2])):
                leftover.unlink()
