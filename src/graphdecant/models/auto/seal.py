"""Enciphering the training labels under the training nodes' own ids and features.

A model must predict from a graph without labels, so whoever has that graph can read them. The seal
keeps them from someone who has the file and only a part of the nodes. The key is locked many times,
each time by all the nodes of one random group: one whole group opens it. With nine nodes in ten
some group is nearly always whole, and with half of them about once in ten million.

Nothing outside the seal may depend on one node's features: where these take few values, that would
confirm guesses one node at a time, until a group is whole.
"""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import sha256, shake_256
from itertools import pairwise

import numpy as np

from graphdecant._ops.adjacency import with_values
from graphdecant._ops.tensors import to_csr
from graphdecant.data.graph import Graph

GROUPS, GROUP_SIZE = 256, 32


@dataclass(frozen=True)
class Seal:
    """Enciphered bytes, and what opens them again.

    Attributes:
        nonce: the hash of the key, so that no two models share a lock.
        locks: groups × the bytes of the key, each under the hash of its group.
        cipher: the content's bytes under the key.
    """

    nonce: np.ndarray
    locks: np.ndarray
    cipher: np.ndarray

    @classmethod
    def of(cls, content: bytes, graph: Graph, nodes: np.ndarray) -> Seal:
        """The same input gives the same bytes."""
        drawn, groups = np.unique(nodes[_groups(len(nodes))], return_inverse=True)
        secrets, plain = _secrets(graph, drawn), np.frombuffer(content, np.uint8)
        key = _digest(secrets, plain)
        nonce = _digest(key)
        locks = np.stack([key ^ _digest(nonce, secrets[group]) for group in groups])
        return cls(nonce, locks, _enciphered(plain, key))

    def open(self, graph: Graph, nodes: np.ndarray) -> bytes | None:
        """The content as it was. `nodes` has -1 for each one that `graph` lacks."""
        for lock, group in zip(self.locks, nodes[_groups(len(nodes))], strict=True):
            if group.min() >= 0:
                key = lock ^ _digest(self.nonce, _secrets(graph, group))
                if np.array_equal(_digest(key), self.nonce):
                    return _enciphered(self.cipher, key).tobytes()
        return None


def half_precision(values: np.ndarray) -> np.ndarray:
    """It hides the last bits, in which scaling differs between machines."""
    return values.clip(-6e4, 6e4).astype(np.float16)


def _groups(count: int) -> np.ndarray:
    draws = np.frombuffer(shake_256(b"groups").digest(4 * GROUPS * GROUP_SIZE), "<u4")
    return (draws % count).reshape(GROUPS, GROUP_SIZE)


def _secrets(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """A hash of each node's id and features, which the file does not hold."""
    rows = to_csr(graph.x[nodes])
    rows = with_values(rows, half_precision(rows.data).astype(np.float32)).sorted_indices()
    rows.eliminate_zeros()
    entries = np.c_[rows.indices, rows.data].astype("<f8")
    ids = graph.node_ids[nodes].astype(str).tolist()
    return np.stack(
        [
            _digest(np.frombuffer(name.encode("utf-8", "replace"), np.uint8), entries[first:last])
            for name, (first, last) in zip(ids, pairwise(rows.indptr.tolist()), strict=True)
        ]
    )


def _digest(*parts: np.ndarray) -> np.ndarray:
    return np.frombuffer(sha256(b"".join(part.tobytes() for part in parts)).digest(), np.uint8)


def _enciphered(values: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Its own inverse."""
    return values ^ np.frombuffer(shake_256(key.tobytes()).digest(len(values)), np.uint8)
