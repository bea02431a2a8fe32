"""The two terms of ELU-GCN's contrastive loss."""

import math

import torch


def pair_contrast(
    first: torch.Tensor, second: torch.Tensor, elu: torch.Tensor, temperature: float
) -> torch.Tensor:
    """−log(Pos / (Pos + Neg)), which is 0 if either set of nodes is empty.

    Pos is the mean of exp(cos(firstᵢ, secondᵢ) / τ) over the nodes in the mask `elu`, and Neg the
    same over the others: the branches should agree on the ELU set and differ outside it.
    """
    inside = int(elu.sum())
    if inside in (0, len(elu)):
        return first.new_zeros(())
    lengths = (first.square().sum(1) * second.square().sum(1)).clamp(min=1e-16).rsqrt()
    similarity = (first * second).sum(1) * lengths / temperature
    log_ratio = similarity[~elu].logsumexp(0) - similarity[elu].logsumexp(0)
    return torch.nn.functional.softplus(log_ratio + math.log(inside / (len(elu) - inside)))


def mean_entropy(logits: torch.Tensor) -> torch.Tensor:
    """−Σ p log p of each row's softmax, averaged."""
    logs = logits.T.contiguous().log_softmax(0)  # a softmax along few classes is not vectorised
    return -(logs.exp() * logs).sum() / len(logits)
