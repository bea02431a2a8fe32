"""Times of nodes and edges: the graph as it was at a date, and a split at two dates."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from graphdecant._ops.sorting import packed
from graphdecant._utils.errors import InputError
from graphdecant.data import checks
from graphdecant.data.relations import Edges, merged

if TYPE_CHECKING:
    from graphdecant.data.graph import Graph


def as_times(value: Any, field: str, length: int, unit: str) -> np.ndarray:
    """Float64: numbers as they are, dates as seconds since 1970 in UTC, and NaN for none."""
    given = checks.vector(value, field, length, unit)
    if given.dtype.kind == "M":
        return (given - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if given.dtype.kind in "iuf":
        return given.astype(np.float64)
    items = given.tolist()
    seconds = {item: as_time(item, field) for item in dict.fromkeys(items)}
    return np.array([seconds[item] for item in items], np.float64)


def as_time(value: Any, field: str) -> float:
    if not checks.is_value(value) or (isinstance(value, str) and not value.strip()):
        return np.nan
    if isinstance(value, np.datetime64):
        return float(as_times([value], field, 1, "time")[0])
    if not is_date(value):
        return float(value)
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(
            f"{field} has {value!r}; expected a number, or a date such as '2024-01-31'"
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def is_date(time: Any) -> bool:
    """Whether a time was given as something other than a number."""
    if time is None or (isinstance(time, str) and not time.strip()):
        return False
    try:
        float(time)
    except (TypeError, ValueError):
        return True
    return isinstance(time, np.datetime64)


def split(graph: Graph, val_from: Any, test_from: Any) -> Graph:
    given = {"val_from": val_from, "test_from": test_from}
    val, test = (as_time(value, field) for field, value in given.items())
    if np.isnan([val, test]).all():
        raise InputError("a split by time needs `val_from`, `test_from` or both")
    test = np.inf if np.isnan(test) else test
    if val >= test:
        raise InputError(f"val_from is {val_from!r}, which is not before test_from, {test_from!r}")
    val = test if np.isnan(val) else val
    times = np.where(graph.labelled, _node_times(graph), np.nan)
    masks = {
        "train_mask": times < val,
        "val_mask": (times >= val) & (times < test),
        "test_mask": times >= test,
    }
    for mask, is_wanted in (("train_mask", True), ("val_mask", val < test)):
        if is_wanted and not masks[mask].any():
            span = "none has a time"
            if not np.isnan(times).all():
                span = f"their times are {_shown(np.nanmin(times))} to {_shown(np.nanmax(times))}"
            raise InputError(f"a split at {_shown(val)} leaves no labelled node in {mask}: {span}")
    _require_same_unit(graph.timeline, val)
    return graph.derive(cuts=(val, test), **masks)


def _require_same_unit(timeline: Edges | None, cut: float) -> None:
    """Against a date, edges that are timed in steps would all pass for early ones."""
    if timeline is None or timeline.times is None or not len(timeline.times):
        return
    first, last = np.fmin.reduce(timeline.times), np.fmax.reduce(timeline.times)
    if (cut > 1e8 and last < cut / 10) or (first > 1e8 and cut < first / 10):
        raise InputError(
            f"the split is at {_shown(cut)}, but the edges' times are {_shown(first)} to "
            f"{_shown(last)}: give the times of nodes and edges in one unit"
        )


def _shown(time: float) -> str:
    is_epoch = 1e8 < time < 1e10
    return f"{time:.15g}" + (f" ({np.datetime64(int(time), 's')})" if is_epoch else "")


def _node_times(graph: Graph) -> np.ndarray:
    """Those that were given, or else the time of each node's first edge."""
    if graph.node_time is not None:
        return graph.node_time
    if graph.timeline is None or graph.timeline.times is None:
        raise InputError("a split by time needs `node_time` or `edge_time`")
    first = np.full(graph.num_nodes, np.nan)
    for ends in (graph.timeline.sources, graph.timeline.targets):
        np.fmin.at(first, ends, graph.timeline.times)
    return first


def with_edges_before(graph: Graph, cut: float) -> Graph:
    """Without the edges from `cut` on, or their share of a repeated edge's weight."""
    timeline = graph.timeline
    if timeline is None or _is_early(timeline, cut).all():
        return graph
    reduce, sets = np.add if graph.sums_repeats else np.maximum, []
    for one, rows in zip(graph.edge_sets, dated_rows(graph), strict=True):
        early = rows.take(np.flatnonzero(_is_early(rows, cut)))
        sets.append(one.with_edges(early.sources, early.targets, early.weights, reduce))
    return graph.derive(
        _edge_sets=tuple(sets),
        adjacency=merged(sets, graph.num_nodes, reduce),
        timeline=timeline.take(np.flatnonzero(_is_early(timeline, cut))),
    )


