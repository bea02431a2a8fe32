"""Which columns and neighbours a prediction rests on, by leaving each out in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import entry_rows, with_values
from graphdecant._ops.hops import Path
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.models.auto.labels import LabelMemory
from graphdecant.models.auto.walker import Start, Walker
from graphdecant.serving.engine import Engine
from graphdecant.serving.outputs import EnsembleOutputs, blended, outputs_on
from graphdecant.serving.served import Served
from graphdecant.serving.view import Cut, map_matrices
from graphdecant.serving.walks import CutWalker

ENTRIES = 6000
"""About as many of each relation's entries are read beyond the node's own."""
USUAL_HOPS = 3
"""For a module that does not say how far it reads."""
TRIALS = 128
"""More candidates are tried in groups, and those of the best groups again."""


@dataclass(frozen=True)
class Explanation:
    """Each effect is `value`, less what it would be without that part. The largest come first.

    Attributes:
        label: the class or tag that is explained; None for a regression.
        value: its probability, or the predicted number.
        columns: the effect of a column, in the node and in all around it.
        own_columns: the effect of those columns in the node alone.
        neighbours: the effect of the edges with a neighbour, by its id or (kind, id).
    """

    node: Any
    label: Any
    value: float
    columns: dict[str, float]
    own_columns: dict[str, float]
    neighbours: dict[Any, float]

    def __str__(self) -> str:
        what = f"{self.value:,.4g}" if self.label is None else f"{self.label} ({self.value:.1%})"
        lines = [f"node {self.node}: {what}"]
        for name, effect in self.columns.items():
            lines.append(f"  {effect:+.3g}  column {name} ({self.own_columns[name]:+.3g} its own)")
        lines += [f"  {effect:+.3g}  neighbour {n}" for n, effect in self.neighbours.items()]
        return "\n".join(lines)


class Explainer:
    """Copies one node's surroundings, so that its trials can run while the graph grows."""

    def __init__(
        self, model: Served, engine: Engine, rows: np.ndarray, scores: np.ndarray, label: Any
    ) -> None:
        """`rows` and `scores` are those of the one node."""
        view, hops = engine.view, engine.outputs.hops
        hops = USUAL_HOPS if hops is None else hops
        cut = view.cut(rows, hops, hops > 0, ENTRIES // max(hops - 1, 1))
        assert cut is not None
        self.model, self.column = model, _explained_column(model, scores, label)
        self.graph, (self.place,) = cut.graph, cut.places
        self.outputs_of = _outputs_near(engine, cut)
        self.whole = self._value(cut.graph)
        linked = cut.graph.adjacency[[self.place]].indices
        listed = np.concatenate([rows[:0], *(links[rows].indices for links in engine.given.links)])
        self.linked = linked[np.isin(cut.nodes[linked], listed)]
        places = [self.place, *self.linked.tolist()]
        self.ids = dict(zip(places, view.index.shown(cut.nodes[places]), strict=True))

    def _value(self, graph: Graph) -> float:
        readout, column = self.model.readout, self.column
        found = readout.scores(self.outputs_of(graph).double())  # so that a sure one still moves
        return float((readout.decisions(found) if column is None else found[:, column])[0])

    def explanation(self, encoding: Any, top: int) -> Explanation:
        graph, place = self.graph, self.place
        names, owners = _columns(encoding, graph.num_features)

        def column_effect(columns: np.ndarray, node: int | None = None) -> float:
            x = _blanked(graph.x, np.isin(owners, columns), node)
            return self.whole - self._value(graph.derive(x=x))

        def neighbour_effect(others: np.ndarray) -> float:
            parted = map_matrices(graph, lambda edges: _parted(edges, place, others))
            return self.whole - self._value(parted)

        filled = np.unique(owners[np.flatnonzero((graph.x != 0).sum(0))])
        columns = _strongest(filled, column_effect, top)
        others = _strongest(self.linked, neighbour_effect, top)
        return Explanation(
            self.ids[place],
            None if self.column is None else self.model.classes[self.column].item(),
            self.whole,
            {names[k]: effect for k, effect in columns.items()},
            {names[k]: column_effect(np.array([k]), place) for k in columns},
            {self.ids[other]: effect for other, effect in others.items()},
        )


def _explained_column(model: Served, scores: np.ndarray, label: Any) -> int | None:
    if label is None and model.task != "classification":
        return None if model.task == "regression" else int(scores.argmax())
    model.readout.require_probabilities()
    names = list(map(str, model.classes.tolist()))
    wanted = str(model.readout.decisions(scores)[0] if label is None else label)
    if wanted not in names:
        shown = ", ".join(names[:10] + ["..."] * (len(names) > 10))
        raise InputError(f"label is {label!r}; choose from {shown}")
    return names.index(wanted)


def _columns(encoding: Any, width: int) -> tuple[list[str], np.ndarray]:
    """The user's columns, and each feature's place among them."""
    if encoding is None:
        return [f"x{place}" for place in range(width)], np.arange(width)
    slices, owners = encoding.column_slices(), np.zeros(width, int)
    for place, own in enumerate(slices.values()):
        owners[own] = place
    return list(slices), owners


def _strongest(
    candidates: np.ndarray, effect: Callable[[np.ndarray], float], top: int
) -> dict[int, float]:
    """The `top` with the largest effects other than 0."""
    trials = max(TRIALS, 4 * top)
    while len(candidates) > trials:
        groups = sorted(np.array_split(candidates, trials), key=lambda own: -abs(effect(own)))
        candidates = np.concatenate(groups[: max(trials**2 // len(candidates) - 1, 2 * top)])
    effects = {int(one): effect(np.array([one])) for one in candidates}
    best = sorted(effects, key=lambda one: -abs(effects[one]))[:top]
    return {one: effects[one] for one in best if effects[one]}


def _blanked(x: Any, is_blank: np.ndarray, node: int | None) -> Any:
    """Scaled features are 0 where a number is at its mean, or a word or a level is absent."""
    if sp.issparse(x):
        is_there = True if node is None else entry_rows(x) == node
        return with_values(x, x.data * ~(is_blank[x.indices] & is_there))
    x = x.copy()
    x[slice(None) if node is None else node, is_blank] = 0
    return x


def _parted(edges: sp.csr_array, node: int, others: np.ndarray) -> sp.csr_array:
    rows, columns, is_other = entry_rows(edges), edges.indices, np.zeros(edges.shape[0], bool)
    is_other[others] = True
    is_gone = (rows == node) & is_other[columns] | (columns == node) & is_other[rows]
    edges = with_values(edges, edges.data * ~is_gone).copy()
    edges.eliminate_zeros()
    return edges


def _outputs_near(engine: Engine, cut: Cut) -> Callable[[Graph], torch.Tensor]:
    """The node's outputs if the cut were another graph.

    A cut may hold only a sample of the node's surroundings. So it tells by how much things move,
    and that is added to their exact values.
    """
    outputs, rows = engine.outputs, cut.nodes[cut.places]

    def moved(member: Any) -> Callable[[Graph], torch.Tensor]:
        error = member[rows] - outputs_on(member.network, cut.graph, cut.places)
        return lambda graph: outputs_on(member.network, graph, cut.places) + error

    if not isinstance(outputs, EnsembleOutputs):
        return moved(outputs)
    members, walks = list(map(moved, outputs.members)), outputs.walks
    recalled = CutWalker(cut, walks).recalled()
    errors: dict[tuple[str, Path], torch.Tensor] = {}

    class Corrected(Walker):
        is_whole = False

        def means(self, name: str, start: Start, paths: Sequence[Path]) -> Iterator[torch.Tensor]:
            for path, found in zip(paths, super().means(name, start, paths), strict=True):
                if path and (name, path) not in errors:  # the first graph is the cut itself
                    errors[name, path] = walks.rows(name, start, path, rows) - found[places]
                yield found.index_add(0, places, errors[name, path]) if path else found

        def recall(self, memory: LabelMemory) -> tuple[LabelMemory, np.ndarray] | None:
            return recalled

    places = torch.from_numpy(cut.places)
    return lambda graph: blended(
        outputs.network, cut.places, Corrected(graph), [member(graph) for member in members]
    )
