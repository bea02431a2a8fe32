"""Scaling for a graph with several kinds of node: each kind by its own rows and columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.blocks import row_blocks, uneven_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import Graph
from graphdecant.data.kinds import rebuilt, width_of
from graphdecant.preprocessing.scaling import Scaling, require_width


@dataclass(frozen=True)
class KindScaling:
    """A `Scaling` of each kind's columns. Its rows are zero in all the others.

    Attributes:
        parts: a kind's columns and their scaling; None if it had no nodes or no columns.
    """

    width: int
    parts: dict[str, tuple[slice, Scaling] | None]

    @classmethod
    def fit(cls, graph: Graph) -> KindScaling:
        parts: dict[str, tuple[slice, Scaling] | None] = dict.fromkeys(graph.kind_names)
        for kind, columns in enumerate(graph.kind_columns):
            rows = np.flatnonzero(graph.kinds == kind)
            if len(rows) and width_of(columns):
                parts[graph.kind_names[kind]] = columns, Scaling.fit(_block(graph.x, rows, columns))
        return cls(graph.num_features, parts)

    def scale(self, graph: Graph) -> Features:
        require_width(graph.x, self.width)
        if not self.parts.keys() >= set(graph.kind_names):
            raise InputError(
                f"this graph's kinds of node are {', '.join(graph.kind_names)}, but those that "
                f"were fitted are {', '.join(self.parts)}"
            )
        parts = [self.parts[name] for name in graph.kind_names]
        columns = tuple(part[0] if part else slice(0, 0) for part in parts)

        def scaled(kind: int, rows: Features) -> Features:
            part = parts[kind]
            return part[1].apply_to_block(rows[:, part[0]]) if part else rows[:, :0]

        return Scaling.checked(rebuilt(graph.x, graph.kinds, columns, self.width, scaled))

    def measured(self, kind: str) -> np.ndarray:
        found = np.zeros(self.width, bool)
        if part := self.parts[kind]:
            found[part[0]] = part[1].measured(kind)
        return found

    def state(self) -> State:
        parts = {k: p and [p[0].start, p[0].stop, p[1].state()] for k, p in self.parts.items()}
        return {"width": self.width, "kinds": parts}


def fit_scaling(graph: Graph, kind: str = "auto") -> Scaling | KindScaling:
    if kind == "auto" and len(graph.kind_names) > 1:
        return KindScaling.fit(graph)
    return Scaling.fit(graph.x, kind)


def scaling_from_state(state: State) -> Scaling | KindScaling:
    if "kinds" not in state:
        return Scaling(**state)
    parts = {k: p and (slice(*p[:2]), Scaling(**p[2])) for k, p in state["kinds"].items()}
    return KindScaling(state["width"], parts)


def _block(x: Features, rows: np.ndarray, columns: slice) -> Any:
    if isinstance(x, np.ndarray):
        return map_blocks(lambda b: x[rows[b], columns], row_blocks(len(rows), width_of(columns)))
    return map_csr_blocks(lambda b: x[rows[b]][:, columns], uneven_blocks(np.diff(x.indptr)[rows]))
