"""Denoising a large stored graph once for `condense`, `train` and `predict`."""

from pathlib import Path

import numpy as np
import torch

from graphdecant._blockwise.shipping import digest, fingerprint
from graphdecant._blockwise.threads import thread_map
from graphdecant._blockwise.workspace import IN_MEMORY, current
from graphdecant._ops.tensors import auto_format
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.denoisers.posterior import Posterior
from graphdecant.io.decant import dumps
from graphdecant.io.denoised import find_edges, keep_edges
from graphdecant.io.folder import MANIFEST
from graphdecant.io.npy import pieces
from graphdecant.preprocessing.task import Task

MIN_EDGES = 5_000_000
"""Fewer are denoised in seconds."""


def denoised(
    denoiser: Denoiser, state: State, graph: Graph, device: torch.device, sources: tuple[Path, ...]
) -> Graph:
    """`denoiser.apply`, unless the stored graph among the `sources` has kept that very result."""
    if (folder := _keeper(denoiser, state, graph, sources)) is None:
        return denoiser.apply(state, graph, device)
    key = _key(state, graph)
    if (adjacency := find_edges(folder, key, graph.num_nodes)) is not None:
        return graph.derive(adjacency=adjacency, self_loops=True)
    clean = denoiser.apply(state, graph, device)
    keep_edges(folder, key, clean.adjacency)
    return clean


def keep_denoised(denoiser: Denoiser | None, task: Task, sources: tuple[Path, ...]) -> None:
    """Keep what fitting the denoiser made of the task's graph, if applying it would give that."""
    if not isinstance(denoiser, Posterior) or task.validation is not task.graph:
        return
    state = denoiser.warm_up(task)
    folder = _keeper(denoiser, state, task.graph, sources)
    if folder and (adjacency := denoiser.as_applied(task)) is not None:
        keep_edges(folder, _key(state, task.graph), adjacency)


def _keeper(
    denoiser: Denoiser, state: State, graph: Graph, sources: tuple[Path, ...]
) -> Path | None:
    """Only the default denoiser is known to read nothing but what `_key` covers."""
    is_covered = type(denoiser) is Posterior and "trust" in state and not graph.is_relational
    is_large = graph.num_edges >= MIN_EDGES and current() is not IN_MEMORY
    if is_covered and is_large and len(sources) == 1 and (Path(sources[0]) / MANIFEST).is_file():
        return Path(sources[0])
    return None


def _key(state: State, graph: Graph) -> str:
    """A hash of the code, the fitted denoiser, and every byte of the scaled features and edges."""
    arrays: list[np.ndarray] = []
    for one in (auto_format(graph.x), graph.adjacency):
        arrays += [one] if isinstance(one, np.ndarray) else [one.indptr, one.indices, one.data]
    hashes = [thread_map(digest, list(pieces(array))) for array in arrays]
    return fingerprint((dumps("denoiser", state), hashes))
