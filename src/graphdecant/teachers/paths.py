"""Finding the paths through a graph's relations along which features say something of labels."""

from __future__ import annotations

import numpy as np
import torch

from graphdecant._ops.hops import ANY, Hops, Path
from graphdecant._ops.logistic import Design
from graphdecant._ops.propagation import Chain
from graphdecant._ops.sparse import Matrix, select_rows
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import features_of, fit_probe, hops_in, smoothed
from graphdecant.teachers.path_features import Layout
from graphdecant.teachers.validation import Validator

MAX_HOPS = 4
MAX_FIRST_HOPS = 6
"""With more relations, each must show that it says something."""
MAX_FAR_KINDS = 4
SHORTLIST, MAX_ADDED_PATHS = 16, 8
ALL_CANDIDATES = 300, 64
"""Up to so many paths of one length are all scored, on a small graph and on a large one."""
BEAM = 12
"""Otherwise these go on from the best shorter ones."""
SMALL_GRAPH = 1_000_000
"""In feature values and edges."""
SEARCH_ROWS = 4000
SEARCH_ENTRIES = 300_000
NULL_DRAWS = 8
MAX_SIGNALS = 8
PROMISING, SIGNIFICANT = 2.0, 3.5
"""In standard deviations: to be shortlisted, and then to be added."""
HOP_DISCOUNT = 0.8
"""Of two paths that say the same, the shorter is cheaper and easier to learn."""


def choose_paths(task: Task) -> tuple[Path, ...]:
    """The node itself, its relations, and the longer paths that add to what those say."""
    return choose_layout(task).paths


def choose_layout(task: Task) -> Layout:
    return task.cached(Layout, lambda: _choose(task))


def _choose(task: Task) -> Layout:
    graph, target = task.graph, task.target
    hops, x = hops_in(task, graph), features_of(task, graph)
    nodes = target.sample(graph.y, np.flatnonzero(graph.train_mask), SEARCH_ROWS, task.seed)
    truth = target.columns(tensor(graph.y[nodes], task.device))
    first = _extensions(graph, (), nodes)
    merged = [(ANY,), (ANY, ANY)] if (ANY,) in first else []
    if len(first) > MAX_FIRST_HOPS and merged:
        first = []
    elif len(first) > MAX_FIRST_HOPS:
        scores = score_paths(hops, first, x, nodes, truth, task.seed)
        first = sorted(first, key=lambda path: -scores[path])[:MAX_FIRST_HOPS]
    paths = {(), *merged, *first, *_shortest_to_far_kinds(graph, nodes)}
    near = Layout.fit(hops, x, tuple(sorted(paths)), nodes, task.seed)
    if task.is_constant:
        return near
    probe = fit_probe(task, near)
    logits = probe.logits(smoothed(task, graph, near).rows(nodes))
    factor = Validator.of(task).inverse_temperature(probe.validation_logits)
    residuals = truth - target.link(logits * factor)
    scores = search_paths(graph, hops, x, nodes, residuals, task.seed)
    promising = [path for path in scores if scores[path] > PROMISING and path not in near.paths]
    shortlist = sorted(promising, key=lambda path: -scores[path] * HOP_DISCOUNT ** len(path))
    added = distinct_paths(hops, shortlist[:SHORTLIST], x, nodes, residuals, near.paths)
    return Layout.fit(hops, x, (*near.paths, *added), nodes, task.seed) if added else near


def search_paths(
    graph: Graph, hops: Hops, x: Matrix, nodes: np.ndarray, residuals: torch.Tensor, seed: int
) -> dict[Path, float]:
    """`score_paths` for a bounded number of the paths of up to four hops from `nodes`."""
    values = x.numel() if isinstance(x, torch.Tensor) else x.matrix.nnz
    affordable = ALL_CANDIDATES[values + graph.adjacency.nnz > SMALL_GRAPH]
    candidates = _extensions(graph, (), nodes)
    scores = score_paths(hops, candidates, x, nodes, residuals, seed)
    for _ in range(1, MAX_HOPS):
        parents = sorted(candidates, key=lambda path: -scores[path])[:affordable]
        candidates = [path for parent in parents for path in _extensions(graph, parent, nodes)]
        if len(candidates) > affordable:
            candidates = candidates[: (affordable := BEAM)]
        scores |= score_paths(hops, candidates, x, nodes, residuals, seed)
    return scores


