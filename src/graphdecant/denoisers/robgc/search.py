"""The label-propagation search for RobGC's two thresholds (Eq. 12 and 13)."""

from typing import NamedTuple

import numpy as np

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.jit import compiled
from graphdecant._ops.lanes import (
    LINE_BYTES,
    WIDTH,
    empty_table,
    filled,
    load,
    prefetch,
    sqrt,
    store,
    where_above,
)
from graphdecant._utils.openmp import num_threads
from graphdecant.denoisers.robgc.edits import Edits

ALPHA = 0.9
ROUNDS = 10
MAX_JOBS = 8
"""Threads at most, as each holds two rows of scores for every node."""
LOOK_AHEAD = 96
"""Entries between asking for a neighbour's row and reading it."""


class Entries(NamedTuple):
    """Both directions of some pairs, by row, with their scores for ε₁ and for ε₂."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    keeping: np.ndarray
    adding: np.ndarray


def grid(scores: np.ndarray, size: int) -> np.ndarray:
    """Evenly spaced thresholds from the least score to the greatest."""
    low, high = (scores.min(), scores.max()) if len(scores) else (-1, 1)
    return np.linspace(low, high, size, dtype=np.float32)


def count_correct(
    edits: Edits, keep_above: np.ndarray, add_above: np.ndarray, y: np.ndarray, support: np.ndarray
) -> np.ndarray:
    """For each (ε₁, ε₂), how many labels in `y` propagation from the `support` nodes gets right.

    `y` is below `WIDTH`, and -1 on nodes that do not count. `add_above` rises. As many graphs of
    one ε₁ as fit in a row propagate side by side, over one list of edges in which an added edge
    skips the graphs that lack it.
    """
    classes = int(y.max()) + 1
    order, entries = _by_locality(edits, y)
    y, seeds = y[order], np.where(support, y, -1)[order]
    correct = np.empty((len(keep_above), len(add_above)), np.int64)
    batch, jobs = WIDTH // classes, min(num_threads(), MAX_JOBS)
    is_class = (np.arange(WIDTH) % classes == np.arange(classes)[:, None]).astype(np.float32)

    def fill(job: int) -> None:
        tables = empty_table(edits.num_nodes), empty_table(edits.num_nodes)
        room = (np.zeros(len(part) + LOOK_AHEAD, part.dtype) for part in entries[1:])
        chosen = Entries(np.zeros_like(entries.starts), *room)
        for row in range(job, len(keep_above), jobs):
            source = entries
            for first in range(0, len(add_above), batch):
                thresholds = add_above[first : first + batch]
                _select(source, keep_above[row], thresholds[0], chosen)
                source = chosen  # the thresholds rise, so each list is part of the last
                lanes = thresholds.take(np.arange(WIDTH) // classes, mode="clip")
                scores = _propagate(chosen, lanes, seeds, y, is_class, *tables)
                hits = _count(scores, chosen.starts, seeds, y, classes, len(thresholds))
                correct[row, first : first + batch] = hits

    thread_map(fill, list(range(jobs)))
    return correct


def _by_locality(edits: Edits, y: np.ndarray) -> tuple[np.ndarray, Entries]:
    """An order of the nodes, and all entries in it. Neighbours tend to share a class, so a class
    at a time keeps their rows in cache; and rows of one length keep the branches predictable."""
    edges, additions, count = edits.edges, edits.additions, edits.num_nodes
    ends = np.r_[edges.rows, additions.rows], np.r_[edges.columns, additions.columns]
    rows, columns = np.concatenate(ends), np.concatenate(ends[::-1])
    votes = np.bincount(rows * np.int64(WIDTH + 1) + y[columns] + 1, minlength=count * (WIDTH + 1))
    group = np.where(y >= 0, y, votes.reshape(count, -1)[:, 1:].argmax(1))
    lengths = np.bincount(rows, minlength=count)
    order = np.lexsort((lengths, group))
    ranks = np.argsort(order).astype(np.uint32)
    places = np.sort(ranks[rows].astype(np.int64) << 32 | np.arange(len(rows))).astype(np.uint32)
    values = (
        np.r_[edges.weights, additions.weights],
        np.r_[edges.scores, np.full_like(additions.scores, np.inf)],
        np.r_[np.full_like(edges.scores, np.inf), additions.scores],
    )
    starts = np.r_[0, np.cumsum(lengths[order])].astype(np.uint32)
    return order, Entries(starts, ranks[columns[places]], *(np.tile(v, 2)[places] for v in values))


@compiled(nogil=True)
def _select(source: Entries, keep_above: float, add_above: float, out: Entries) -> None:
    """Write the entries above both thresholds to `out`, which may be `source`."""
    first = kept = np.uint32(0)
    for node in range(len(source.starts) - 1):
        last = source.starts[node + 1]
        for entry in range(first, last):
            keeping, adding = source.keeping[entry], source.adding[entry]
            out.columns[kept], out.weights[kept] = source.columns[entry], source.weights[entry]
            out.keeping[kept], out.adding[kept] = keeping, adding
            kept = np.uint32(kept + ((keeping > keep_above) & (adding > add_above)))
        out.starts[node + 1], first = kept, last


@compiled(nogil=True)
def _propagate(
    entries: Entries,
    lane_thresholds: np.ndarray,
    seeds: np.ndarray,
    y: np.ndarray,
    is_class: np.ndarray,
    now: np.ndarray,
    following: np.ndarray,
) -> np.ndarray:
    """U = D^-½ Ŷ, which has Ŷ's argmax and obeys U ← αD⁻¹(A + I)U + (1 − α)U⁰.

    Only the rows of nodes with an edge and a label are left valid.
    """
    starts, columns, weights, _, scores = entries
    thresholds, one = load(lane_thresholds, 0), filled(1)
    nodes = np.flatnonzero(starts[1:] != starts[:-1]).astype(np.uint32)
    for node in nodes:
        store(now, node, filled(0))
        if seeds[node] >= 0:
            degree = one
            for entry in range(starts[node], starts[node + 1]):
                degree = degree + where_above(
                    filled(scores[entry]), thresholds, filled(weights[entry])
                )
            store(now, node, load(is_class, seeds[node]) / sqrt(degree))
    for turn in range(ROUNDS):
        for node in nodes if turn < ROUNDS - 1 else nodes[y[nodes] >= 0]:
            total, degree = load(now, node), one
            for entry in range(starts[node], starts[node + 1]):
                for lane in range(0, WIDTH, LINE_BYTES // 4):
                    prefetch(now, columns[entry + LOOK_AHEAD], lane)
                weight = where_above(filled(scores[entry]), thresholds, filled(weights[entry]))
                total, degree = total + weight * load(now, columns[entry]), degree + weight
            total = total * filled(ALPHA) / degree
            if seeds[node] >= 0:
                total = total + load(is_class, seeds[node]) * filled(1 - ALPHA) / sqrt(degree)
            store(following, node, total)
        now, following = following, now
    return now


@compiled(nogil=True)
def _count(
    scores: np.ndarray,
    starts: np.ndarray,
    seeds: np.ndarray,
    y: np.ndarray,
    classes: int,
    graphs: int,
) -> np.ndarray:
    """A tie is wrong, and so is a node that no label reaches."""
    correct = np.zeros(graphs, np.int64)
    for node in np.flatnonzero(y >= 0):
        for graph in range(graphs):
            if starts[node] == starts[node + 1]:
                correct[graph] += seeds[node] >= 0 or classes == 1
                continue
            row, as_high = scores[node, graph * classes : (graph + 1) * classes], 0
            own = row[y[node]]
            for label in range(len(row)):
                as_high += row[label] >= own
            correct[graph] += as_high == 1
    return correct
