"""The training labels around a node, never its own.

Prediction reads no label from a graph: any of them might be one that the model is scored on. The
model remembers those that it trained on, under a hash of each node's id and features.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sparse import SparseMatrix, product
from graphdecant._ops.tensors import tensor, to_csr
from graphdecant.data.graph import Graph
from graphdecant.models.auto.statistics import Columns, table_rows

MAX_WIDTH = 48
"""More outputs than this are projected at random."""
MIN_RECOGNISED = 0.9
"""Of the remembered nodes. Fewer could be a coincidence of row numbers and common features."""
LANDMARK_EDGES = 200
FAINT = 1e-3
"""Labels that have less than this share of a neighbourhood say little."""


@dataclass(frozen=True)
class LabelMemory:
    """The training nodes, in the order of their keys.

    Attributes:
        values: their encoded labels, centred.
        edges: 2 × some edges between these nodes, which another graph of like nodes would lack.
    """

    keys: np.ndarray
    values: np.ndarray
    edges: np.ndarray

    @classmethod
    def fit(cls, graph: Graph, nodes: np.ndarray, encoded: torch.Tensor, seed: int) -> LabelMemory:
        rng, values = np.random.default_rng(seed), encoded.numpy()
        values = values - values.mean(0)
        if (width := values.shape[1]) > MAX_WIDTH:
            values = values @ rng.standard_normal((width, MAX_WIDTH), np.float32)
        keys, order = np.unique(node_keys(graph)[nodes], return_index=True)
        some = np.arange(0, len(keys), len(keys) // 5000 + 1)
        ends = np.stack(graph.adjacency[nodes[order[some]]][:, nodes[order]].nonzero())
        ends = ends[:, rng.permutation(ends.shape[1])[:LANDMARK_EDGES]]
        return cls(keys, values[order].astype(np.float16), np.stack([some[ends[0]], ends[1]]))

    def locate(self, graph: Graph) -> np.ndarray | None:
        """Each node's place among the remembered ones, or -1. None if this is another graph."""
        keys = node_keys(graph)

        def places(block: slice) -> np.ndarray:
            place = self.keys.searchsorted(keys[block]).clip(max=len(self.keys) - 1)
            return np.where(self.keys[place] == keys[block], place, -1)

        place = map_blocks(places, row_blocks(len(keys), 8))
        found = np.flatnonzero(place >= 0)
        if len(found) < MIN_RECOGNISED * len(self.keys):
            return None
        node = np.full(len(self.keys), -1)
        node[place[found]] = found
        ends = node[self.edges]
        ends = ends[:, (ends >= 0).all(0)]
        if ends.size and np.mean(graph.adjacency[ends[0], ends[1]] != 0) < 0.5:
            return None
        return place

    def statistics(self, mean: SparseMatrix, place: np.ndarray) -> Columns:
        """For each hop, the mean label that it reaches and, last, the labelled share of it.

        A walk of two steps or more can return. So the labels travel in folds, and a training node
        reads what is left without its own fold.
        """
        width = self.values.shape[1] + 1
        folds, hops = (8, 4) if width <= 20 else (4, 2)
        fold_of = (self.keys % folds).astype(np.int8)

        def start(block: slice) -> torch.Tensor:
            rows = np.zeros((block.stop - block.start, folds, width), np.float32)
            known = np.flatnonzero(place[block] >= 0)
            at = place[block][known]
            rows[known, fold_of[at]] = np.c_[self.values[at], np.ones(len(at))]
            return torch.from_numpy(rows).flatten(1)

        def read(walked: torch.Tensor, can_return: bool) -> torch.Tensor:
            def rows(block: slice) -> torch.Tensor:
                shares = np.ones((block.stop - block.start, folds), np.float32)
                if can_return:
                    known = np.flatnonzero(place[block] >= 0)
                    shares[known] = folds / (folds - 1)
                    shares[known, fold_of[place[block][known]]] = 0
                sums = (walked[block].view(-1, folds, width) * tensor(shares)[..., None]).sum(1)
                return torch.cat([sums[:, :-1] / (sums[:, -1:] + FAINT), sums[:, -1:]], 1)

            return map_blocks(rows, blocks)

        blocks = list(row_blocks(len(place), folds * width))
        walked, columns = map_blocks(start, blocks), []
        for hop in range(hops):
            walked = product(mean, walked)
            columns.append(read(walked, hop > 0))
        return columns


def is_reached(statistics: Columns, nodes: np.ndarray) -> torch.Tensor:
    """Whether any training label is near each of the nodes."""
    return table_rows([part[:, -1:] for part in statistics], nodes).sum(1) > 0


def node_keys(graph: Graph) -> np.ndarray:
    """A 64-bit hash of each node's id and features, however these are stored."""
    x, ids = graph.x, graph.node_ids

    def keys(block: slice) -> np.ndarray:
        # Half precision hides the last bits, in which scaling differs between machines.
        rows = row_slice(x, block) if sp.issparse(x) else to_csr(x[block])
        values = rows.data.clip(-6e4, 6e4).astype(np.float16)
        entries = _mixed(rows.indices.astype(np.uint64) << 16 | values.view(np.uint16))
        sums = np.r_[np.uint64(0), np.cumsum(entries * (values != 0))]
        text = ids[block].astype(str)  # 7 is "7" once a table has a text among its ids
        letters = text.view(np.uint32).reshape(len(text), -1).astype(np.uint64)
        named = _mixed(letters << 32 | np.arange(letters.shape[1], dtype=np.uint64))
        return _mixed(_mixed((named * (letters > 0)).sum(1)) + np.diff(sums[rows.indptr]))

    width = x.size // len(ids)  # of a sparse matrix, the stored values
    return map_blocks(keys, row_blocks(len(ids), 8 * (width + ids.itemsize)))


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31
