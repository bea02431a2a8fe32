"""The settings of "auto", and which members a graph can afford."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from graphdecant._ops.hops import ANY
from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_flags
from graphdecant.models.auto import trees
from graphdecant.models.auto.condensed import pick_network
from graphdecant.models.auto.ensemble import TABLE_LEARNERS, Ensemble
from graphdecant.models.auto.statistics import MAX_WIDTH
from graphdecant.models.auto.whole import fit_ensemble
from graphdecant.models.base import Architecture
from graphdecant.models.matrices import count_filled
from graphdecant.models.trainer import Fitted
from graphdecant.models.training_data import TrainingData

CONDENSED_NETWORKS = ("gcn", "sage", "deep", "mlp")
RELATIONAL_NETWORKS = ("metapath", "rgcn", "gcn", "mlp")
WIDE_NETWORKS = {"gcn": 2e7, "sage": 4e6, "mlp": 4e6, "gprgnn": 1e6}
"""They read the columns that the table leaves out, on graphs of up to so many values and edges."""
FEW_LABELS = 1000
"""With fewer, the table has too many columns to learn from alone."""
DEEP_NODES = 60_000
"""On narrow features, where a node costs "deep" as much as 25 entries of the adjacency."""
DEEP_ENTRIES = 4_000_000
"""The third hop of "deep" reads most of a graph, at each look at validation."""
METAPATH_CELLS = 4_000_000
"""Of the table, which is about as wide as what "metapath" reads at each epoch."""
NETWORK_EPOCHS = 200
MIN_EPOCHS = 40
NETWORK_PATIENCE = 30


@dataclass(frozen=True, kw_only=True)
class Auto(Architecture):
    """A blend of trees, perceptrons and networks; on a condensed graph, the best network.

    `epochs` bounds each member's epochs or boosting rounds, and `hidden` is the width of all but
    the trees. The other settings of an `Architecture` go to the networks.

    Attributes:
        members: "trees", "perceptron" and names of networks. By default, those that suit the graph.
        labels: let the training labels around a node help, if validation shows a gain.
        denoise: drop random-looking edges first, if there are many.
    """

    name = "auto"
    network = Ensemble
    merges_relations = False
    members: tuple[str, ...] | None = None
    labels: bool = True
    denoise: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_flags(self, "labels", "denoise")
        if self.members is None:
            return
        known = [*TABLE_LEARNERS, *(name for name in self.built_in if name != self.name)]
        given = self.members if isinstance(self.members, list | tuple) else ()
        if not given or any(name not in known for name in given):
            raise InputError(f"members is {self.members!r}; list some of {', '.join(known)}")
        object.__setattr__(self, "members", tuple(given))

    def fit_itself(self, data: TrainingData) -> Fitted:
        if not data.condensed and data.validation is not None:
            return fit_ensemble(self.with_defaults(data), data)
        names = [name for name in self.members or () if name not in TABLE_LEARNERS]
        if not names and data.graph.is_relational:  # "rgcn" fits any few labels, and proves nothing
            names = list(RELATIONAL_NETWORKS[: 1 if data.validation is None else None])
        if not names and data.validation and data.validation.adjacency.nnz > DEEP_ENTRIES:
            names = [name for name in CONDENSED_NETWORKS if name != "deep"]
        return pick_network([self._network(name) for name in names or CONDENSED_NETWORKS], data)

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        return {
            "hidden": min(max(4 * data.target.num_outputs, 64), 256),
            "epochs": trees.MAX_ROUNDS,
        }

    def affordable_members(self, data: TrainingData, width: int) -> tuple[str, ...]:
        """For a table of `width` columns."""
        graph, names = data.graph, ["perceptron"]
        if trees.row_limit_for(len(data.train_idx), width, data.target)[1] >= trees.MIN_ROUNDS:
            names.append("trees")
        work = (count_filled(graph.x) + graph.adjacency.nnz + graph.num_nodes) * self.hidden / 64
        # Among one kind, relations that all say the same are best read as one.
        is_typed = len(graph.kind_names) > 1 or any(ANY not in p for p in data.useful_paths if p)
        if is_typed and len(data.train_idx) * width <= METAPATH_CELLS:
            names.append("metapath")
        if is_typed and _message_work(data) * self.hidden / 64 <= DEEP_NODES:
            names.append("rgcn")
        if len(graph.kind_names) > 1:  # a mean over unlike kinds says little
            return tuple(names)
        if graph.num_features > MAX_WIDTH:
            names += [name for name, most in WIDE_NETWORKS.items() if work <= most]
        elif len(data.train_idx) < FEW_LABELS and work <= WIDE_NETWORKS["gcn"]:
            names.append("gcn")
        elif "rgcn" not in names and graph.num_nodes + graph.adjacency.nnz / 25 <= DEEP_NODES:
            names.append("deep")
        return tuple(names)

    def network_member(self, name: str, data: TrainingData) -> Architecture:
        epochs, patience = min(self.epochs, NETWORK_EPOCHS), self.patience or NETWORK_PATIENCE
        network = self._network(name)
        if name in ("deep", "rgcn"):  # width adds little to a blend, and dropout needs many epochs
            is_wide = name == "rgcn" and data.graph.num_features > MAX_WIDTH
            dropout = self.dropout if is_wide else self.dropout or 0.0
            network = replace(network, hidden=-(-self.hidden // 2), dropout=dropout)
        if name == "rgcn":  # however many relations there are, it costs about as much
            share = (data.graph.num_nodes + data.graph.adjacency.nnz / 25) / _message_work(data)
            epochs = min(epochs, max(int(share * NETWORK_EPOCHS), MIN_EPOCHS))
            patience = self.patience or min(patience, -(-epochs // 4))
        return replace(network, epochs=epochs, patience=patience)

    def _network(self, name: str) -> Architecture:
        """With the settings that were given here."""
        given = [f.name for f in fields(Architecture) if getattr(self, f.name) != f.default]
        return Architecture.resolve(name, {setting: getattr(self, setting) for setting in given})


def _message_work(data: TrainingData) -> float:
    """What a layer of "rgcn" costs, in the unit of `DEEP_NODES`."""
    graph = data.graph
    messages = sum(np.count_nonzero(np.diff(m.indptr)) for m in graph.relations.values())
    return (graph.num_nodes + messages) / 2 + (graph.adjacency.nnz + count_filled(graph.x) / 3) / 25
