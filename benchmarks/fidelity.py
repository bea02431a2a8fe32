"""What six networks lose by training on the default condensed graph (docs/benchmarks.md).

python -m benchmarks.fidelity [TABLE ...] [--graphs cora,credit] [--seeds 3] [--reuse-references]
"""

import argparse
import time
from itertools import product

import numpy as np
import torch
from scipy.stats import spearmanr

import graphdecant as gd
from benchmarks import hard_graphs
from benchmarks.panel import NETWORKS, Network, Products, standardised, trained_scores
from benchmarks.protocol import protocol_graph, published
from benchmarks.records import RESULTS, Records, add_reuse_option, markdown
from benchmarks.timing import timed

TABULAR = ("minesweeper", "tolokers", "house_class", "credit", "amazon_fraud")
GENERATED = {"weak features": hard_graphs.weak_features, "contrast": hard_graphs.contrast}
TABLES = {  # graphs, size, random edges added
    "panel": ((*TABULAR, "cora"), 300, 0),
    "large": (TABULAR, 3000, 0),
    "noisy": (("minesweeper", "house_class"), 300, 1),
    "generated": (tuple(GENERATED), 300, 0),
    "unseen": (("reddit_anomaly", "squirrel_filtered", "amazon_photo"), 300, 0),
    "targets": (("house_reg", "county_election_reg", "humloc_multi", "pcg_multi"), 300, 0),
}
TARGET_NETWORKS = ("GCN", "SAGE", "deep", "MLP")
CANDIDATES = list(product([n for n in NETWORKS if n != "GAT"], (0.01, 0.001), (1e-5, 5e-3)))


def load(name):
    if name in GENERATED:
        return GENERATED[name]()
    return protocol_graph(name) if name in ("cora", "amazon_photo") else published(name)


def panel_scores(training, serving, seed):
    kinds = NETWORKS if serving.graph.task == "classification" else TARGET_NETWORKS
    scores = {kind: trained_scores(kind, training, serving, seed) for kind in kinds}
    return {"validation": [s[0] for s in scores.values()], "test": [s[1] for s in scores.values()]}


def candidate_scores(training, serving, seed):
    return {
        "validation": [
            trained_scores(kind, training, serving, seed, rate=rate, decay=decay)[0]
            for kind, rate, decay in CANDIDATES
        ]
    }


def on_whole(scores, name, seed=0):
    whole = Products(standardised(load(name)))
    return scores(whole, whole, seed)


def on_condensed(scores, name, size, noise, seed):
    graph = gd.perturb(load(name), "random", noise, seed) if noise else load(name)
    result, seconds = timed(lambda: gd.condense(graph, 70 if name == "cora" else size, seed=seed))
    found = scores(Products(result.graph), Products(result.transform(graph)), seed)
    return found | {"seconds": seconds}


def deep_seconds(name):
    """200 epochs of "deep" by PyG's own message passing, from the best of three."""
    graph = standardised(load(name))
    data, network = graph.to_pyg(), Network("deep", graph.num_features, graph.num_classes)
    seconds = []
    for _ in range(3):
        start = time.process_time()
        logits = network(data)[data.train_mask]
        torch.nn.functional.cross_entropy(logits, data.y[data.train_mask]).backward()
        seconds.append(time.process_time() - start)
    return {"seconds": 200 * min(seconds)}


def loss_table(records, table, names, seeds, split, reuse):
    size, noise = TABLES[table][1:]
    for name in names:
        whole = {"table": "whole", "graph": name}
        key = {"table": table, "graph": name}
        for seed in range(seeds):
            records.measure(whole, lambda n=name: on_whole(panel_scores, n), reuse)
            cell = (panel_scores, name, size, noise, seed)
            records.measure(key | {"seed": seed}, lambda cell=cell: on_condensed(*cell))
        if not (runs := records.latest(**key)):
            continue
        reference = np.array(records.find(**whole)[0][split])
        scores = np.mean([run[split] for run in runs], 0)
        losses = np.maximum(reference - scores, 0)
        cells = [f"{a:.1f} / {b:.1f}" for a, b in zip(scores, reference, strict=True)]
        seconds = np.median([run["seconds"] for run in runs])
        yield [name, *cells, *(f"{v:.1f}" for v in (losses.mean(), losses.max(), seconds))]


def ranking_table(records, names, seeds, reuse):
    for name in names:
        whole, key = ({"table": table, "graph": name} for table in ("ranking whole", "ranking"))
        for seed in range(seeds):
            records.measure(whole, lambda n=name: on_whole(candidate_scores, n), reuse)
            cell = (candidate_scores, name, 300, 0, seed)
            records.measure(key | {"seed": seed}, lambda cell=cell: on_condensed(*cell))
        found = [
            spearmanr(run["validation"], records.find(**whole)[0]["validation"]).statistic
            for run in records.latest(**key)
        ]
        yield [name, ", ".join(f"{value:.2f}" for value in found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*TABLES, "ranking", "time"])
    parser.add_argument("--graphs", type=lambda text: text.split(","))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    parser.add_argument("--results", default=RESULTS, help="the folder of measured cells")
    parser.add_argument("--report", action="store_true", help="print, and measure nothing")
    add_reuse_option(parser)
    options = parser.parse_args()
    reuse = options.reuse_references or options.report
    torch.set_num_threads(1)
    records, seeds = Records("fidelity", options.results), 0 if options.report else options.seeds
    for table in options.tables:
        if table == "ranking":
            header = ["Spearman, by seed"]
            rows = ranking_table(records, options.graphs or TABLES["noisy"][0], seeds, reuse)
        elif table == "time":
            header, rows = ['seconds to train "deep"'], []
            for name in options.graphs or TABULAR:
                row = records.measure(
                    {"table": table, "graph": name}, lambda n=name: deep_seconds(n), reuse
                )
                rows.append([name, f"{row['seconds']:.0f}"])
        else:
            header = [*(TARGET_NETWORKS if table == "targets" else NETWORKS)]
            header += ["mean loss", "worst", "seconds"]
            rows = loss_table(
                records, table, options.graphs or TABLES[table][0], seeds, options.split, reuse
            )
        print(markdown([table, *header], list(rows)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
