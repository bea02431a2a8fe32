"""The default denoiser on typed and directed graphs, clean and with random edges added.

Each noisy edge set gains as many edges as it had. Run from the root:
python -m benchmarks.relational_denoising [GRAPH ...]
"""

import sys
import time

import numpy as np
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from benchmarks.records import markdown
from benchmarks.relational import SIZE, score
from benchmarks.relational_graphs import GRAPHS, split_relations
from graphdecant._ops.tensors import CPU
from graphdecant.denoisers.posterior import Posterior
from graphdecant.denoisers.posterior.relational.cleaning import RelationalCleaner
from graphdecant.denoisers.posterior.relational.profiles import Profiles
from graphdecant.preprocessing.task import Task

TYPED = {"four types": lambda: split_relations(4, 10_000, 70_000)}


def with_random_edges(graph, places, *, swapped=False):
    """Between uniformly drawn nodes of the right kinds, or between the ends of other edges."""
    rng, sets = np.random.default_rng(11), list(graph.edge_sets)
    for place in places:
        sources, targets, _ = sets[place].edge_list()
        fake = [
            rng.choice(np.flatnonzero(graph.kinds == graph.kind_names.index(kind)), len(sources))
            for kind in sets[place].relation[::2]
        ]
        fake = (sources, rng.permutation(targets)) if swapped else fake
        sets[place] = sets[place].with_edges(*np.hstack([(sources, targets), fake]))
    return graph.with_edge_sets(sets)


def row(clean, noisy):
    """Each edge set's share and AUC, and the scores without and with the denoiser."""
    results = [gd.condense(noisy, SIZE, denoiser=name) for name in (None, "posterior")]
    preparation = results[1].preparation
    cleaner = RelationalCleaner.from_state(preparation.denoiser_state["relations"])
    scaled = preparation.scaled(noisy, allow_shift=False)
    odds = cleaner.trust.log_odds(Profiles(scaled, cleaner.trust.encoder, CPU))
    shares, areas = [], []
    for place, (real, given) in enumerate(zip(clean.edge_sets, noisy.edge_sets, strict=True)):
        model, is_real = cleaner.trust.sets.get(place), real.outgoing[*given.edge_list()[:2]] > 0
        mark = "*" * (place in cleaner.cutoffs)
        shares.append(f"{model.mixture.share:.2f}{mark}" if model else "-")
        is_told = model and not is_real.all()
        areas.append(f"{roc_auc_score(is_real, odds[place]):.2f}" if is_told else "-")
    scores = (score(gd.train(each, "metapath", validation=noisy), noisy) for each in results)
    return [" ".join(shares), " ".join(areas), *(f"{value:.1f}" for value in scores)]


def seconds(count, level):
    graph = split_relations(count)
    task = Task.build(with_random_edges(graph, range(count * level)))
    start = time.process_time()
    Posterior().warm_up(task)
    return time.process_time() - start


def main(names):
    rows = []
    for name in names or GRAPHS | TYPED:
        clean = (GRAPHS | TYPED)[name]()
        every = range(len(clean.edge_sets))
        cases = {
            "none": clean,
            "first set": with_random_edges(clean, [0]),
            "all sets": with_random_edges(clean, every),
            "all, swapped ends": with_random_edges(clean, every, swapped=True),
        }
        rows += [[name, noise, *row(clean, noisy)] for noise, noisy in cases.items()]
    header = ["graph", "noise", "shares (* weighed)", "AUC", "no denoiser", "default"]
    print(markdown(header, rows))
    for level in () if names else (0, 1):
        one, eight = seconds(1, level), seconds(8, level)
        print(f"{100 * level}% noise: {one:.1f} s for one relation, {eight:.1f} s for eight")


if __name__ == "__main__":
    main(sys.argv[1:])
