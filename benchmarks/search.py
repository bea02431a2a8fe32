"""`search` against training every candidate (docs/search.md).

python -m benchmarks.search [GRAPH ...] [--seed N]    the pick, and the time, on public graphs
python -m benchmarks.search --large                   the time on a generated arxiv-sized graph

Both resume from results/search.jsonl. Times are processor seconds. With --reuse-references, a
network's exhaustive runs by earlier code stand if the search has just repeated their scores.
"""

import argparse
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import graphdecant as gd
from benchmarks.protocol import protocol_graph, published
from benchmarks.records import add_report_option, add_reuse_option, markdown
from benchmarks.timing import timed
from graphdecant.data.metrics import RANKING, SCORERS
from graphdecant.models.trainer import Trainer
from graphdecant.pipeline.train import TrainingRun
from graphdecant.reports.search.candidates import grid
from graphdecant.reports.search.policy import scores_of
from graphdecant.synthetic import community_arrays

GRAPHS = ("cora", "minesweeper", "house_class", "tolokers")
NETWORKS = ("gcn", "sage", "gat", "gin", "deep")
EPOCHS, TIMED_EPOCHS = 200, 3
SETTINGS = {"learning_rate": (0.005, 0.02), "weight_decay": (1e-5, 1e-3), "dropout": (0, 0.3)}


def candidates(hidden=32):
    fixed = {"hidden": [hidden], "heads": [hidden // 16], "epochs": [EPOCHS], "patience": [50]}
    return grid(NETWORKS, SETTINGS | fixed)


def scores(model, graph):
    metric, tested = model.target.metric, graph.test_mask & graph.labelled
    predicted = (model.predict_proba if metric in RANKING else model.predict)(graph)
    test = SCORERS[metric](graph.y[tested], predicted[tested])
    return {"validation": model.info["validation"]["score"], "test": test}


def trained(run, architecture, graph):
    model, seconds = timed(partial(run.fit, architecture))
    return scores(model, graph) | {"seconds": round(seconds, 2)}


def searched(graph, tried, seed):
    found, seconds = timed(partial(gd.search, graph, tried, seed))
    print(found.text_table())
    return scores(found.model, graph) | {
        "seconds": round(seconds, 1),
        "best": found.best,
        "rounds": {name: len(runs) for name, runs in found.rounds.items()},
        "trust": found.trust and found.trust.level,
        "ended": scores_of(found.rounds[found.real_round]),
    }


def repeated(records, key, found):
    """The networks whose stored scores are those of the runs that the search took to their end."""
    tried, agrees = candidates(), {}
    for label, score in found["ended"].items():
        stored = [row["validation"] for row in records.find(**key, candidate=label)]
        agrees.setdefault(tried[label].name, []).append(stored == [score])
    return {network for network, each in agrees.items() if all(each)}


def pick(records, name, seed, reuse):
    graph = published(name)
    if name == "cora" or not graph.test_mask.any():
        graph = protocol_graph(name)
    run, key = TrainingRun.of(graph, seed=seed), {"graph": name, "seed": seed}
    found = records.measure(key | {"search": True}, partial(searched, graph, candidates(), seed))
    unchanged = repeated(records, key, found) if reuse else ()
    every = [
        records.measure(
            key | {"candidate": label}, partial(trained, run, one, graph), one.name in unchanged
        )
        for label, one in candidates().items()
    ]
    winner = max(every, key=lambda row: row["validation"])
    pairs = [f"{100 * found[k]:.1f} / {100 * winner[k]:.1f}" for k in ("validation", "test")]
    seconds = f"{found['seconds']:.0f} / {sum(row['seconds'] for row in every):.0f}"
    return [name, *pairs, seconds, ", ".join(map(str, found["rounds"].values())), found["trust"]]


def bent_graph():
    """As large as ogbn-arxiv. The class depends on the sizes, and not the signs, of some directions
    in a node's features and in its neighbours' mean."""
    rng = np.random.default_rng(0)
    arrays = community_arrays(169_343, 1_166_243, 12, 40, homophily=0.9, separation=3)
    latent = arrays["x"]
    means = normalize(gd.Graph(**arrays).adjacency, "l1") @ latent
    sizes = np.abs(np.c_[latent[:, :6], means[:, 6:] - latent[:, 6:]])
    y = ((sizes - sizes.mean(0)) @ normalize(rng.standard_normal((10, 12))).T).argmax(1)
    x = latent @ rng.standard_normal((12, 128)) + rng.standard_normal((len(y), 128))
    return gd.Graph(**arrays | {"x": x.astype(np.float32), "y": y})


def linear_score(graph):
    step = normalize(graph.adjacency, "l1")
    means = step @ graph.x
    x, train = np.c_[graph.x, means, step @ means], np.flatnonzero(graph.train_mask)[:30_000]
    linear = LogisticRegression(max_iter=200).fit(x[train], graph.y[train])
    return {"validation": linear.score(x[graph.val_mask], graph.y[graph.val_mask])}


def extrapolated(run, architecture):
    """The seconds of all epochs and their checks, from a few after the first."""
    trainer = Trainer(architecture, run.data)
    checks, trainer.checks = len(trainer.checks), {1}
    trainer.advance(1)
    steps = timed(partial(trainer.advance, 1 + TIMED_EPOCHS))[1]
    check = timed(trainer._improves)[1]
    return {"seconds": round(EPOCHS * steps / TIMED_EPOCHS + checks * check, 1)}


def large(records):
    graph, tried, key = bent_graph(), candidates(64), {"graph": "bent"}
    run = TrainingRun.of(graph)
    found = records.measure(key | {"search": True}, partial(searched, graph, tried, 0))
    exhaustive = sum(  # the rate and the decay do not change an epoch's cost
        records.measure(
            key | {"network": one.name, "dropout": one.dropout}, partial(extrapolated, run, one)
        )["seconds"]
        for one in tried.values()
    )
    linear = records.measure(key | {"linear": True}, partial(linear_score, graph))
    whole = partial(trained, run, tried[found["best"]], graph)
    whole = records.measure(key | {"candidate": found["best"]}, whole)
    print(f"search {found['seconds']:.0f} s, exhaustive {exhaustive:.0f} s", found, sep="\n")
    print(f"The pick, trained whole: {whole}\nLogistic regression on X, MX, M²X: {linear}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--large", action="store_true")
    add_report_option(parser)
    add_reuse_option(parser)
    given = parser.parse_args()
    records = given.records("search")
    if given.large:
        large(records)
    else:
        header = ["graph", "validation", "test", "seconds", "runs by round", "ranking"]
        rows = [pick(records, name, given.seed, given.reuse_references) for name in given.graphs]
        print(markdown(header, rows))
