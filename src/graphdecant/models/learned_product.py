"""Sparse products whose values are learned, with no row of messages for each edge."""

from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch

from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import csr_tensor
from graphdecant.models.layers import Reweighted


class LearnedProduct:
    """`self(values, other)` is the pattern with `values`, times `other`. Both get a gradient."""

    def __init__(self, pattern: sp.csr_array, device: torch.device) -> None:
        self.pattern = SparseMatrix(pattern, device)
        self.reweighted = Reweighted(self.pattern)

    @cached_property
    def places(self) -> torch.Tensor:
        return csr_tensor(self.pattern.matrix, self.pattern.device)

    def __call__(self, values: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        return _Product.apply(values.contiguous(), other.contiguous(), self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, values: torch.Tensor, other: torch.Tensor, product: LearnedProduct
    ) -> torch.Tensor:
        context.product, pattern = product, product.pattern
        context.save_for_backward(values, other)
        return torch.nn.functional.embedding_bag(
            pattern.indices,
            other.detach(),
            pattern.indptr,
            mode="sum",
            per_sample_weights=values.detach(),
            include_last_offset=True,
        )

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (values, other), product = context.saved_tensors, context.product
        gradient = gradient.contiguous()
        gradients = torch.sparse.sampled_addmm(product.places, gradient, other.T, beta=0).values()
        if not context.needs_input_grad[1]:
            return gradients, None, None
        return gradients, product.reweighted.of(values.detach()).T @ gradient, None
