import numpy as np
import pytest
import torch

from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
from graphdecant.teachers.validation import Validator


@pytest.fixture(scope="module")
def judge():
    return Validator(Task.build(community_graph(12_000, 10, 2, 4)))


def calibrated_logits(judge):
    """With unit noise around 2 · one-hot, the true log odds are twice the observation."""
    noise = torch.randn(len(judge.labels), 4, generator=torch.Generator().manual_seed(0))
    return 2 * (2 * torch.eye(4)[judge.labels] + noise) + torch.bincount(judge.labels).log()


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_sharpness_undoes_any_scale(judge, scale):
    logits = calibrated_logits(judge)
    assert judge.inverse_temperature(logits * scale) * scale == pytest.approx(1, abs=0.08)
    assert judge.score(logits * scale) == pytest.approx(judge.score(logits), abs=1e-3)


def test_random_validation_labels_do_not_blunt_the_robust_sharpness(judge, monkeypatch):
    logits, rng = calibrated_logits(judge), np.random.default_rng(0)
    count = len(logits)
    noisy = np.where(rng.random(count) < 0.4, rng.integers(4, size=count), judge.labels)
    monkeypatch.setattr(judge, "labels", torch.tensor(noisy))
    assert judge.inverse_temperature(logits) < 0.4
    assert judge.robust_inverse_temperature(logits) == pytest.approx(1, abs=0.3)
