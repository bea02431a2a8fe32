"""What a small graph's class probabilities are true to."""

from dataclasses import replace

import torch

from graphdecant._utils.types import State
from graphdecant.condensers.partition.prototypes import Pool, SmallGraph
from graphdecant.data.metrics import RANKING

CLEAR_SPREAD = 2.0
"""Of the log odds among real nodes. With much less, weight decay flattens a network's ranking."""
MAX_SHARPENING = 4.0
SELDOM = 0.5
"""A class is given up if it is predicted less than this share as often as it occurs."""


def with_calibration(small: SmallGraph, pool: Pool) -> tuple[SmallGraph, State]:
    """The graph, and the "rates" and "temperature" that calibrate a network which learns it.

    Under a ranking metric, the faint probabilities of a class that is given up are made clear:
    sharper, and such that it is predicted as often as it occurs. Their order stays.
    """
    validator, logits, factor = pool.validator, pool.teacher.validation_logits, 1.0
    if small.softening:
        logits = pool.teacher.probe.validation_logits
        logits = logits * validator.inverse_temperature(logits)
        factor = 1 / small.softening
    elif pool.target.metric in RANKING and pool.target.num_outputs == 2:
        counts = torch.bincount(validator.labels, minlength=2)
        rare = int(counts.argmin())
        odds = (logits[:, rare] - logits[:, 1 - rare]).sort(descending=True).values
        if (odds > 0).sum() < SELDOM * counts[rare] and odds[0] > odds[-1]:
            offsets = logits.new_zeros(2)
            offsets[rare] = -odds[counts[rare]]
            factor = float((CLEAR_SPREAD / odds.std()).clamp(1, MAX_SHARPENING))
            small, logits = (
                replace(small, logits=factor * (small.logits + offsets)),
                logits + offsets,
            )
    return small, {"rates": validator.implied_rates(logits), "temperature": factor}
