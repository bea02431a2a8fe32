import numpy as np
import pytest
import torch

from graphdecant.denoisers.posterior.mixture import Mixture


@pytest.mark.parametrize("share", [0.0, 0.2, 0.5, 0.8])
def test_the_share_and_the_density_ratio_of_gaussians_are_recovered(share):
    """N(μ, I) over N(0, I) is exp(μ·s − |μ|²/2)."""
    rng, shift = np.random.default_rng(0), np.array([[2.0], [-1.0], [0.0]])
    edges = rng.normal(size=(3, 20_000)) + shift * (rng.random(20_000) >= share)
    found = Mixture.fit(torch.tensor(edges), torch.tensor(rng.normal(size=(3, 20_000))))
    assert found.share == pytest.approx(share, abs=0.03)
    np.testing.assert_allclose(found.weights, shift[:, 0], atol=0.25)
    assert found.offset == pytest.approx(-2.5, abs=0.4)
