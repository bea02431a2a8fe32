"""Where the large arrays of one call live: in memory while its budget lasts, else in files."""

from __future__ import annotations

import errno
import logging
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphdecant.errors import InputError
from graphdecant.passes.cluster import check_client
from graphdecant.passes.files import ArrayFile, location, mapped
from graphdecant.passes.shipping import digest

if TYPE_CHECKING:
    from graphdecant.graph import Graph

Memory = int | float | str | None
Scratch = str | os.PathLike[str] | None

BYTES_A_NODE = 100
"""Labels, masks, degrees and the like: the vectors that are always in memory."""
FIXED_BYTES = 1 << 30
"""The libraries, the blocks at work and the samples that models are fitted on."""
FOLDER = "graphdecant-passes"
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}

logger = logging.getLogger("graphdecant")


class Workspace:
    """Hands out the outputs of passes.

    Attributes:
        allowance: the bytes that outputs may still take in memory.
        resumes: every pass is kept under its fingerprint, until the whole call has succeeded.
    """

    def __init__(
        self,
        allowance: float = np.inf,
        parent: Path | None = None,
        client: Any = None,
        *,
        resumes: bool = False,
    ) -> None:
        self.allowance = 0.0 if resumes or client is not None else allowance
        self.parent, self.client, self.resumes = parent, client, resumes
        self.folder: Path | None = None
        self.finished: set[str] = set()
        self._closing = ExitStack()
        self._flusher = ThreadPoolExecutor(1)
        self._flushes: list[Future[None]] = []

    def path(self, name: str) -> Path:
        """A place in the scratch folder, which is made on first use."""
        if self.folder is None:
            if self.parent is not None and not self.parent.exists():
                self.parent.mkdir()
                self._closing.callback(_remove_if_empty, self.parent)
            self.folder = self._claim() if self.resumes else self._temporary()
        return self.folder / name

    def _temporary(self) -> Path:
        try:
            return Path(tempfile.mkdtemp(prefix=f".{FOLDER}-", dir=self.parent))
        except OSError as error:
            raise InputError(
                f"cannot keep scratch files in {self.parent}: {error.strerror}; "
                "name another folder as scratch"
            ) from error

    def _claim(self) -> Path:
        import filelock

        assert self.parent is not None
        folder = self.parent / FOLDER
        folder.mkdir(exist_ok=True)
        self._closing.callback(_remove_if_empty, folder)
        try:
            lock = filelock.FileLock(folder / "lock", timeout=0, thread_local=False)
            self._closing.enter_context(lock)
        except filelock.Timeout as error:
            raise InputError(f"another run is using the scratch folder {self.parent}") from error
        self.finished = {mark.stem for mark in folder.glob("*.done")}
        if self.finished:
            logger.info(f"{self.parent} holds {len(self.finished)} finished passes to resume from")
        return folder

    def allocate(
        self, shape: tuple[int, ...], dtype: np.dtype, name: str | None = None
    ) -> np.ndarray | ArrayFile:
        size = int(np.prod(shape)) * dtype.itemsize
        if size >= self.allowance:
            return ArrayFile.create(self.path(f"{name or uuid.uuid4().hex}.npy"), shape, dtype)
        array = np.empty(shape, dtype)  # NumPy asks for huge pages, which fill 4× faster
        if np.isfinite(self.allowance):
            self.allowance -= size
            weakref.finalize(array, self._release, size)
        return array

    def _release(self, size: int) -> None:
        self.allowance += size

    def opened(self, output: np.ndarray | ArrayFile) -> np.ndarray:
        """A filled output, to be read. Unless a rerun may want it, its file goes when it does."""
        if isinstance(output, np.ndarray):
            return output
        array = mapped(output.path)
        if not self.resumes:
            weakref.finalize(array.base, _remove, output.path)
        return array

    def keep(self, name: str, outputs: list[ArrayFile]) -> None:
        """Mark a pass as finished once it is safely on the disk, while the next one runs."""

        def flush() -> None:
            for output in outputs:
                with output.path.open("rb+") as file:
                    os.fsync(file.fileno())
            self.path(f"{name}.done").touch()

        self.finished.add(name)
        self._flushes.append(self._flusher.submit(flush))
        for done in filter(Future.done, self._flushes):
            done.result()

    def share(self, array: np.ndarray) -> np.ndarray:
        """The same values, mapped from a file that workers can read."""
        path = self.path(f"{digest(array)}.npy")
        if path.name not in self.finished:
            ArrayFile.create(path, array.shape, array.dtype).write(0, array)
            self.finished.add(path.name)
        return mapped(path)

    def close(self, *, succeeded: bool) -> None:
        with self._closing:
            self._flusher.shutdown(cancel_futures=succeeded)
            if self.folder is not None and (succeeded or not self.resumes):
                shutil.rmtree(self.folder, ignore_errors=True)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