def distinct_paths(
    hops: Hops,
    paths: list[Path],
    x: Matrix,
    nodes: np.ndarray,
    residuals: torch.Tensor,
    known: tuple[Path, ...] = (),
) -> list[Path]:
    """Forward selection among the paths, by what one gradient step on half of the nodes explains
    of the other half's residuals. What the `known` paths would explain does not count."""
    paths = [*known, *paths] if paths else []
    left = residuals - residuals.mean(0)
    halves = (torch.arange(len(nodes), device=left.device) % 2)[:, None].bool()
    start = torch.cat([_centred(left, halves), _centred(left, ~halves)], 1)
    guesses = {}
    for path, (factors, sources) in zip(
        paths, hops.towards(paths, nodes, SEARCH_ENTRIES), strict=True
    ):
        designs: list[Design] = [Chain((*factors, select_rows(x, sources)))]
        designs += [hops.log_degrees(nodes, path)] * (len(path) == 1)
        for place, design in enumerate(designs):
            of_odd, of_even = (design @ (design.T @ start)).chunk(2, 1)
            guesses[path, place] = _centred(of_even, halves) + _centred(of_odd, ~halves)
    chosen: list[Path] = []
    while guesses and len(chosen) < MAX_ADDED_PATHS:
        gains = {key: (guess * left).sum(1) for key, guess in guesses.items()}
        scores = {key: float(gain.sum() / (gain.norm() + 1e-20)) for key, gain in gains.items()}
        passed = [key for key in scores if key[0] in known and scores[key] > 0]
        passed = passed or [key for key in scores if scores[key] > SIGNIFICANT]
        if not passed:
            break
        best = max(passed, key=lambda key: scores[key] * HOP_DISCOUNT ** len(key[0]))
        unit = guesses[best] / guesses[best].norm()
        chosen += [best[0]] * (best[0] not in known)
        left = left - unit * (unit * left).sum()
        guesses = {k: g - unit * (unit * g).sum() for k, g in guesses.items() if k[0] != best[0]}
    return sorted(chosen)


def _centred(values: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Among `rows`, and 0 elsewhere."""
    return (values - (values * rows).sum(0) / rows.sum().clamp_min(1)) * rows


def score_paths(
    hops: Hops, paths: list[Path], x: Matrix, nodes: np.ndarray, residuals: torch.Tensor, seed: int
) -> dict[Path, float]:
    """A score test: by how many standard deviations the gradient of a linear model on each path's
    means is longer than it is under residuals of random sign.

    The gradient is Xᵀ Mᵀ r, so only a few columns travel along a path, however wide X is.
    """
    residuals = residuals - residuals.mean(0)
    directions, strengths, _ = torch.linalg.svd(residuals, full_matrices=False)
    count = max(int((strengths[:MAX_SIGNALS] > 1e-3 * strengths[0]).sum()), 1)
    signals = directions[:, :count]
    signs = torch.randn(len(nodes), NULL_DRAWS, generator=torch.Generator().manual_seed(seed))
    nulls = signs.sign().to(signals.device) * signals.square().mean(1, keepdim=True).sqrt()
    start = torch.cat([signals, nulls - nulls.mean(0)], 1)

    def score(gradients: torch.Tensor) -> float:
        null = gradients[:, count:].T @ gradients[:, count:]
        excess = gradients[:, :count].square().sum() - count * null.diagonal().mean()
        variance = 2 * null.triu(1).square().sum() / (NULL_DRAWS * (NULL_DRAWS - 1) / 2)
        return float(excess / (count * variance).sqrt().clamp_min(1e-12))

    scores: dict[Path, float] = {}
    sent: dict[Path, torch.Tensor] = {(): start}
    for path, (factors, sources) in zip(
        paths, hops.towards(paths, nodes, SEARCH_ENTRIES), strict=True
    ):
        for end, factor in enumerate(factors[:-1], 1):
            if path[:end] not in sent:
                sent[path[:end]] = factor.T @ sent[path[: end - 1]]
        scores[path] = score(select_rows(x, sources).T @ (factors[-1].T @ sent[path[:-1]]))
        if len(path) == 1:
            scores[path] = max(scores[path], score(hops.log_degrees(nodes, path).T @ start))
    return scores


def _shortest_to_far_kinds(graph: Graph, nodes: np.ndarray) -> list[Path]:
    """They are read in any case, because a score test misses what only acts in combination."""
    relations, reached = (
        list(graph.relations),
        {graph.kind_names[k] for k in set(graph.kinds[nodes])},
    )
    found: list[Path] = [()]
    for path in found:
        for longer in _extensions(graph, path, nodes) if len(path) < MAX_HOPS else ():
            if (kind := relations[longer[-1]].source) not in reached:
                reached.add(kind)
                found.append(longer)
    return [path for path in found if len(path) > 1][:MAX_FAR_KINDS]


def _extensions(graph: Graph, path: Path, nodes: np.ndarray) -> list[Path]:
    """The paths that are one hop longer, by a relation that leads to the kind at its far end."""
    if path and path[-1] == ANY:
        return [(*path, ANY)]
    relations = graph.relations
    kinds = (
        {graph.kind_names[kind] for kind in np.unique(graph.kinds[nodes])}
        if not path
        else {list(relations)[path[-1]].source}
    )
    found = [r for r, (key, m) in enumerate(relations.items()) if key.target in kinds and m.nnz]
    # Among one kind, relations often say the same, and one mean over them all has the least noise.
    are_parallel = not path and len(graph.kind_names) == 1 and len(found) > 1
    return [(*path, r) for r in [ANY] * are_parallel + found]
