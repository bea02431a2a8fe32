"""The label-influence diagnosis: do the labels that reach a node agree with its prediction?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.label_propagation import ROUNDS, propagate_labels
from graphdecant._ops.sorting import take
from graphdecant._ops.sparse import gcn_adjacency
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data import checks
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import require_graph

GROUPS = ("agrees", "disagrees", "unreached")


@dataclass(frozen=True, eq=False)
class LabelInfluence:
    """One entry a node. The paper's ELU set is the group "agrees"; its NELU set is the rest.

    Attributes:
        group_number: the position of the node's `group` in `GROUPS`.
        label: the training label with the most influence. It means nothing where unreached.
        share: that label's share of all the influence; 0 where unreached.
        summary: JSON rows for the nodes that do not train: "group", "nodes", and "accuracy" on
            the "scored" nodes among them (None if there are none).
    """

    group_number: np.ndarray
    label: np.ndarray
    share: np.ndarray
    summary: list[dict[str, Any]]

    @property
    def group(self) -> np.ndarray:
        """One of "agrees", "disagrees", and "unreached" where no training label arrives."""
        return np.array(GROUPS)[self.group_number]

    @property
    def agrees(self) -> np.ndarray:
        return self.group_number == GROUPS.index("agrees")


@default_torch_state()
def label_influence(
    graph: Graph, predicted: Any, *, scored: Any = None, rounds: int = ROUNDS
) -> LabelInfluence:
    """Compare each prediction with the training labels that propagation carries to its node.

    Args:
        predicted: each node's predicted label, in the graph's own labels, as from `Model.predict`.
        scored: a mask of the nodes that measure accuracy; by default, all but training nodes.
        rounds: how many edges a label may travel.
    """
    require_graph(graph)
    predicted = checks.to_array(predicted, "predicted")
    if predicted.shape != (graph.num_nodes,):
        raise InputError(f"predicted has shape {predicted.shape}; expected ({graph.num_nodes},)")
    if not isinstance(rounds, int | np.integer) or rounds < 1:
        raise InputError(f"rounds is {rounds!r}; expected a whole number from 1")
    graph.require_classes("label influence")
    classes = graph.classes(graph.train_mask)
    if not len(classes):
        raise InputError("no label can have influence: train_mask selects no labelled node")
    if (predicted.dtype.kind in "biuf") != (classes.dtype.kind in "biuf"):
        raise InputError(
            f"predicted holds {predicted.tolist()[0]!r}, unlike the label {classes.tolist()[0]!r}"
        )
    y_train = np.where(graph.train_mask, graph.codes(classes), -1)
    mass = propagate_labels(gcn_adjacency(graph.adjacency), y_train, len(classes), rounds).numpy()
    own = _positions(predicted, classes)

    def compared(block: slice) -> tuple[np.ndarray, ...]:
        rows, guess = mass[block], own[block]
        places, leader = np.arange(len(rows)), rows.argmax(1)
        total, strongest = rows.sum(1), rows[places, leader]
        # A tie counts as agreement, so the order of the classes decides nothing.
        agrees = (guess >= 0) & (rows[places, guess] >= strongest)
        group = np.where(total > 0, ~agrees, 2).astype(np.int8)
        share = strongest / np.where(total > 0, total, 1)
        return group, np.where(agrees, guess, leader).astype(np.int32), share

    group, leader, share = map_blocks(compared, row_blocks(len(own), len(classes)))

    others = y_train < 0
    measured = others & (graph.y >= 0)
    if scored is not None:
        measured &= checks.mask(scored, "scored", graph.num_nodes)
    right = _positions(predicted, graph.classes()) == graph.codes(graph.classes())
    summary = []
    for number, name in enumerate(GROUPS):
        hits = right[measured & (group == number)]
        summary.append(
            {
                "group": name,
                "nodes": int((others & (group == number)).sum()),
                "scored": len(hits),
                "accuracy": float(hits.mean()) if len(hits) else None,
            }
        )
    return LabelInfluence(group, take(classes, leader), share, summary)


def _positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position in `classes`, or -1."""
    order = np.argsort(classes)

    def positions(block: slice) -> np.ndarray:
        places = np.searchsorted(classes, labels[block], sorter=order).clip(max=len(classes) - 1)
        return np.where(classes[order[places]] == labels[block], order[places], -1).astype(np.int32)

    return map_blocks(positions, row_blocks(len(labels), labels.itemsize))