IN_MEMORY = Workspace()
_current: ContextVar[Workspace] = ContextVar("workspace", default=IN_MEMORY)


def current() -> Workspace:
    return _current.get()


@contextmanager
def using(workspace: Workspace) -> Iterator[None]:
    token = _current.set(workspace)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def working(
    graph: Graph | None,
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
    device: Any = "cpu",
) -> Iterator[None]:
    """Run the passes inside the block within a budget, resumably or on a cluster (docs/scale.md).

    With none of these asked for, the passes of a call inside another one go as that one's do.
    """
    stored = location(graph.adjacency.indptr) if graph is not None else None
    asked = memory is not None or scratch is not None or client is not None
    if not asked and (stored is None or current() is not IN_MEMORY):
        yield
        return
    on_cpu = str(device).startswith("cpu")
    if client is not None:
        if not on_cpu:
            raise InputError(f"device is {str(device)!r}, but a Dask cluster works on its CPUs")
        check_client(client)
    if scratch is not None:
        parent: Path | None = _scratch_folder(scratch)
    else:  # beside a stored graph there is room, and workers can see it
        parent = stored.path.parent.parent if stored and stored.is_current() else None
    allowance = _allowance(memory, graph.num_nodes if graph is not None else 0)
    workspace = Workspace(allowance, parent, client, resumes=scratch is not None and on_cpu)
    succeeded = False
    try:
        with using(workspace):
            yield
        succeeded = True
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename is None:
            error.filename = str(parent or workspace.folder)
        raise
    finally:
        workspace.close(succeeded=succeeded)


def _scratch_folder(scratch: str | os.PathLike[str]) -> Path:
    folder = Path(scratch).expanduser().resolve()
    if not (folder if folder.exists() else folder.parent).is_dir():
        raise InputError(f"scratch is {scratch}, which is neither a folder nor a new name in one")
    return folder


def _allowance(memory: Memory, num_nodes: int) -> float:
    """What a budget leaves for the outputs of passes. The default is half of what is free."""
    vectors = BYTES_A_NODE * num_nodes
    if memory is None:
        import psutil

        return max(psutil.virtual_memory().available / 2 - FIXED_BYTES - vectors, 0)
    budget = parse_bytes(memory)
    if budget < vectors:
        raise InputError(
            f"memory is {memory!r}, but {num_nodes:,} nodes need {vectors / 2**20:,.1f} MiB "
            "for their labels, masks and degrees alone"
        )
    return max(budget - FIXED_BYTES - vectors, 0)


def parse_bytes(memory: Memory) -> float:
    """Bytes from a number, or from text such as "4GiB", "500 MB" or "2g" (which is 2 GiB)."""
    size: Any = memory
    text = r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?b)?\s*"
    if isinstance(memory, str) and (found := re.fullmatch(text, memory.lower())):
        size = float(found[1]) * (1000 if found[3] == "b" else 1024) ** _UNITS[found[2]]
    if isinstance(size, bool) or not isinstance(size, Real) or not float(size) > 0:
        raise InputError(f"memory is {memory!r}; expected bytes, or a size such as '4GiB'")
    return float(size)
