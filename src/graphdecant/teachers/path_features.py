"""A node's own features, their means along paths, and its degrees, as one design matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.hops import Hops, Path, path_means, through
from graphdecant._ops.logistic import Design
from graphdecant._ops.propagation import Chain
from graphdecant._ops.sparse import Matrix, product, select_rows
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph

MAX_DENSE_WIDTH = 4096
SPREAD_ROWS, SPREAD_DRAWS = 2000, 16
MIN_SPREAD = 0.05
"""Of the widest block's. Means that vary less are stretched no further."""
EVENING = 0.5
"""The power of its spread that a block is divided by."""


def hops_of(graph: Graph, device: torch.device) -> Hops:
    return Hops([*graph.relations.values(), graph.adjacency], device)


@dataclass(frozen=True)
class Layout:
    """The design's columns: a scaled block for each path, then the log degree of some relations."""

    paths: tuple[Path, ...]
    scales: tuple[float, ...]
    degrees: tuple[int, ...]

    @classmethod
    def fit(
        cls, hops: Hops, x: Matrix, paths: tuple[Path, ...], nodes: np.ndarray, seed: int
    ) -> Layout:
        """A mean over many nodes varies little, and a penalty would leave it no say."""
        nodes = nodes[:: 1 + len(nodes) // SPREAD_ROWS]
        generator = torch.Generator().manual_seed(seed)
        draws = torch.randn(x.shape[1], SPREAD_DRAWS, generator=generator).to(hops.device)
        spreads = np.array(
            [
                float(through(factors, select_rows(x, rows) @ draws).var(0, correction=0).mean())
                ** 0.5
                for factors, rows in hops.towards(paths, nodes, 50 * SPREAD_ROWS)
            ]
        )
        widest = max(spreads.max(), 1e-6)
        scales = (widest / spreads.clip(MIN_SPREAD * widest)) ** EVENING
        degrees = tuple(dict.fromkeys(path[0] for path in paths if path))
        return cls(paths, tuple(scales.tolist()), degrees)

    def split(self, weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """A model's weights as paths × features × outputs on unscaled means, and the degrees'."""
        blocks, degrees = weight.tensor_split([len(weight) - len(self.degrees)])
        scales = weight.new_tensor(self.scales)[:, None, None]
        return blocks.view(len(self.paths), -1, weight.shape[1]) * scales, degrees


class PathFeatures:
    """What `PropagatedFeatures` is to one relation."""

    is_large = True
    """A fit needs only a sample of the rows."""

    def __init__(self, hops: Hops, layout: Layout, x: Matrix) -> None:
        self.hops, self.layout, self.x = hops, layout, x
        self.is_dense = (
            isinstance(x, torch.Tensor) and x.shape[1] * len(layout.paths) <= MAX_DENSE_WIDTH
        )

    def rows(self, nodes: np.ndarray) -> Design:
        layout = self.layout
        blocks: list[Any] = []
        for factors, sources in self.hops.towards(layout.paths, nodes):
            ends: Any = select_rows(self.x, sources)
            blocks.append(through(factors, ends) if self.is_dense else Chain((*factors, ends)))
        blocks.append(self.hops.log_degrees(nodes, layout.degrees))
        scales = (*layout.scales, 1.0)
        if self.is_dense:
            return torch.cat([block * s for block, s in zip(blocks, scales, strict=True)], 1)
        return SideBySide(tuple(blocks), scales)

    def times(self, nodes: np.ndarray, weight: torch.Tensor) -> torch.Tensor:
        """`rows(nodes) @ weight`, exactly."""
        return self.map(weight, lambda _, rows: rows).index_select(0, tensor(nodes, weight.device))

    def map(self, weight: torch.Tensor, finish: Callable[[slice, torch.Tensor], Any]) -> Any:
        """A pass that gives `finish` each block of the product of all rows with `weight`."""
        (weights, of_degrees), count = self.layout.split(weight), self.x.shape[0]
        total = self.hops.log_degrees(np.arange(count), self.layout.degrees) @ of_degrees
        for path, own in zip(self.layout.paths, weights, strict=True):
            total += path_means(self.hops, [path], product(self.x, own))[0]
        blocks = row_blocks(count, weight.shape[1], weight.device)
        return map_blocks(lambda block: finish(block, total[block].clone()), blocks)


@dataclass(frozen=True)
class SideBySide:
    blocks: tuple[Design, ...]
    scales: tuple[float, ...]
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.blocks[0].shape[0], sum(block.shape[1] for block in self.blocks)
        return shape[:: -1 if self.transposed else 1]

    @property
    def T(self) -> SideBySide:
        return SideBySide(self.blocks, self.scales, not self.transposed)

    def __matmul__(self, other: torch.Tensor) -> torch.Tensor:
        scaled = list(zip(self.blocks, self.scales, strict=True))
        if self.transposed:
            return torch.cat([block.T @ (other * scale) for block, scale in scaled])
        parts = other.split([block.shape[1] for block in self.blocks])
        products = [(block @ part) * s for (block, s), part in zip(scaled, parts, strict=True)]
        return torch.stack(products).sum(0)
