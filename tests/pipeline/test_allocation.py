import re

import numpy as np
import pytest

from graphdecant import InputError
from graphdecant.pipeline.allocation import BUDGETS, Allocation, condensed_size


def condensed_labels(counts, size, budget):
    return Allocation(counts, size, budget).labels(size)


def test_size_is_exact_and_ratio_is_of_the_labelled_training_nodes():
    assert condensed_size(17, None, 200, 4) == 17
    assert condensed_size(None, 0.137, 200, 4) == 27
    assert condensed_size(None, None, 200, 4) is None


@pytest.mark.parametrize(
    ("size", "ratio", "message"),
    [
        (3, None, "size is 3; it must be a whole number from 4 (the number of classes) to 200"),
        (201, None, "size is 201"),
        (10.5, None, "size is 10.5"),
        (None, 0.01, "ratio 0.01 of the labelled training nodes is size 2"),
        (None, 1.5, "ratio is 1.5"),
        (None, float("nan"), "ratio is nan"),
        (10, 0.1, "give size or ratio, not both"),
    ],
)
def test_an_impossible_size_is_refused(size, ratio, message):
    with pytest.raises(InputError, match=re.escape(message)):
        condensed_size(size, ratio, 200, 4)


def test_exact_shares():
    counts = np.array([600, 1, 300, 100])
    assert np.bincount(condensed_labels(counts, 11, "proportional")).tolist() == [6, 1, 3, 1]
    assert np.bincount(condensed_labels(counts, 11, "equal")).tolist() == [4, 1, 3, 3]
    with pytest.raises(InputError, match="budget is 'fair'"):
        condensed_labels(counts, 11, "fair")


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("seed", range(5))
def test_every_size_is_met_and_no_class_is_lost_or_overdrawn(seed, budget):
    counts = np.random.default_rng(seed).geometric(0.15, 6)
    before = np.ones(6)
    for size in range(6, counts.sum() + 1):
        seats = np.bincount(condensed_labels(counts, size, budget))
        assert seats.sum() == size
        assert ((before <= seats) & (seats <= counts)).all()
        before = seats
