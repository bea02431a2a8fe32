"""Validation nodes for a graph that came without any, cut by a hash of the node id."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphdecant._ops.blocks import map_rows
from graphdecant.data.graph import Graph

HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class Holdout:
    """A training node of class k validates when the hash of its id is below `limits[k]`.

    Numbers and tags have no `classes`, and one limit.
    """

    classes: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(cls, graph: Graph) -> Holdout:
        """Hold out a fifth of each class, rounded, so a class of one or two keeps all its nodes."""
        classes = graph.classes(graph.train_mask) if graph.task == "classification" else np.empty(0)
        codes = _codes(graph, classes)
        known = graph.train_mask & (codes >= 0)
        codes, hashes = codes[known], hash_ids(graph.node_ids[known])
        counts = np.bincount(codes, minlength=len(classes))
        first_kept = np.cumsum(counts) - counts + np.round(counts * HOLDOUT_SHARE).astype(int)
        return cls(classes, hashes[np.lexsort((hashes, codes))][first_kept])

    def apply(self, graph: Graph) -> Graph:
        """The graph with the held-out nodes moved from its training to its validation mask."""
        codes = _codes(graph, self.classes)
        held = graph.train_mask & (codes >= 0) & (hash_ids(graph.node_ids) < self.limits[codes])
        return graph.derive(train_mask=graph.train_mask & ~held, val_mask=graph.val_mask | held)


def _codes(graph: Graph, classes: np.ndarray) -> np.ndarray:
    return graph.codes(classes) if graph.task == "classification" else graph.labelled - np.int8(1)


def hash_ids(ids: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each id's text that is the same on every machine and in every version."""
    return map_rows(lambda block: _hashes(ids[block]), len(ids), 32, None)


def _hashes(ids: np.ndarray) -> np.ndarray:
    text = np.ascontiguousarray(ids, dtype=str)
    characters = text.view(np.uint32).reshape(len(ids), text.itemsize // 4)
    hashes = np.full(len(ids), 0xCBF29CE484222325, np.uint64)
    for column in characters.T[: np.strings.str_len(text).max(initial=0)]:  # FNV-1a
        hashes = np.where(column > 0, (hashes ^ column) * np.uint64(0x100000001B3), hashes)
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):  # MurmurHash3's final mix
        hashes = (hashes ^ (hashes >> np.uint64(33))) * np.uint64(multiplier)
    return hashes ^ (hashes >> np.uint64(33))
