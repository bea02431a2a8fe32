"""The training labels around a node, never its own.

Prediction reads no label from a graph: any of them might be one that the model is scored on. The
model remembers those that it trained on, under a hash of each node's id and features, and sealed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.hops import ANY, Path
from graphdecant._ops.tensors import CPU, tensor, to_csr
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.io.decant import dumps, loads
from graphdecant.models.auto.seal import Seal, half_precision
from graphdecant.models.auto.statistics import Columns, table_rows
from graphdecant.models.auto.walker import Walker
from graphdecant.models.matrices import relation_kinds
from graphdecant.models.training_data import TrainingData
from graphdecant.teachers.path_features import hops_of
from graphdecant.teachers.paths import (
    HOP_DISCOUNT,
    PROMISING,
    SEARCH_ROWS,
    SHORTLIST,
    distinct_paths,
    search_paths,
)

MAX_WIDTH = 48
"""More outputs than this are projected at random."""
MIN_RECOGNISED = 0.9
"""Of the remembered nodes. Fewer could be a coincidence of row numbers and common features."""
LANDMARK_EDGES = 200
FAINT = 1e-3
"""Labels that have less than this share of a neighbourhood say little."""
FEW_OUTPUTS = 19
"""More travel in fewer folds, and not as far."""
SEARCH_OUTPUTS = 8


@dataclass(frozen=True)
class LabelMemory:
    """The training nodes, in the order of their keys.

    Attributes:
        values: their encoded labels, centred.
        edges: 2 × some edges between these nodes, which another graph of like nodes would lack.
        paths: along which the labels travel.
        seal: holds the real memory. This one then has only `keys`, which hash the ids alone.
    """

    keys: np.ndarray
    values: np.ndarray
    edges: np.ndarray
    paths: list[Path]
    seal: Seal | None = None

    @classmethod
    def fit(cls, data: TrainingData) -> LabelMemory:
        graph, nodes, rng = data.graph, data.train_idx, np.random.default_rng(data.seed)
        values = data.target.columns(data.y_train).numpy()
        values = values - values.mean(0)
        if (width := values.shape[1]) > MAX_WIDTH:
            values = values @ rng.standard_normal((width, MAX_WIDTH), np.float32)
        keys, order = np.unique(node_keys(graph)[nodes], return_index=True)
        some = np.arange(0, len(keys), len(keys) // 5000 + 1)
        ends = np.stack(graph.adjacency[nodes[order[some]]][:, nodes[order]].nonzero())
        ends = ends[:, rng.permutation(ends.shape[1])[:LANDMARK_EDGES]]
        paths = _plain_paths(width) if len(graph.kind_names) == 1 else []
        if graph.is_relational:
            paths += [path for path in _useful_paths(data, values) if path not in paths]
        edges = np.stack([some[ends[0]], ends[1]])
        return cls(keys, values[order].astype(np.float16), edges, paths)

    def state(self) -> State:
        return vars(self) | {"seal": self.seal and vars(self.seal)}

    @classmethod
    def from_state(cls, state: State) -> LabelMemory:
        paths = list(map(tuple, state.get("paths") or _plain_paths(state["values"].shape[1])))
        seal = Seal(**state["seal"]) if state.get("seal") else None
        return cls(state["keys"], state["values"], state["edges"], paths, seal)

    def sealed(self, graph: Graph, places: np.ndarray) -> LabelMemory:
        """One that only the holder of most training nodes can read."""
        nodes = self.nodes(places)
        keys, order = np.unique(id_keys(graph.node_ids[nodes]), return_index=True)
        seal = Seal.of(dumps("labels", self.state()), graph, nodes[order])
        return LabelMemory(keys, self.values[:0], self.edges[:, :0], self.paths, seal)

    def places(self, graph: Graph) -> np.ndarray:
        """Each node's place among the remembered ones, or -1."""
        keys, own = id_keys(graph.node_ids) if self.seal else node_keys(graph), self.keys

        def places(block: slice) -> np.ndarray:
            place = own.searchsorted(keys[block]).clip(max=len(own) - 1)
            return np.where(own[place] == keys[block], place, -1)

        return map_blocks(places, row_blocks(len(keys), 8))

    def nodes(self, places: np.ndarray) -> np.ndarray:
        """Each remembered node's row, or -1."""
        found, nodes = np.flatnonzero(places >= 0), np.full(len(self.keys), -1)
        nodes[places[found]] = found
        return nodes

    def recognises(
        self, nodes: np.ndarray, are_linked: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> bool:
        """Whether a graph with these `nodes` is the training graph, perhaps grown."""
        if np.mean(nodes >= 0) < MIN_RECOGNISED:
            return False
        ends = nodes[self.edges]
        ends = ends[:, (ends >= 0).all(0)]
        return not ends.size or bool(np.mean(are_linked(*ends)) >= 0.5)

    def opened(self, graph: Graph, nodes: np.ndarray) -> LabelMemory | None:
        """The real memory, with places of its own, unless too many of the `nodes` differ."""
        if self.seal is None:
            return self
        content = self.seal.open(graph, nodes)
        return self.from_state(loads(content, "the model's labels")[1]) if content else None

    def recall(self, graph: Graph) -> tuple[LabelMemory, np.ndarray] | None:
        """The opened memory and the `places`. None if this is another graph."""
        nodes = self.nodes(places := self.places(graph))
        if not self.recognises(nodes, lambda rows, columns: graph.adjacency[rows, columns] != 0):
            return None
        if self.seal is None:
            return self, places
        opened = self.opened(graph, nodes)
        return opened.recall(graph) if opened else None

    def columns(self, walker: Walker, places: np.ndarray) -> Columns:
        """For each path, the mean label that it reaches and, last, the labelled share of it.

        A walk of two steps or more can return. So the labels travel in folds, and a training node
        reads what is left without its own fold.
        """
        values, width = self.values, self.values.shape[1] + 1
        folds = 8 if values.shape[1] <= FEW_OUTPUTS else 4
        fold_of = (self.keys % folds).astype(np.int8)

        def start(graph: Graph) -> torch.Tensor:
            own = places if graph is walker.graph else self.places(graph)

            def rows(block: slice) -> torch.Tensor:
                found = np.zeros((block.stop - block.start, folds, width), np.float32)
                known = np.flatnonzero(own[block] >= 0)
                at = own[block][known]
                found[known, fold_of[at]] = np.c_[values[at], np.ones(len(at))]
                return torch.from_numpy(found).flatten(1)

            return map_blocks(rows, row_blocks(len(own), folds * width))

        def read(walked: torch.Tensor, path: Path) -> torch.Tensor:
            def rows(block: slice) -> torch.Tensor:
                shares = np.ones((block.stop - block.start, folds), np.float32)
                if len(path) > 1:
                    known = np.flatnonzero(places[block] >= 0)
                    shares[known] = folds / (folds - 1)
                    shares[known, fold_of[places[block][known]]] = 0
                sums = (walked[block].view(-1, folds, width) * tensor(shares)[..., None]).sum(1)
                return torch.cat([sums[:, :-1] / (sums[:, -1:] + FAINT), sums[:, -1:]], 1)

            return map_blocks(rows, row_blocks(len(places), folds * width))

        return list(map(read, walker.means("labels", start, self.paths), self.paths))


def _plain_paths(outputs: int) -> list[Path]:
    return [(ANY,) * hops for hops in range(1, 5 if outputs <= FEW_OUTPUTS else 3)]


def _useful_paths(data: TrainingData, values: np.ndarray) -> list[Path]:
    """Those along which some training labels tell of the others."""
    graph, rng = data.graph, np.random.default_rng(data.seed)
    if (width := values.shape[1]) > SEARCH_OUTPUTS:
        values = values @ rng.standard_normal((width, SEARCH_OUTPUTS), np.float32)
    asked = np.sort(rng.permutation(len(values))[: min(len(values) // 2, SEARCH_ROWS)])
    if len(asked) < 2:
        return []
    nodes, truth = data.train_idx[asked], tensor(values[asked])
    shown = np.zeros((graph.num_nodes, values.shape[1]), np.float32)
    shown[data.train_idx] = values
    shown[nodes] = 0
    hops, sources = hops_of(graph, CPU), relation_kinds(graph)[0]
    scores = search_paths(graph, hops, tensor(shown), nodes, truth, data.seed)
    paths = [p for p in scores if scores[p] > PROMISING and sources[p[-1]] in data.labelled_kinds]
    paths.sort(key=lambda path: -scores[path] * HOP_DISCOUNT ** len(path))
    return distinct_paths(hops, paths[:SHORTLIST], tensor(shown), nodes, truth)


def is_reached(statistics: Columns, nodes: np.ndarray) -> torch.Tensor:
    """Whether any training label is near each of the nodes."""
    return table_rows([part[:, -1:] for part in statistics], nodes).sum(1) > 0


def node_keys(graph: Graph) -> np.ndarray:
    """A 64-bit hash of each node's id and features, however these are stored."""
    x, ids = graph.x, graph.node_ids

    def keys(block: slice) -> np.ndarray:
        rows = row_slice(x, block) if sp.issparse(x) else to_csr(x[block])
        values = half_precision(rows.data)
        entries = _mixed(rows.indices.astype(np.uint64) << 16 | values.view(np.uint16))
        sums = np.r_[np.uint64(0), np.cumsum(entries * (values != 0))]
        return _mixed(_hashed(ids[block]) + np.diff(sums[rows.indptr]))

    width = x.size // len(ids)  # of a sparse matrix, the stored values
    return map_blocks(keys, row_blocks(len(ids), 8 * (width + ids.itemsize)))


def id_keys(ids: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each id."""
    return map_blocks(lambda block: _hashed(ids[block]), row_blocks(len(ids), 8 * ids.itemsize))


def _hashed(ids: np.ndarray) -> np.ndarray:
    text = ids.astype(str)  # 7 is "7" once a table has a text among its ids
    letters = text.view(np.uint32).reshape(len(text), -1).astype(np.uint64)
    named = _mixed(letters << 32 | np.arange(letters.shape[1], dtype=np.uint64))
    return _mixed((named * (letters > 0)).sum(1))


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31
