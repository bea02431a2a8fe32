"""Writing a file so that its name never holds a partial one, and nothing of the user's is lost."""

import glob
import os
import platform
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from graphdecant._utils.errors import InputError

_NEVER_DATA = (".decant", ".html")


@contextmanager
def replacing(path: str | os.PathLike[str], maker: str | None = None) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends without error.

    Args:
        maker: the job that writes a file which the user did not name, such as STEM.nodes.csv.
            It replaces only what the same job wrote, and only if that has not been edited.
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if maker and target.exists() and target.stat().st_mtime_ns != _sealed_time(target, maker):
        raise InputError(
            f"cannot write {path}: it exists, and is not an unchanged file from an earlier "
            f"{maker}; move it away, or choose another name for the output"
        )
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
        if maker:
            os.utime(scratch, ns=(_sealed_time(scratch, maker, target.name),) * 2)
        scratch.replace(target)
    except (OSError, RuntimeError) as error:
        # torch.save hides a full disk behind an error of its own, from closing the archive.
        cause = error if isinstance(error, OSError) else error.__context__
        if (
            isinstance(cause, OSError)
            and cause.errno
            and str(cause.filename) in ("None", str(scratch))
        ):
            raise OSError(cause.errno, cause.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            scratch.unlink()


def _sealed_time(file: Path, maker: str, name: str | None = None) -> int:
    """The file's time of writing, with a checksum of its maker, name and size below 10 ms.

    Any later write breaks this seal. Unlike a manifest, it leaves nothing else in the folder.
    """
    status = file.stat()
    tick = status.st_mtime_ns // 10**7
    checksum = zlib.crc32(os.fsencode(f"{maker} {name or file.name} {status.st_size} {tick}"))
    return tick * 10**7 + (checksum % 99_999 + 1) * 100  # NTFS counts in 100 ns


def check_outputs(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Refuse an output that is read, by any name. An input may be a folder or a pattern."""
    named = [Path(path).expanduser() for path in inputs if isinstance(path, str | os.PathLike)]
    sources = [match.resolve() for path in named for match in _matches(path)]
    for path in outputs:
        target = Path(path).expanduser().resolve()
        if target.exists() and any(_overlap(target, source) for source in sources):
            raise InputError(f"cannot write {path}: it is one of the inputs; choose another name")


def _matches(path: Path) -> Iterable[Path]:
    return [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207


def _overlap(target: Path, source: Path) -> bool:
    if source.is_relative_to(target):
        return True
    if not source.is_dir():
        return source.exists() and source.samefile(target)
    inside = (file for file in source.rglob("*") if file.exists())
    return target.suffix not in _NEVER_DATA and any(map(target.samefile, inside))


def _remove_leftovers(folder: Path, prefix: str) -> None:
    """The scratch files of runs on this machine that were killed while writing the same name."""
    for leftover in folder.glob(f"{prefix}-*-*"):
        import psutil

        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(leftover.name.split("-")[2])):
                leftover.unlink()
