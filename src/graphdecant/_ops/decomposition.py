"""Truncated decompositions: of wide features, and of sparse symmetric matrices."""

from typing import Literal

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh

from graphdecant._ops.sparse import as_matrix
from graphdecant._utils.types import Features

SAMPLE_ROWS = 20_000
OVERSAMPLING = 8
POWER_STEPS = 2
TOLERANCE = 1e-4


def principal_directions(x: Features, width: int, seed: int = 0) -> torch.Tensor:
    """features × width: the leading right singular vectors of a sample of rows, randomised.

    There are fewer columns when `x` has fewer rows or columns than `width`. A stored denoiser that
    searches for neighbours repeats this at each `transform`, so the draw and the steps are fixed.
    """
    sample = as_matrix(x[:: -(-x.shape[0] // SAMPLE_ROWS)])
    span = min(width + OVERSAMPLING, *sample.shape)
    generator = torch.Generator().manual_seed(seed)
    basis = sample.T @ torch.randn(sample.shape[0], span, generator=generator)
    for _ in range(POWER_STEPS):
        basis = sample.T @ (sample @ torch.linalg.qr(basis).Q)
    basis = torch.linalg.qr(basis).Q
    projected = sample @ basis
    rotation = torch.linalg.eigh((projected.T @ projected).double()).eigenvectors
    return basis @ rotation.flip(1)[:, :width].float()


def eigenpairs(
    matrix: sp.csr_array, count: int, which: Literal["LA", "SA", "LM"]
) -> tuple[np.ndarray, np.ndarray]:
    """The largest ("LA"), smallest ("SA") or largest in magnitude ("LM"), the extreme first."""
    size = matrix.shape[0]
    if not count or not matrix.nnz:
        return np.zeros(min(count, size), np.float32), np.eye(size, min(count, size), dtype="f")
    if size <= 4 * count + 20:  # hardly more than the Lanczos basis would be
        values, vectors = np.linalg.eigh(matrix.toarray())
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(matrix, count, which=which, v0=start, tol=TOLERANCE, rng=0)
    key = {"LA": -values, "SA": values, "LM": -np.abs(values)}[which]
    order = np.argsort(key, kind="stable")[:count]
    return values[order].astype(np.float32), np.ascontiguousarray(vectors[:, order], np.float32)


def l2_normalise(matrix: torch.Tensor) -> torch.Tensor:
    """Rows of length 1; zero rows stay zero."""
    return matrix / torch.linalg.vector_norm(matrix, dim=-1, keepdim=True).clamp_min(1e-12)
