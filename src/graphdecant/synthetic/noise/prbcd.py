"""The PR-BCD attack of Geisler et al. (2021), "Robustness of Graph Neural Networks at Scale"."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import entry_rows, to_undirected, with_values
from graphdecant._ops.sparse import SparseMatrix, as_matrix, gcn_adjacency
from graphdecant._utils.errors import InputError
from graphdecant._utils.rng import local_rng
from graphdecant.data.graph import Graph
from graphdecant.data.relations import EdgeSet
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.synthetic.noise.edges import map_edge_sets, with_new_edges, without

HIDDEN = 16
TRAINING_EPOCHS = 200
SMALLEST_BLOCK = 50_000
BLOCK_PER_FLIP = 10
LISTED_VALUES = 1 << 21
"""PyG sorts the edges that it is given at every step, and each then carries a message. Beyond so
many values in those messages it is given none, and the victim adds them by a sparse product."""


def attack(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    """Flip the pairs that most mislead a GCN trained on `graph`, over all labelled nodes.

    The attacker knows every label, those of the test nodes included, and ignores edge weights
    and relations.
    """
    graph.require_classes("the attack 'prbcd'")
    labels = torch.from_numpy(graph.codes(graph.classes()))
    if len(graph.classes(graph.train_mask)) < 2:
        raise InputError("prbcd attacks a classifier, so y needs 2 classes among training nodes")
    budget = int(level * graph.num_edges)
    if not budget:
        return graph
    pattern = with_values(graph.adjacency, np.ones_like(graph.adjacency.data))
    is_small = pattern.nnz * max(HIDDEN, graph.num_classes) <= LISTED_VALUES
    listed = pattern if is_small else sp.csr_array(pattern.shape)
    edge_index = torch.from_numpy(np.stack([entry_rows(listed), listed.indices], dtype=np.int64))
    with local_rng(int(rng.integers(2**63))), torch.enable_grad():
        victim = Victim(graph.num_features, graph.num_classes, None if is_small else pattern)
        projected = victim.fit(graph.derive(adjacency=pattern), labels)
        if len(graph.kind_names) > 1:
            _hide_unrelated_kinds(victim, graph)
        block = max(SMALLEST_BLOCK, BLOCK_PER_FLIP * budget)
        search = _attack_class()(victim, block, lr=2000, log=False)
        _, flipped = search.attack(
            projected, edge_index, labels, budget, torch.where(labels >= 0)[0]
        )
    rows, columns = flipped.numpy()
    flips = to_undirected(rows, columns, None, graph.num_nodes)
    return _flipped(graph, flips > pattern, flips * pattern, rng)


def _hide_unrelated_kinds(victim: torch.nn.Module, graph: Graph) -> None:
    """A pair of kinds that no relation joins then has no gradient, and takes none of the budget."""
    kinds, joined = torch.tensor(graph.kinds).long(), torch.zeros((len(graph.kind_names),) * 2)
    for relation, matrix in graph.relations.items():
        if matrix.nnz:
            joined[tuple(map(graph.kind_names.index, relation[::2]))] = 1

    def hide(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        x, ends, weights = inputs
        return x, ends, weights * joined[kinds[ends[0]], kinds[ends[1]]]

    victim.register_forward_pre_hook(hide)


def _flipped(
    graph: Graph, added: sp.csr_array, removed: sp.csr_array, rng: np.random.Generator
) -> Graph:
    sources, targets = added.nonzero()
    kinds = np.array(graph.kind_names)[graph.kinds]
    homes, luck = np.full(len(sources), -1), np.zeros(len(sources))
    sets = [one.relation for one in graph.edge_sets]
    # A new pair joins one of the relations between its kinds, in proportion to their sizes.
    for place, one in enumerate(graph.edge_sets):
        fits = (kinds[sources] == one.relation.source) & (kinds[targets] == one.relation.target)
        if one.relation.source == one.relation.target:
            fits &= sources < targets
        draws = rng.random(len(fits)) ** (1 / max(one.num_edges, 1)) if len(sets) > 1 else 1
        wins = fits & bool(one.num_edges) & (draws > luck)
        homes, luck = np.where(wins, place, homes), np.where(wins, draws, luck)

    def flipped_in(one: EdgeSet) -> EdgeSet:
        own = homes == sets.index(one.relation)
        return without(with_new_edges(one, sources[own], targets[own], rng), removed)

    return map_edge_sets(graph, flipped_in)


@cache
def _attack_class() -> type:
    """Imported on first use, which takes seconds, and without PyG's notice that it may change."""
    import torch_geometric  # noqa: F401  (the slow part, outside the filter)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'torch_geometric.contrib' contains experimental code")
        from torch_geometric.contrib.nn import PRBCDAttack
    return PRBCDAttack


class Victim(torch.nn.Module):
    """A two-layer GCN that is differentiable in its edge weights.

    With `fixed` edges, the weights that `forward` is given flip pairs of that graph.
    """

    def __init__(self, features: int, classes: int, fixed: sp.csr_array | None = None) -> None:
        super().__init__()
        self.fixed = None if fixed is None else SparseMatrix(fixed, symmetric=True)
        self.first = torch.nn.Linear(features, HIDDEN)
        self.second = torch.nn.Linear(HIDDEN, classes)

    def fit(self, graph: Graph, labels: torch.Tensor) -> torch.Tensor:
        """Train and freeze the weights. The result, XW₁, is all that `forward` needs of X."""
        x, adj_norm = as_matrix(Scaling.fit(graph.x).apply(graph.x)), gcn_adjacency(graph.adjacency)
        train_mask = torch.from_numpy(graph.train_mask & (graph.y >= 0))
        optimiser = torch.optim.Adam(self.parameters(), lr=0.01, weight_decay=5e-4)
        for _ in range(TRAINING_EPOCHS):
            optimiser.zero_grad()
            hidden = (adj_norm @ (x @ self.first.weight.T) + self.first.bias).relu()
            logits = self._logits(hidden, adj_norm.__matmul__)[train_mask]
            torch.nn.functional.cross_entropy(logits, labels[train_mask]).backward()
            optimiser.step()
        self.requires_grad_(False)
        return x @ self.first.weight.T

    def forward(
        self, projected: torch.Tensor, edge_index: torch.Tensor, edge_weight: torch.Tensor
    ) -> torch.Tensor:
        if not edge_weight.requires_grad:  # a scoring pass, in which most candidates weigh nothing
            edge_index, edge_weight = edge_index[:, edge_weight > 0], edge_weight[edge_weight > 0]
        degrees = edge_weight.new_ones(len(projected))
        if self.fixed is not None:
            degrees += self.fixed.indptr.diff()
            if len(edge_weight):  # SciPy answers an empty question with a matrix
                edge_weight = edge_weight * torch.from_numpy(
                    1 - 2 * self.fixed.matrix[tuple(edge_index.numpy())]
                )
        scale = degrees.index_add(0, edge_index[0], edge_weight).rsqrt()[:, None]

        def propagate(values: torch.Tensor) -> torch.Tensor:
            values = values * scale
            messages = values.index_select(0, edge_index[1]) * edge_weight[:, None]
            if self.fixed is not None:
                values = values + self.fixed @ values
            return values.index_add(0, edge_index[0], messages) * scale

        hidden = (propagate(projected) + self.first.bias).relu()
        return self._logits(hidden, propagate)

    def _logits(
        self, hidden: torch.Tensor, propagate: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        if self.second.out_features > HIDDEN:  # the narrower side goes over the edges
            return self.second(propagate(hidden))
        return propagate(hidden @ self.second.weight.T) + self.second.bias
