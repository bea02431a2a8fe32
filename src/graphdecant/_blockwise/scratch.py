"""The folder that holds the outputs of passes."""

import atexit
import logging
import os
import shutil
import tempfile
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from graphdecant._utils.errors import InputError

NAME = "graphdecant-passes"
SPARE_BYTES = 2 << 30
SETTLED_SECONDS = 10
"""A folder younger than this may belong to a run that is about to lock it."""

logger = logging.getLogger("graphdecant")
_leftovers: dict[Path, None] = {}
"""Files that were still mapped when their run ended, which Windows and NFS do not let go, and
then their folders."""


class ScratchFolder:
    """Made on first use and locked while a run has it.

    One that `resumes` has a fixed name, keeps each finished pass and outlives a failed run.
    """

    def __init__(self, parent: Path | None, *, resumes: bool = False) -> None:
        self.parent, self.resumes = parent or Path(tempfile.gettempdir()), resumes
        self._finished: set[str] = set()
        self._evictable: OrderedDict[Path, None] = OrderedDict()
        self._closing = ExitStack()
        self._flusher = ThreadPoolExecutor(1)
        self._flushes: list[Future[None]] = []

    @cached_property
    def path(self) -> Path:
        try:
            if not self.parent.exists():
                self.parent.mkdir()
                self._closing.callback(_remove_if_empty, self.parent)
            _remove_abandoned(self.parent)
            if self.resumes:
                folder = self.parent / NAME
                folder.mkdir(mode=0o700, exist_ok=True)
            else:
                folder = Path(tempfile.mkdtemp(prefix=f"{NAME}-", dir=self.parent))
            if not _lock(folder, self._closing):
                raise InputError(f"another run is using the scratch folder {self.parent}")
        except OSError as error:
            raise InputError(
                f"cannot keep scratch files in {self.parent}: {error.strerror}; "
                "name another folder as scratch"
            ) from error
        self._finished = {mark.stem for mark in folder.glob("*.done")}
        self._evictable.update(dict.fromkeys(folder.glob("*.npy")))  # until this run asks for them
        if self._finished:
            logger.info(f"{self.parent} holds {len(self._finished)} finished passes to resume from")
        return folder

    def room_for(self, name: str, size: int) -> Path:
        """The place of a new file. Passes that were kept only to resume from make way for it."""
        path = self.path / name
        self.hold(path)
        while self._evictable and shutil.disk_usage(self.path).free < 3 * size + SPARE_BYTES:
            _remove(self._evictable.popitem(last=False)[0])
        _remove(path)  # rather than cut short a file that may be mapped
        return path

    def release(self, file: Path) -> None:
        """This run is done with the file."""
        if self.resumes:
            self._evictable[file] = None
        else:
            _remove(file)
        _remove_leftovers()

    def hold(self, file: Path) -> None:
        self._evictable.pop(file, None)
        _leftovers.pop(file, None)

    def has_finished(self, name: str) -> bool:
        return self.path.exists() and name in self._finished

    def forget(self, name: str) -> None:
        _remove(self.path / f"{name}.done")

    def keep(self, name: str, files: list[Path]) -> None:
        """Mark a pass as finished once it is safely on the disk, while the next one runs."""

        def flush() -> None:
            with suppress(FileNotFoundError):  # it made way
                for path in files:
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                (self.path / f"{name}.done").touch()

        self._finished.add(name)
        self._flushes.append(self._flusher.submit(flush))
        for done in filter(Future.done, self._flushes):
            done.result()

    def close(self, *, succeeded: bool) -> None:
        is_done = "path" in vars(self) and (succeeded or not self.resumes)
        with self._closing:
            self._flusher.shutdown(cancel_futures=succeeded)
            if is_done:
                shutil.rmtree(self.path, ignore_errors=True)
        if is_done and self.path.exists():
            _leftovers.update(dict.fromkeys([*self.path.glob("*.npy"), self.path]))
            _remove_leftovers()


def _lock(folder: Path, stack: ExitStack) -> bool:
    """Whether `stack` now has the folder. The system frees the lock of a process that dies."""
    import filelock

    try:
        stack.enter_context(filelock.FileLock(folder / "lock", timeout=0, thread_local=False))
    except filelock.Timeout:
        return False
    return True


def _remove_abandoned(parent: Path) -> None:
    """The temporary folders of runs that were killed."""
    for lock in parent.glob(f"{NAME}-*/lock"):
        with suppress(OSError), ExitStack() as stack:
            settled = time.time() - lock.parent.stat().st_mtime > SETTLED_SECONDS
            if settled and _lock(lock.parent, stack):
                shutil.rmtree(lock.parent)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@atexit.register
def _remove_leftovers() -> None:
    for path in list(_leftovers):
        with suppress(OSError), ExitStack() as stack:
            if not path.is_dir():
                path.unlink(missing_ok=True)
            elif any(path.glob("*.npy")) or not _lock(path, stack):
                continue
            else:
                stack.close()
                shutil.rmtree(path)
            _leftovers.pop(path, None)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
