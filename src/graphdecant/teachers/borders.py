"""Points on either side of the borders between classes, where the data really meets them."""

import numpy as np

from graphdecant._ops.logistic import Design, Linear
from graphdecant._ops.means import group_means
from graphdecant._ops.tensors import tensor
from graphdecant.teachers.carrying import Anchors

DEPTH = 0.5
"""How far into its class a point lies, as a share of the way to that class's nodes."""
MAX_DISTANCE = 0.4


def border_anchors(teacher: Linear, data: Design, counts: np.ndarray) -> Anchors | None:
    """Anchors for counts[k] points of each class k, class after class.

    A class spends its points on the rivals that it is most often confused with. Unlike a point
    where all classes meet, this suits ordered classes, and more classes than dimensions. None if
    some class has no border within the data.
    """
    logits = teacher.logits(data)[:, 0]
    top, leaders = logits.topk(2)
    first, second = leaders.T.cpu().numpy()
    classes, lead = len(counts), (top[:, 0] - top[:, 1]).cpu().numpy().astype(np.float64)
    keys = np.minimum(first, second) * classes + np.maximum(first, second)
    keys, border = np.unique(keys, return_inverse=True)
    sides = np.stack(np.divmod(keys, classes))
    closeness = np.bincount(border, 1 / (1 + lead) ** 2)
    picks = []
    for label, count in enumerate(counts):
        side, near = np.nonzero(sides == label)
        if not len(near):
            return None
        claims = np.sqrt(closeness[near])[:, None] / (np.arange(count) + 0.5)
        seats = np.bincount(np.argsort(-claims.ravel(), kind="stable")[:count] // count)
        taken = np.flatnonzero(seats)
        picks.append([near[taken], side[taken], seats[taken]])
    device = logits.device
    chosen, side, sizes = np.concatenate(picks, 1)
    ours, theirs = (tensor(sides[s, chosen], device) for s in (side, 1 - side))
    middles = group_means(data, tensor(border, device), len(keys))[tensor(chosen, device)]
    normals = (teacher.weight[:, 0, ours] - teacher.weight[:, 0, theirs]).T
    slope = normals.norm(dim=1).clamp_min(1e-12)
    height = (middles * normals).sum(1) + teacher.bias[0, ours] - teacher.bias[0, theirs]
    typical_lead = slope.new_tensor(np.bincount(border, lead) / np.bincount(border))[chosen]
    distance = (DEPTH * typical_lead / slope).clamp(max=MAX_DISTANCE)
    places = middles + ((distance - height / slope) / slope)[:, None] * normals
    facing = np.ones((2, len(keys)), int)
    facing[side, chosen] = sizes
    return Anchors(places, sizes, facing.min(0)[chosen])
