"""The label-propagation search for RobGC's two thresholds (Eq. 12 and 13)."""

from itertools import product

import numpy as np

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.jit import compiled
from graphdecant._utils.openmp import num_threads
from graphdecant.denoisers.robgc.edits import Edits, ScoredPairs

ALPHA = 0.9
ROUNDS = 10
LANES = 16
"""Rows are padded to a multiple of this, so that their loops are vector code to the end."""
STATE_VALUES = 1 << 24
"""The most label scores held at once. A large graph takes its values of ε₂ in several batches."""
MAX_JOBS = 8
"""Threads at most, as each holds four such states."""

Entries = tuple[np.ndarray, ...]


def grid(scores: np.ndarray, size: int) -> np.ndarray:
    """Evenly spaced thresholds from the least score to the greatest."""
    low, high = (scores.min(), scores.max()) if len(scores) else (-1, 1)
    return np.linspace(low, high, size, dtype=np.float32)


def count_correct(
    edits: Edits, keep_above: np.ndarray, add_above: np.ndarray, y: np.ndarray, support: np.ndarray
) -> np.ndarray:
    """For each (ε₁, ε₂), how many labels in `y` propagation from the `support` nodes gets right.

    `y` is -1 on nodes that do not count. The graphs of one ε₁ propagate side by side, each in its
    own columns, over one list of edges in which an added edge skips the graphs that lack it.
    """
    classes, seeds = int(y.max()) + 1, np.where(support, y, -1)
    rows, columns, weights, keeping, adding = _entries(edits.edges, edits.additions)
    correct = np.empty((len(keep_above), len(add_above)), np.int64)
    batch = max(1, STATE_VALUES // (edits.num_nodes * classes))
    jobs = min(num_threads(), MAX_JOBS)

    def fill(place: tuple[int, int]) -> None:
        first, job = place
        thresholds = add_above[first : first + batch]
        lane_thresholds = np.repeat(thresholds, classes)
        lane_thresholds = np.pad(lane_thresholds, (0, -len(lane_thresholds) % LANES), "edge")
        work = np.empty((4, edits.num_nodes, len(lane_thresholds)), np.float32)
        for row in range(job, len(keep_above), jobs):
            used = np.flatnonzero((keeping > keep_above[row]) & (adding > thresholds.min()))
            chosen = (rows[used], columns[used], weights[used], adding[used])
            scores = _propagate(chosen, lane_thresholds, seeds, classes, work)
            correct[row, first : first + batch] = _count(scores, y, classes, len(thresholds))

    thread_map(fill, list(product(range(0, len(add_above), batch), range(jobs))))
    return correct


def _entries(edges: ScoredPairs, additions: ScoredPairs) -> Entries:
    """Both directions of all pairs by row: ends, weight, and the scores for ε₁ and for ε₂."""
    rows = np.r_[edges.rows, additions.rows].astype(np.uint32)
    columns = np.r_[edges.columns, additions.columns].astype(np.uint32)
    values = (
        np.r_[edges.weights, additions.weights],
        np.r_[edges.scores, np.full_like(additions.scores, np.inf)],
        np.r_[np.full_like(edges.scores, np.inf), additions.scores],
    )
    parts = (np.r_[rows, columns], np.r_[columns, rows], *(np.tile(part, 2) for part in values))
    order = np.argsort(parts[0], kind="stable")
    return tuple(part[order] for part in parts)


@compiled(nogil=True, fastmath={"contract"}, error_model="numpy")
def _propagate(
    entries: Entries, lane_thresholds: np.ndarray, seeds: np.ndarray, classes: int, work: np.ndarray
) -> np.ndarray:
    """U = D^-½ Ŷ, which has Ŷ's argmax and obeys U ← αD⁻¹(A + I)U + (1 − α)U⁰.

    One flat loop over the entries runs twice as fast as a loop for each row, whose uneven length
    keeps the processor from reading ahead.
    """
    rows, columns, weights, scores = entries
    now, total, damping, start = work[0], work[1], work[2], work[3]
    (count, width), zero = now.shape, np.float32(0)
    total[:] = 1
    for entry in range(len(rows)):
        node, weight, score = rows[entry], weights[entry], scores[entry]
        for k in range(width):
            total[node, k] += weight if score > lane_thresholds[k] else zero
    now[:] = 0
    for node in range(count):
        for k in range(seeds[node], width if seeds[node] >= 0 else -1, classes):
            now[node, k] = 1 / np.sqrt(total[node, k])
        for k in range(width):
            damping[node, k] = np.float32(ALPHA) / total[node, k]
            start[node, k] = np.float32(1 - ALPHA) * now[node, k]
            total[node, k] = now[node, k]
    for _ in range(ROUNDS):
        for entry in range(len(rows)):
            node, other, weight, score = rows[entry], columns[entry], weights[entry], scores[entry]
            for k in range(width):
                total[node, k] += (weight if score > lane_thresholds[k] else zero) * now[other, k]
        for node in range(count):
            for k in range(width):
                now[node, k] = total[node, k] = total[node, k] * damping[node, k] + start[node, k]
    return now


@compiled()
def _count(scores: np.ndarray, y: np.ndarray, classes: int, graphs: int) -> np.ndarray:
    """A tie is wrong, and so is a node that no label reaches."""
    correct = np.zeros(graphs, np.int64)
    for node in np.flatnonzero(y >= 0):
        for graph in range(graphs):
            own, as_high = scores[node, graph * classes + y[node]], 0
            for label in range(classes):
                as_high += scores[node, graph * classes + label] >= own
            correct[graph] += as_high == 1
    return correct
