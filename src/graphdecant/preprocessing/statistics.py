"""What new features are compared with: one summary, or one for each kind of node."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.by_kind import KindScaling
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.preprocessing.shift import Describe, FeatureStatistics, Shift, numbered

Statistics: TypeAlias = FeatureStatistics | dict[str, FeatureStatistics]


def fit_statistics(
    graph: Graph, rows: np.ndarray, scaling: Scaling | KindScaling, encoding: Any
) -> Statistics:
    """From those `rows`, but for kinds whose features come from the edges and grow with them."""
    describe, names = encoding.features if encoding else numbered, graph.kind_names
    if len(names) == 1:
        return FeatureStatistics.fit(graph.x, rows, scaling.measured(names[0]), describe)
    is_derived = np.zeros(graph.num_features, bool)
    if encoding:
        flags = [encoder.kind == "structure" for encoder in encoding.encoders]
        is_derived = np.repeat(flags, [encoder.width for encoder in encoding.encoders])
    found = {}
    for kind, (name, columns) in enumerate(zip(names, graph.kind_columns, strict=True)):
        own = rows[graph.kinds[rows] == kind]
        if len(own) and not is_derived[columns].all():
            found[name] = FeatureStatistics.fit(graph.x, own, scaling.measured(name), describe)
    return found


def shifts_in(
    graph: Graph, statistics: Statistics, describe: Describe, are_named: bool
) -> Iterator[Shift]:
    if isinstance(statistics, FeatureStatistics):
        yield from statistics.shifts(graph.x, describe, are_named)
        return
    for kind, name in enumerate(graph.kind_names):
        if name in statistics and len(rows := np.flatnonzero(graph.kinds == kind)):
            for shift in statistics[name].shifts(graph.x, describe, are_named, rows):
                yield Shift(shift.is_gross, f"among the kind {name!r}, {shift.message}")


def statistics_state(statistics: Statistics) -> State:
    if isinstance(statistics, FeatureStatistics):
        return vars(statistics)
    return {"kinds": {name: vars(own) for name, own in statistics.items()}}


def statistics_from_state(state: State) -> Statistics:
    if "kinds" not in state:
        return FeatureStatistics(**state)
    return {name: FeatureStatistics(**own) for name, own in state["kinds"].items()}
