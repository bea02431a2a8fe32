"""Every product that the table needs, in one place. Serving puts its own in this one's stead."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
import torch

from graphdecant._ops.hops import Path
from graphdecant._ops.sparse import product
from graphdecant._ops.tensors import CPU
from graphdecant.data.graph import Graph
from graphdecant.teachers.path_features import hops_of

if TYPE_CHECKING:
    from graphdecant.models.auto.labels import LabelMemory

Start = Callable[[Graph], torch.Tensor]
"""A row for each node, from its own features, id, kind and edges alone."""


class Walker:
    is_whole = True
    """False on a part of a graph, whose warnings were given for the whole."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.hops = graph, hops_of(graph, CPU)

    def means(self, name: str, start: Start, paths: Sequence[Path]) -> Iterator[torch.Tensor]:
        """For each path, the mean of `start` at its far end. Each start has its own `name`."""
        found: dict[Path, torch.Tensor] = {(): start(self.graph)}
        for done, path in enumerate(paths, 1):
            for end in reversed(list(takewhile(lambda end: end not in found, _ends(path)))):
                found[end] = product(self.hops[end[0]], found[end[1:]])
            yield found[path]
            needed = {next(e for e in _ends(later) if e in found) for later in paths[done:]}
            for end in found.keys() - needed:
                del found[end]

    def recall(self, memory: LabelMemory) -> tuple[LabelMemory, np.ndarray] | None:
        return memory.recall(self.graph)


def _ends(path: Path) -> list[Path]:
    return [path[first:] for first in range(len(path) + 1)]
