"""The folder that holds the outputs of passes."""

import atexit
import logging
import os
import shutil
import tempfile
import time
from collections import Counter, OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from graphdecant._utils.errors import InputError

NAME = "graphdecant-passes"
SPARE_BYTES = 2 << 30
SPENT_SHARE, SPENT_BYTES = 0.15, 1 << 28
"""Passes that a run is done with may take this share of the most that it has used at once, or
this much. The quickest to compute again, for their size, go first."""
SETTLED_SECONDS = 10
"""A folder younger than this may belong to a run that is about to lock it."""

logger = logging.getLogger("graphdecant")
_leftovers: dict[Path, None] = {}
"""Files that were still mapped when their run ended, which Windows and NFS do not let go, and
then their folders."""


class ScratchFolder:
    """Made on first use and locked while a run has it.

    One that `resumes` has a fixed name, keeps finished passes and outlives a failed run.
    """

    def __init__(self, parent: Path | None, *, resumes: bool = False) -> None:
        self.parent, self.resumes = parent or Path(tempfile.gettempdir()), resumes
        self._finished: dict[str, float] = {}
        self._maps: Counter[Path] = Counter()
        self._sizes: dict[Path, int] = {}
        self._most_used = 0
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
        self._finished = {mark.stem: _seconds(mark) for mark in folder.glob("*.done")}
        self._evictable.update(dict.fromkeys(folder.glob("*.npy")))  # until this run asks for them
        if self._finished:
            logger.info(f"{self.parent} holds {len(self._finished)} finished passes to resume from")
        return folder

    def room_for(self, name: str, size: int) -> Path:
        """The place of a new file. Passes that were kept only to resume from make way for it."""
        path = self.path / name
        self._claim(path)
        self._trim()
        while self._evictable and shutil.disk_usage(self.path).free < 3 * size + SPARE_BYTES:
            oldest = self._evictable.popitem(last=False)[0]
            self._sizes.pop(oldest, None)
            _remove(oldest)
        _remove(path)  # rather than cut short a file that may be mapped
        return path

    def release(self, file: Path) -> None:
        """This run is done with a map of the file."""
        self._maps[file] -= 1
        if not self.resumes:
            _remove(file)
        elif not self._maps[file]:
            self._evictable[file] = None
        _remove_leftovers()

    def hold(self, file: Path) -> None:
        """This run maps the file."""
        self._claim(file)
        self._maps[file] += 1
        if self.resumes:
            self._sizes[file] = file.stat().st_size
            used = sum(size for one, size in self._sizes.items() if self._maps[one])
            self._most_used = max(self._most_used, used)

    def _claim(self, file: Path) -> None:
        self._evictable.pop(file, None)
        _leftovers.pop(file, None)

    def _trim(self) -> None:
        """Keep the spent passes within their share. A pass resumes only with all of its files."""
        passes: dict[str, list[Path]] = {}
        for file in self._sizes:
            passes.setdefault(file.name.partition("-")[0], []).append(file)
        spent = {
            name: sum(map(self._sizes.__getitem__, files))
            for name, files in passes.items()
            if all(file in self._evictable for file in files)
        }
        room = max(SPENT_SHARE * self._most_used, SPENT_BYTES)
        for name in sorted(spent, key=lambda name: -self._finished.get(name, 0) / spent[name]):
            if spent[name] <= room:
                room -= spent[name]
                continue
            for file in passes[name]:
                del self._sizes[file], self._evictable[file]
                _remove(file)

    def has_finished(self, name: str) -> bool:
        return self.path.exists() and name in self._finished

    def forget(self, name: str) -> None:
        _remove(self.path / f"{name}.done")

    def keep(self, name: str, files: list[Path], seconds: float) -> None:
        """Mark a pass as finished once it is safely on the disk, while the next one runs."""

        def flush() -> None:
            with suppress(FileNotFoundError):  # it made way
                for path in files:
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                (self.path / f"{name}.done").write_text(str(seconds))

        self._finished[name] = seconds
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


def _seconds(mark: Path) -> float:
    """How long a finished pass took. A run may have been killed before it wrote that."""
    try:
        return float(mark.read_bytes())
    except ValueError:
        return 0.0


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
