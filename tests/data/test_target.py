import numpy as np
import pytest
import torch

from graphdecant.data.metrics import TASK_METRICS
from graphdecant.data.target import Classification, Multilabel, Regression, Target

Y = torch.tensor([0] * 6 + [1] * 2 + [3])
LOGITS = torch.tensor(np.random.default_rng(0).standard_normal((9, 4)), dtype=torch.float32)


@pytest.mark.parametrize("metric", TASK_METRICS["classification"])
def test_hard_labels_their_one_hot_rows_and_their_weights_give_one_loss(metric):
    target, one_hot = Classification(4, metric), torch.eye(4)[Y]
    weight = target.sample_weight(Y)
    assert weight.mean().item() == pytest.approx(1)
    torch.testing.assert_close(target.sample_weight(one_hot), weight)
    expected = -(target.link(LOGITS).log()[range(9), Y] * weight).mean()
    for labels in (Y, one_hot):
        torch.testing.assert_close(target.loss(LOGITS, labels), expected)
        torch.testing.assert_close(target.loss(LOGITS, labels, 5 * weight), expected)


def test_under_a_balanced_metric_soft_labels_pull_a_constant_model_to_no_class():
    logits = torch.zeros(1, 2, requires_grad=True)
    soft = torch.tensor([[0.9, 0.1], [0.7, 0.3]] * 10)
    Classification(2, "balanced-accuracy").loss(logits.expand(20, 2), soft).backward()
    assert logits.grad.abs().max() < 1e-6


def test_a_sample_keeps_each_class_in_proportion_and_a_rare_one_at_all():
    y = np.random.default_rng(0).permutation(np.repeat([-1, 0, 1, 3], [50, 700, 299, 1]))
    target = Classification(4)
    nodes = target.sample(y, np.flatnonzero(target.known(y)), 100, seed=0)
    assert np.bincount(y[nodes]).tolist() == [70, 30, 0, 1]
    assert (np.diff(nodes) > 0).all()


@pytest.mark.parametrize(
    ("target", "y"),
    [
        (Classification(4), Y),
        (Regression.fit(np.arange(9.0)), LOGITS[:, 3]),
        (Multilabel.fit(np.eye(4)[Y]), torch.eye(4)[Y]),
    ],
)
def test_each_loss_has_the_residual_of_its_link_as_gradient(target, y):
    outputs = LOGITS[:, : target.num_outputs].clone().requires_grad_()
    target.losses(outputs, y).sum().backward()
    predictions = target.link(outputs.detach())
    torch.testing.assert_close(outputs.grad, predictions - target.columns(y))
    torch.testing.assert_close(target.link(target.inverse_link(predictions)), predictions)
    assert target.score(target.inverse_link(target.columns(y)), y) == pytest.approx(1)
    assert Target.from_state(target.state()) == target


@pytest.mark.parametrize("metric", ["r2", "mae"])
def test_a_numbers_gradients_are_those_of_its_losses(metric):
    target, y = Regression(metric=metric), torch.tensor([0.0, 1.0, -2.0])
    outputs = torch.tensor([[0.01], [3.0], [-2.5]], requires_grad=True)
    expected = torch.autograd.grad(target.losses(outputs, y).sum(), outputs)[0]
    torch.testing.assert_close(target.gradients(outputs, y), expected)
