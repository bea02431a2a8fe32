"""Gathering, counting and sorting the values of long vectors, as passes."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, sum_blocks
from graphdecant._ops.blocks import block_values, row_blocks
from graphdecant._ops.merging import MAX_RUNS, packed

SAMPLES_A_RUN = 256
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def take(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`values[places]` for a matrix, or for a vector, whose items may be long texts."""
    blocks = row_blocks(len(places), values[:1].nbytes // 4)
    return map_blocks(lambda block: values.take(places[block], axis=0), blocks)


def count_where(test: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> int:
    return int(sum_blocks(lambda b: np.count_nonzero(test(values[b])), row_blocks(len(values), 1)))


def sort(
    values: np.ndarray, *, descending: bool = False, above: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The floats in order, and where each came from. Equal ones keep their order.

    Runs are sorted one by one, and then merged in stretches. With `above`, the others drop out.
    """
    step = max(block_values() // 8, -(-len(values) // MAX_RUNS), 1)
    runs = [slice(run, run + 1) for run in range(max(-(-len(values) // step), 1))]
    sign, place_type = -1 if descending else 1, sp.get_index_dtype(maxval=len(values))

    def members(run: slice) -> np.ndarray:
        places = np.arange(run.start * step, min(run.stop * step, len(values)), dtype=place_type)
        return places if above is None else places[values.take(places) > above]

    def sorted_run(run: slice) -> tuple[np.ndarray, np.ndarray]:
        places = members(run)
        keys = sign * values.take(places)
        order = _stable_order(keys)
        return keys.take(order), places.take(order)

    bounds = np.r_[0, np.cumsum(map_blocks(lambda run: np.array([len(members(run))]), runs))]
    keys, places = map_blocks(sorted_run, runs, bounds)
    cuts = _cuts(keys, bounds, step)

    def merged(stretch: slice) -> tuple[np.ndarray, np.ndarray]:
        parts = list(map(slice, cuts[stretch.start], cuts[stretch.stop]))
        found, origins = (np.concatenate([all_[part] for part in parts]) for all_ in (keys, places))
        order = _stable_order(found)
        return sign * found.take(order), origins.take(order)

    stretches = (slice(stretch, stretch + 1) for stretch in range(len(cuts) - 1))
    return map_blocks(merged, stretches, (cuts - bounds[:-1]).sum(1))


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """NumPy's own stable sort of floats is several times slower than two vectorised ones."""
    order = np.argsort(keys)
    ordered = keys.take(order)
    ranks = np.zeros(len(keys), np.int64)
    np.cumsum(ordered[1:] > ordered[:-1], out=ranks[1:])
    return np.sort(packed(ranks, order)) & 0xFFFFFFFF


def _cuts(keys: np.ndarray, bounds: np.ndarray, step: int) -> np.ndarray:
    """Stretches + 1 × runs: where each stretch of about `step` keys starts in each sorted run.

    A stretch starts at a sampled key's very place, so a flood of equal keys is cut as well.
    """
    stride = max(step // SAMPLES_A_RUN, 1)
    pivots = stride * np.argsort(keys[::stride], kind="stable")[:: step // stride][1:]
    cuts = np.empty((len(pivots), len(bounds) - 1), np.int64)
    for run, (start, stop) in enumerate(pairwise(bounds)):
        low, high = (start + keys[start:stop].searchsorted(keys[pivots], s) for s in _SIDES)
        cuts[:, run] = pivots.clip(low, high)
    return np.vstack([bounds[:-1], cuts, bounds[1:]])
