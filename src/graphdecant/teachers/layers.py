"""Layers for the small networks that guide choices. They draw from a generator of their own."""

import torch
from torch import nn


def linear(inputs: int, outputs: int, generator: torch.Generator, bias: bool = True) -> nn.Linear:
    """torch's usual start, with global random state left alone."""
    layer = nn.Linear(inputs, outputs, bias, device="meta")
    for name, unfilled in list(layer.named_parameters()):  # `to_empty` would import SymPy
        values = torch.empty(unfilled.shape, dtype=unfilled.dtype, device="cpu")
        values.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
        setattr(layer, name, nn.Parameter(values))
    return layer
