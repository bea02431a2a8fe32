"""Narrow dense stand-ins for wide or sparse features."""

import torch

from graphdecant._ops.sparse import operand
from graphdecant._utils.types import Features

SAMPLE_ROWS = 20_000
OVERSAMPLING = 8
POWER_STEPS = 2


def principal_directions(x: Features, width: int, seed: int = 0) -> torch.Tensor:
    """features × width: the leading right singular vectors of a sample of rows, randomised.

    There are fewer columns when `x` has fewer rows or columns than `width`. A stored denoiser that
    searches for neighbours repeats this at each `transform`, so the draw and the steps are fixed.
    """
    sample = operand(x[:: -(-x.shape[0] // SAMPLE_ROWS)])
    span = min(width + OVERSAMPLING, *sample.shape)
    generator = torch.Generator().manual_seed(seed)
    basis = sample.T @ torch.randn(sample.shape[0], span, generator=generator)
    for _ in range(POWER_STEPS):
        basis = sample.T @ (sample @ torch.linalg.qr(basis).Q)
    basis = torch.linalg.qr(basis).Q
    projected = sample @ basis
    rotation = torch.linalg.eigh((projected.T @ projected).double()).eigenvectors
    return basis @ rotation.flip(1)[:, :width].float()


def unit_rows(matrix: torch.Tensor) -> torch.Tensor:
    """Rows of length 1; zero rows stay zero."""
    return matrix / torch.linalg.vector_norm(matrix, dim=-1, keepdim=True).clamp_min(1e-12)
