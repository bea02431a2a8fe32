"""How well the audit finds planted noise: python -m benchmarks.audit [--outliers] [GRAPH ...]"""

import argparse
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

import graphdecant as gd
from benchmarks.protocol import protocol_graph, published
from benchmarks.records import add_report_option, markdown
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.reports.audit.outliers import OUTLYING, find_outliers

LEVELS = (0.0, 0.4, 1.0)
FLIPPED = 0.3
CORRUPTED = 0.1
DELETED = 0.3
CITATIONS = ("cora", "citeseer", "pubmed")
OTHER_SORTS = (
    *("amazon_photo", "twitch_de_views_reg", "fb100_amherst41", "house_class", "credit"),
    *("county_election_reg", "reddit_anomaly", "tolokers", "minesweeper", "actor"),
)


def edge_noise(name, level, seed, labelled):
    clean = protocol_graph(name, seed)
    noisy = gd.perturb(clean, "random", level, seed)
    found = gd.audit(noisy if labelled else noisy.replace(y=None), seed)
    row = {"share": found.noise_share}
    if level:
        sources, targets = noisy.edge_index
        real, unit = clean.adjacency[sources, targets] > 0, normalize(noisy.x)
        row["auc"] = roc_auc_score(real, found.edges["trust"])
        row["baseline"] = roc_auc_score(real, (unit[sources] * unit[targets]).sum(1))
    return row


def label_noise(name, seed, split):
    clean = protocol_graph(name, seed)
    if not split:  # as in most users' tables, the labels that validate are as noisy as the rest
        clean = clean.replace(train_mask=None, val_mask=None, test_mask=None)
    noisy = gd.perturb(clean, "labels", FLIPPED, seed)
    labels = gd.audit(noisy, seed).labels
    labels = labels.filter(noisy.train_mask[labels["id"]])
    nodes, suspect = labels["id"].to_numpy(), labels["suspect"].to_numpy()
    flipped = noisy.y[nodes] != clean.y[nodes]
    votes = noisy.adjacency[nodes] @ (
        np.eye(noisy.num_classes)[noisy.y] * noisy.train_mask[:, None]
    )
    agreeing = (votes[np.arange(len(nodes)), noisy.y[nodes]] + 0.5) / (votes.sum(1) + 1)
    return {
        "auc": roc_auc_score(flipped, labels["suspicion"]),
        "baseline": roc_auc_score(flipped, -agreeing),
        "precision": flipped[suspect].mean(),
        "recall": suspect[flipped].mean(),
        "suggested": (labels["suggested"].to_numpy() == clean.y[nodes])[flipped].mean(),
    }


def swapped_rows(name, seed, exchanged):
    """Rows are copied from other nodes, as `perturb` does, or exchanged, which leaves no twin."""
    clean = published(name).replace(y=None)
    noisy = gd.perturb(clean, "features", CORRUPTED, seed)
    if exchanged:
        rows = np.arange(clean.num_nodes)
        moved = np.random.default_rng(seed).choice(rows, round(CORRUPTED * len(rows)), False)
        rows[moved] = np.roll(moved, 1)
        noisy = clean.replace(x=clean.x[rows])
    changed, found = (noisy.x != clean.x).sum(1) > 0, find_outliers(noisy, seed)
    listed, scaled = found.scores > OUTLYING, Scaling.fit(noisy.x).apply(noisy.x)
    cosines = (normalize(scaled) * normalize(noisy.adjacency @ scaled)).sum(1)
    return {
        "auc": roc_auc_score(changed, found.scores) if found.shows_misfits else None,
        "baseline": roc_auc_score(changed, -cosines),
        "precision": changed[listed].mean() if found.shows_misfits and listed.any() else None,
        "recall": listed[changed].mean() if found.shows_misfits else None,
    }


def clean_rows(name, seed):
    return {"listed": np.mean(find_outliers(published(name), seed).scores > OUTLYING)}


def deleted_edges(name, seed):
    clean = protocol_graph(name, seed)
    best = gd.audit(gd.perturb(clean, "delete", DELETED, seed), seed).worst_first("missing_edges")
    sources, targets = best.head(100).select("source", "target").to_numpy().T
    return {"precision": float(np.mean(clean.adjacency[sources, targets] > 0))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*")
    parser.add_argument("--outliers", action="store_true", help="the table on swapped rows")
    parser.add_argument("--seeds", type=int, default=3)
    add_report_option(parser)
    arguments = parser.parse_args()
    records = arguments.records("audit")

    def cell(run, settings, field, name):
        key = {"run": run.__name__, "graph": name} | settings
        values = [
            records.measure(key | {"seed": seed}, partial(run, name, seed=seed, **settings))[field]
            for seed in range(arguments.seeds)
        ]
        if None in values:
            return f"cannot tell in {values.count(None)} of {len(values)}"
        return f"{np.mean(values):.3f} ± {np.std(values):.3f}"

    if arguments.outliers:
        copied = swapped_rows, {"exchanged": False}
        columns = {
            "AUC, 10% of rows copied": (*copied, "auc"),
            "baseline: cosine with the neighbours' mean": (*copied, "baseline"),
            "listed that were copied": (*copied, "precision"),
            "copied that are listed": (*copied, "recall"),
            "AUC, 10% exchanged": (swapped_rows, {"exchanged": True}, "auc"),
            "listed when clean": (clean_rows, {}, "listed"),
        }
        names = arguments.graphs or (*CITATIONS, *OTHER_SORTS)
        rows = [[name, *(cell(*column, name) for column in columns.values())] for name in names]
        print(markdown(["", *columns], rows))
        return
    heavy = {"level": 1.0, "labelled": True}
    lines = [
        ("edge trust, AUC at 100% random edges", edge_noise, heavy, "auc"),
        ("the same with no labels", edge_noise, heavy | {"labelled": False}, "auc"),
        ("baseline: cosine of the features", edge_noise, heavy, "baseline"),
        *(
            (
                f"noise share, true {level / (1 + level):.3f}{'' if labelled else ', no labels'}",
                edge_noise,
                {"level": level, "labelled": labelled},
                "share",
            )
            for labelled in (True, False)
            for level in LEVELS
        ),
        ("label suspicion, AUC at 30% flips", label_noise, {"split": True}, "auc"),
        (
            "baseline: share of neighbours with another label",
            label_noise,
            {"split": True},
            "baseline",
        ),
        ("suspects that were flipped", label_noise, {"split": True}, "precision"),
        ("flips that are suspects", label_noise, {"split": True}, "recall"),
        ("flips whose true class is suggested", label_noise, {"split": True}, "suggested"),
        ("no split, all labels noisy: AUC", label_noise, {"split": False}, "auc"),
        ("no split: suspects that were flipped", label_noise, {"split": False}, "precision"),
        ("no split: flips that are suspects", label_noise, {"split": False}, "recall"),
        ("top 100 missing edges that were among 30% deleted", deleted_edges, {}, "precision"),
    ]
    names = arguments.graphs or CITATIONS[:2]
    rows = [[title, *(cell(*line, name) for name in names)] for title, *line in lines]
    print(markdown(["", *names], rows))


if __name__ == "__main__":
    main()
