"""Where the large arrays of one call live: in memory while its budget lasts, else in files."""

from __future__ import annotations

import errno
import os
import re
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from graphdecant._blockwise.cluster import check_client
from graphdecant._blockwise.files import ArrayFile, location, mapped
from graphdecant._blockwise.scratch import ScratchFolder
from graphdecant._blockwise.shipping import digest
from graphdecant._utils.container import available_memory
from graphdecant._utils.errors import InputError

Memory = int | float | str | None
Scratch = str | os.PathLike[str] | None

BYTES_A_NODE = 100
"""Labels, masks, degrees and the like: the vectors that are always in memory."""
TABLE_BYTES_A_NODE = 400
FIXED_BYTES = 1 << 30
"""The libraries, the blocks at work and the samples that models are fitted on."""
ALIGNMENT = 64
"""As in a .npy file: how a matrix product rounds can depend on it."""
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


class GraphLike(Protocol):
    """What a workspace must know of the graph that it serves."""

    adjacency: Any

    @property
    def num_nodes(self) -> int: ...

    @property
    def nbytes(self) -> int: ...


class Workspace:
    """Hands out the outputs of passes.

    Attributes:
        allowance: the bytes that outputs may still take in memory.
        resumes: passes are kept under their fingerprints, until the whole call has succeeded.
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
        self.client, self.resumes = client, resumes
        self.scratch = ScratchFolder(parent, resumes=resumes)
        self._shared: dict[str, np.ndarray] = {}

    def allocate(
        self, shape: tuple[int, ...], dtype: np.dtype, name: str | None = None
    ) -> np.ndarray | ArrayFile:
        size = int(np.prod(shape)) * dtype.itemsize
        if size >= self.allowance:
            path = self.scratch.room_for(f"{name or uuid.uuid4().hex}.npy", size)
            return ArrayFile.create(path, shape, dtype)
        return self.reserve(shape, dtype)

    def reserve(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Unfilled memory, which counts against the allowance while it lives."""
        size = int(np.prod(shape)) * dtype.itemsize
        # Of the same type, or SciPy would take the array for a small part of it and make a copy.
        whole = np.empty(int(np.prod(shape)) + ALIGNMENT, dtype)
        if np.isfinite(self.allowance):
            self.allowance -= size
            weakref.finalize(whole, self._release, size)
        return np.ndarray(shape, dtype, whole, -whole.ctypes.data % ALIGNMENT)

    def _release(self, size: int) -> None:
        self.allowance += size

    def opened(self, path: Path) -> np.ndarray:
        """A filled file, which is released when the last view of it goes."""
        self.scratch.hold(path)
        array = mapped(path)
        weakref.finalize(array.base, self.scratch.release, path)
        return array

    def share(self, array: np.ndarray) -> np.ndarray:
        """The same values, mapped from a file that workers can read."""
        name = digest(array)
        if name not in self._shared:
            path = self.scratch.room_for(f"{name}.npy", array.nbytes)
            ArrayFile.create(path, array.shape, array.dtype).write(0, array)
            self._shared[name] = mapped(path)
        return self._shared[name]

    def close(self, *, succeeded: bool) -> None:
        self._shared.clear()
        self.scratch.close(succeeded=succeeded)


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
def temporary_outputs() -> Iterator[None]:
    """Inside, a pass's files go when its result does. For loops, whose passes would fill a disk."""
    outer = current()
    if not outer.resumes:
        yield
        return
    inner = Workspace(outer.allowance, outer.scratch.path, outer.client)
    try:
        with using(inner):
            yield
    finally:
        inner.close(succeeded=True)


@contextmanager
def open_workspace(
    graph: GraphLike | None,
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
    device: Any = "cpu",
    *,
    may_resume: bool = True,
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
        check_client(client, 0 if graph is None else _mapped_bytes(graph))
    if scratch is not None:
        parent: Path | None = _scratch_folder(scratch)
    else:  # beside a stored graph there is room, and workers can see it
        parent = stored.path.parent.parent if stored and stored.is_current() else None
    allowance = _allowance(memory, graph.num_nodes if graph is not None else 0)
    resumes = scratch is not None and on_cpu and may_resume
    workspace = Workspace(allowance, parent, client, resumes=resumes)
    succeeded = False
    try:
        with using(workspace):
            yield
        succeeded = True
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename is None:
            error.filename = str(workspace.scratch.parent)
        raise
    finally:
        workspace.close(succeeded=succeeded)


def _mapped_bytes(graph: GraphLike) -> float:
    """About the most that one pass reads."""
    return 1.25 * graph.nbytes + TABLE_BYTES_A_NODE * graph.num_nodes


def _scratch_folder(scratch: str | os.PathLike[str]) -> Path:
    folder = Path(scratch).expanduser().resolve()
    if not (folder if folder.exists() else folder.parent).is_dir():
        raise InputError(f"scratch is {scratch}, which is neither a folder nor a new name in one")
    return folder


def _allowance(memory: Memory, num_nodes: int) -> float:
    """What a budget leaves for the outputs of passes. The default is half of what is free."""
    vectors = BYTES_A_NODE * num_nodes
    if memory is None:
        return max(available_memory() / 2 - FIXED_BYTES - vectors, 0)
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
