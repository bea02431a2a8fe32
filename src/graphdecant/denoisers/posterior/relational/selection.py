"""Choosing which edge sets to weigh by their trust. The others stay as they are."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch

from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.data.relations import EdgeSet
from graphdecant.denoisers.posterior.mixture import CLEAN
from graphdecant.denoisers.posterior.relational.profiles import Profiles
from graphdecant.denoisers.posterior.relational.trust import RelationalTrust
from graphdecant.denoisers.posterior.selection import LARGE_GAIN
from graphdecant.denoisers.posterior.weighting import EdgeWeighting, Evidence
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import fit_probe, smoothed
from graphdecant.teachers.path_features import Layout
from graphdecant.teachers.path_teacher import fit_path_teacher
from graphdecant.teachers.paths import choose_layout
from graphdecant.teachers.validation import Validator

CUTOFFS = (0.0, -1.5, 1.5)
MAX_GROUPS = 4
"""Further edge sets are tried together with others, so that the cost stays linear in the edges."""

Cutoffs = dict[int, float]
"""The `EdgeWeighting.cutoff` of each edge set that is weighed, by its place."""


def edge_weights(log_odds: torch.Tensor, given: np.ndarray, cutoff: float) -> np.ndarray:
    evidence = Evidence(log_odds, log_odds, tensor(given, log_odds.device))
    return EdgeWeighting(cutoff=cutoff).weights(evidence).cpu().numpy()


def weighed(edges: EdgeSet, log_odds: torch.Tensor, cutoff: float) -> EdgeSet:
    sources, targets, given = edges.edge_list()
    return edges.with_edges(sources, targets, edge_weights(log_odds, given, cutoff))


def with_sets(graph: Graph, changed: Mapping[int, EdgeSet]) -> Graph:
    sets = (changed.get(place, one) for place, one in enumerate(graph.edge_sets))
    return graph.with_edge_sets(sets) if changed else graph


def select_cutoffs(task: Task, trust: RelationalTrust, profiles: Profiles) -> tuple[Cutoffs, Task]:
    """The cutoffs that validate best, and the task under them.

    Linear models on path means, fitted with and without all the weights, propose. Their proposal
    stands if a refitted one gains, and the teacher does not lose.
    """
    noisy = [place for place, model in trust.sets.items() if model.mixture.share >= CLEAN]
    if not noisy or task.is_constant:
        return {}, task
    odds = {task.graph: trust.log_odds(profiles, noisy)}
    if task.validation is not task.graph:
        held_out = Profiles(task.validation, trust.encoder, task.device)
        odds[task.validation] = trust.log_odds(held_out, noisy)
    layout, validator = choose_layout(task), Validator.of(task)

    @cache
    def one(graph: Graph, place: int, cutoff: float) -> EdgeSet:
        return weighed(graph.edge_sets[place], odds[graph][place], cutoff)

    def cleaned(graph: Graph, cutoffs: Cutoffs) -> Graph:
        return with_sets(graph, {k: one(graph, k, cutoff) for k, cutoff in cutoffs.items()})

    best = start = dict.fromkeys(noisy, CUTOFFS[0])
    clean = task.map_graphs(lambda graph: cleaned(graph, start))
    given = fit_probe(task, layout)
    probes = given, fit_probe(clean, layout)

    def score(cutoffs: Cutoffs) -> float:
        if not cutoffs:
            return given.score
        graph = cleaned(task.validation, cutoffs)
        design = smoothed(task.on(graph, graph), graph, layout).rows(validator.nodes)
        return max(validator.score(probe.logits(design)) for probe in probes)

    best_score = probes[1].score
    for group in np.array_split(noisy, min(len(noisy), MAX_GROUPS)):
        without = {place: cutoff for place, cutoff in best.items() if place not in group}
        if (found := score(without)) >= best_score:
            best, best_score = without, found
    for cutoff in CUTOFFS[1:] if best else ():
        if (
            found := score(rival := dict.fromkeys(best, cutoff))
        ) > best_score + validator.resolution:
            best, best_score = rival, found
    if best and best != start:
        clean = task.map_graphs(lambda graph: cleaned(graph, best))
    gain = fit_probe(clean, layout).score - given.score if best else 0.0
    if gain < validator.resolution:
        return {}, task
    clean.cached(Layout, lambda: layout)  # so that the condenser takes up what was fitted here
    if gain > LARGE_GAIN * (1 - given.score):
        return best, clean
    before, after = (fit_path_teacher(each).shares.score for each in (task, clean))
    return (best, clean) if after > before else ({}, task)