def _is_early(edges: Edges, cut: float) -> np.ndarray:
    assert edges.times is not None
    return ~(edges.times >= cut)  # NaN too


def among(timeline: Edges, nodes: np.ndarray, num_nodes: int) -> Edges:
    """The rows between `nodes`, which are numbered anew."""
    places = np.full(num_nodes, -1, np.int32)
    places[nodes] = np.arange(len(nodes))
    moved = replace(timeline, sources=places[timeline.sources], targets=places[timeline.targets])
    return moved.take(np.flatnonzero((moved.sources >= 0) & (moved.targets >= 0)))


def dated_rows(graph: Graph) -> list[Edges]:
    """For each edge set, a row for each time at which one of its edges was given.

    The edges may have been changed since. One that was removed has no rows, one that was added has
    a row without a time, and the rows of one that was reweighted are reweighted alike.
    """
    sets = graph.edge_sets
    groups: dict[tuple[str, str], list[int]] = {}
    for place, one in enumerate(sets):
        groups.setdefault((one.relation.name, one.reverse.name), []).append(place)
    found: dict[int, Edges] = {}
    for names, places in groups.items():
        lists = [sets[place].edge_list() for place in places]
        owners = np.repeat(places, [len(each[0]) for each in lists])
        sources, targets, weights = map(np.concatenate, zip(*lists, strict=True))
        may_flip = np.array([one.is_symmetric or one.directed is False for one in sets])[owners]
        given = _of_type(graph, *names)
        edge = _find(packed(sources, targets), may_flip, given)
        own = np.ones(len(edge), np.float32) if given.weights is None else given.weights
        assert given.times is not None
        is_kept = (edge >= 0) & (own > 0)
        edge, own, times = edge[is_kept], own[is_kept], given.times[is_kept]
        whole = np.zeros(len(weights))
        (np.add if graph.sums_repeats else np.maximum).at(whole, edge, own.astype(np.float64))
        own = own * (weights[edge] / whole[edge].astype(np.float32))
        added = np.flatnonzero(whole == 0)
        edge, own = np.r_[edge, added], np.r_[own, weights[added]]
        times = np.r_[times, np.full(len(added), np.nan)]
        order = np.lexsort((times, edge))
        rows = Edges(sources[edge], targets[edge], own, times=times)
        ends = owners[edge[order]].searchsorted(places, "right")
        found |= zip(places, map(rows.take, np.split(order, ends[:-1])), strict=True)
    return [found[place] for place in range(len(sets))]


def first_times(rows: Edges, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The first time of each edge of a set, from its `dated_rows`."""
    assert rows.times is not None
    keys = packed(rows.sources, rows.targets)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    edge = _find(keys[starts], np.ones(len(starts), bool), Edges(sources, targets))
    return np.r_[np.minimum.reduceat(rows.times, starts), np.nan][edge]


def _of_type(graph: Graph, name: str, reverse: str) -> Edges:
    """The timeline's rows of a type and, turned round, of its reverse; all if types were merged."""
    timeline = graph.timeline
    assert timeline is not None
    names = list(timeline.names)
    if timeline.types is None or name not in names or graph.edge_type_names is None:
        return timeline
    is_reverse = timeline.types == (names.index(reverse) if name != reverse in names else -1)
    rows = np.flatnonzero((timeline.types == names.index(name)) | is_reverse)
    own, turn = timeline.take(rows), is_reverse[rows]
    sources = np.where(turn, own.targets, own.sources)
    return replace(own, sources=sources, targets=np.where(turn, own.sources, own.targets))


def _find(keys: np.ndarray, may_flip: np.ndarray, given: Edges) -> np.ndarray:
    """The place of each given edge among the distinct `keys`, or -1."""
    found = places(keys, packed(given.sources, given.targets))
    lost = np.flatnonzero(found < 0)
    turned = places(keys, packed(given.targets[lost], given.sources[lost]))
    found[lost] = np.where(np.r_[may_flip, False][turned], turned, -1)
    return found


def places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The first place of each wanted key, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    found = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)
