import numpy as np
import torch

from graphdecant.data.target import Classification
from graphdecant.models.auto.examples import Examples
from graphdecant.models.auto.trees import Trees, fit_trees


def test_the_last_bit_of_a_mean_changes_no_output():
    rng = np.random.default_rng(0)
    means = rng.integers(0, 4, (300, 3)) / 3
    y = torch.tensor(means.sum(1) + rng.normal(0, 0.3, 300) > 1.5).long()

    def summed_anew():
        return torch.tensor(means + rng.choice([-1e-7, 0, 1e-7], means.shape)).float()

    examples = Examples(summed_anew(), y)
    trees = fit_trees(examples, examples, Classification(2), 20, 0)[0]
    found = trees(summed_anew())
    assert (found.argmax(1) == y).float().mean() > 0.8
    assert found.equal(
        Trees.from_state(trees.state() | {"start": trees.start.numpy()})(examples.rows)
    )
