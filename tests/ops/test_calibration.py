import numpy as np
import pytest
import torch

from graphdecant._ops.calibration import fit_temperature


def drawn(count, classes, signal):
    rng = np.random.default_rng(0)
    logits = signal * rng.standard_normal((count, classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return torch.tensor(logits, dtype=torch.float32), torch.tensor(y)


@pytest.mark.parametrize("scale", [1e-4, 3, 1e4])
@pytest.mark.parametrize(("classes", "signal"), [(2, 0.3), (4, 2), (40, 30)])
def test_the_temperature_is_the_best_on_a_fine_grid(classes, signal, scale):
    logits, y = drawn(400, classes, signal)
    soft = torch.full_like(logits, 1 / 402 / (classes - 1)).scatter_(1, y[:, None], 401 / 402)
    best = min(
        np.geomspace(0.2, 20, 1000),
        key=lambda t: torch.nn.functional.cross_entropy(logits.double() / t, soft.double()),
    )
    assert fit_temperature(scale * logits, y) == pytest.approx(scale * best, rel=0.01)


def test_rows_without_weight_have_no_say():
    logits, y = drawn(8000, 4, 2)
    first = torch.arange(8000) < 4000
    logits[first] *= 3
    assert fit_temperature(logits, y, first.float()) == pytest.approx(3, rel=0.06)
    assert fit_temperature(logits, y, (~first).float()) == pytest.approx(1, rel=0.06)


def test_eight_right_answers_give_nine_tenths_not_certainty():
    logits = torch.eye(2).repeat(4, 1)
    temperature = fit_temperature(logits, torch.tensor([0, 1] * 4))
    assert (logits / temperature).softmax(1).max().item() == pytest.approx(0.9, abs=1e-3)


def test_logits_that_say_nothing_are_left_and_wrong_ones_flattened():
    assert fit_temperature(torch.ones(5, 1), torch.zeros(5, dtype=torch.long)) == 1
    assert 1e3 < fit_temperature(torch.eye(2), torch.tensor([1, 0])) < np.inf
