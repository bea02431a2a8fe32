import pytest
import torch

from graphdecant._ops.adam import Adam


@pytest.mark.parametrize("decoupled", [False, True])
def test_the_steps_are_those_of_torchs_own_class(decoupled):
    def stepped(optimiser_of):
        generator = torch.Generator().manual_seed(0)
        a, b, idle = (torch.randn(3, 5, generator=generator).requires_grad_() for _ in range(3))
        groups = [{"params": [a]}, {"params": [b, idle], "weight_decay": 0.0}, {"params": []}]
        optimiser = optimiser_of(groups)
        for step in range(5):
            optimiser.param_groups[0]["lr"] = 0.1 / (1 + step)
            optimiser.zero_grad()
            (a * b - 1).square().sum().backward()
            optimiser.step()
        return torch.cat([a, b, idle])

    stock = torch.optim.AdamW if decoupled else torch.optim.Adam
    assert torch.equal(
        stepped(lambda groups: Adam(groups, 0.03, 0.2, decoupled=decoupled)),
        stepped(lambda groups: stock(groups, 0.03, weight_decay=0.2, fused=True)),
    )
