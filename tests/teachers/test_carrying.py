import numpy as np
import pytest
import torch

from graphdecant._ops.logistic import Linear
from graphdecant.teachers.carrying import PLACEMENTS, Carrier


def teacher(width, classes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = (width, 1, classes), (1, classes)
    return Linear(*(torch.randn(shape, generator=generator) for shape in shapes))


def carrier(model):
    scales = torch.linspace(0.2, 3, len(model.weight))
    data = torch.randn(500, len(scales), generator=torch.Generator().manual_seed(1)) * scales + 1
    return Carrier(model, data, seed=0), data


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_each_class_leads_all_others_by_one_margin_at_its_points(placement):
    model = teacher(20, 4)
    logits = model.logits(carrier(model)[0].points(np.full(4, 3), placement))[:, 0]
    own = torch.eye(4, dtype=bool).repeat_interleave(3, 0)
    leads = (logits[own][:, None] - logits)[~own]
    assert leads.min() > 0
    np.testing.assert_allclose(leads, leads[0].item(), rtol=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_a_classifier_of_the_points_decides_as_the_teacher_does(seed):
    model = teacher(20, 4, seed)
    placed, data = carrier(model)
    points, labels = placed.points(np.full(4, 5), PLACEMENTS[0]), np.arange(4).repeat(5)
    mean = points.mean(0)
    student = torch.linalg.pinv(points - mean, rtol=1e-4) @ torch.eye(4)[labels]
    agrees = ((data - mean) @ student).argmax(1) == model.logits(data)[:, 0].argmax(1)
    assert agrees.float().mean() > 0.995


def test_the_points_show_the_mean_and_spread_that_the_teacher_does_not_see():
    model = teacher(8, 2)
    model.weight[1:] = 0
    placed, data = carrier(model)
    points = placed.points(np.array([10, 12]), PLACEMENTS[0])[:10, 1:]
    torch.testing.assert_close(points.mean(0), data.mean(0)[1:], atol=1e-3, rtol=0)
    torch.testing.assert_close(
        points.T.cov(correction=0), data[:, 1:].T.cov(correction=0), atol=1e-2, rtol=0
    )


def test_too_few_dimensions_are_skewed():
    assert not carrier(teacher(40, 5))[0].is_skewed
    assert carrier(teacher(3, 5))[0].is_skewed
