"""k-means within each of many groups, a batch of groups at a time."""

from itertools import groupby

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import tensor

ROUNDS = 12


def kmeans(groups: list[torch.Tensor], counts: list[int], seed: int) -> list[torch.Tensor]:
    """Each point's cluster among the `counts[g]` of its group g, which has at least that many
    points: a k-means++ start and Lloyd's rounds. No cluster is empty."""
    device, width = groups[0].device, groups[0].shape[1]
    largest_first = sorted(range(len(groups)), key=lambda g: (counts[g], -len(groups[g])))
    batches = []
    for count, same in groupby(largest_first, counts.__getitem__):
        members = list(same)
        values = len(groups[members[0]]) * 2 * max(width, count)
        batches += [members[block] for block in row_blocks(len(members), values, device)]

    def clustered(batch: list[int]) -> list[torch.Tensor]:
        rngs = [np.random.default_rng([seed, g]) for g in batch]
        found = _batch([groups[g] for g in batch], counts[batch[0]], rngs)
        return [row[: len(groups[g])] for g, row in zip(batch, found, strict=True)]

    clusters: dict[int, torch.Tensor] = {}
    for batch, found in zip(batches, thread_map(clustered, batches, device), strict=True):
        clusters |= dict(zip(batch, found, strict=True))
    return [clusters[g] for g in range(len(groups))]


def _batch(groups: list[torch.Tensor], k: int, rngs: list[np.random.Generator]) -> torch.Tensor:
    """groups × points. The padding of the smaller groups is in the extra cluster k."""
    points = pad_sequence(groups, batch_first=True)
    sizes, device = [len(group) for group in groups], points.device
    is_padding = tensor(np.arange(points.shape[1]) >= np.array(sizes)[:, None], device)
    centres = _seeds(points, sizes, is_padding, k, rngs)
    names, cluster = torch.arange(k, device=device)[:, None], is_padding.long() - 1
    for _ in range(ROUNDS):
        distances = torch.baddbmm(centres.square().sum(2)[:, None], points, centres.mT, alpha=-2)
        previous, cluster = cluster, distances.min(2).indices.masked_fill_(is_padding, k)
        members = (cluster[:, None] == names).float()
        # Identical points leave clusters empty. Each then takes one point of the largest.
        for group, empty in (members.sum(2) == 0).nonzero().tolist():
            largest = members[group].sum(1).argmax()
            point = members[group, largest].argmax()
            cluster[group, point] = empty
            members[group, largest, point], members[group, empty, point] = 0, 1
        if torch.equal(previous, cluster):
            break
        centres = members @ points / members.sum(2, keepdim=True)
    return cluster


def _seeds(
    points: torch.Tensor,
    sizes: list[int],
    is_padding: torch.Tensor,
    k: int,
    rngs: list[np.random.Generator],
) -> torch.Tensor:
    every = torch.arange(len(points), device=points.device)
    lengths, seeds = points.square().sum(2), []
    nearest = (~is_padding) * 1e30
    clocks = np.ones(nearest.shape, np.float32)
    for _ in range(k):
        # The earliest of exponential clocks draws a point in proportion to its distance.
        for row, size, rng in zip(clocks, sizes, rngs, strict=True):
            rng.standard_exponential(dtype=np.float32, out=row[:size])
        drawn = (nearest / tensor(clocks + 1e-8, points.device)).argmax(1)
        seeds.append(points[every, drawn])
        distances = (
            lengths + lengths[every, drawn, None] - 2 * (seeds[-1][:, None] @ points.mT)[:, 0]
        )
        nearest = torch.minimum(nearest, distances.clamp_min_(1e-12))
        nearest[every, drawn] = 0
    return torch.stack(seeds, 1)
