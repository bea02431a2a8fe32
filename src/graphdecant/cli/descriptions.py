"""Graphs, results and models as JSON and in words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from graphdecant.cli.command import Outcome

if TYPE_CHECKING:
    from graphdecant import Graph, Model, Result
    from graphdecant.reports.evaluation.scores import Evaluation

SHOWN_IDS = 10


def describe_graph(graph: Graph) -> Outcome:
    from graphdecant.io.notices import counted, described_target

    facts = {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "features": graph.num_features,
        "task": graph.task,
        "classes": graph.classes().tolist(),
        "labelled": int(graph.labelled.sum()),
        "train": int(graph.train_mask.sum()),
        "val": int(graph.val_mask.sum()),
        "test": int(graph.test_mask.sum()),
        "bytes": graph.nbytes,
    }
    text = [
        f"A graph of {counted(graph.num_nodes, 'node')}, {counted(graph.num_edges, 'edge')} and "
        f"{counted(graph.num_features, 'feature')} ({decimal(graph.nbytes)}).",
        f"{facts['labelled']:,} nodes have a label, of "
        f"{described_target(graph.task, graph.num_classes)}. "
        "Split: {train:,} training, {val:,} validation and {test:,} test nodes.".format(**facts),
    ]
    kinds = {name: int((graph.kinds == kind).sum()) for kind, name in enumerate(graph.kind_names)}
    relations = [
        dict(zip(("source", "name", "target"), one.relation, strict=True))
        | {"edges": one.num_edges, "directed": False if one.is_symmetric else one.directed}
        for one in graph.edge_sets
    ]
    if len(kinds) > 1:
        text.append(f"Kinds: {', '.join(f'{name} ({n:,})' for name, n in kinds.items())}.")
    if graph.is_relational:
        facts |= {"kinds": kinds, "relations": relations}
        text.append(f"Relations: {', '.join(_relation(one, len(kinds) > 1) for one in relations)}.")
    if graph.is_scaled:
        text.append("Its features are already scaled, for the models of one result.")
    return Outcome({"kind": "graph", "scaled": graph.is_scaled} | facts, text)


def _relation(one: dict[str, Any], has_kinds: bool) -> str:
    name = "{source} {name} {target}".format(**one) if has_kinds else one["name"]
    way = {True: ", directed", None: ", perhaps directed", False: ""}[one["directed"]]
    return f"{name} ({one['edges']:,} edges{way * (one['source'] == one['target'])})"


def describe_result(result: Result) -> Outcome:
    from graphdecant.io.notices import described_target, examples

    graph, info, source = result.graph, result.info, result.info["source"]
    denoiser = info["denoiser"]["name"] if info["denoiser"] else "none"
    text = [
        f"Condensed {source['nodes']:,} nodes and {source['edges']:,} edges "
        f"({decimal(source['bytes'])}) to {graph.num_nodes:,} nodes of "
        f"{described_target(graph.task, graph.num_classes)} and {graph.num_edges:,} edges "
        f"({decimal(graph.nbytes)}).",
        f"Method: {info['method']['name']}. Denoiser: {denoiser}. "
        f"{'Inductive' if info['inductive'] else 'Transductive'}, seed {info['seed']}.",
        *describe_denoising(info["denoising"]),
        *notes(info),
    ]
    if mended := info.get("mended_ids"):
        rest = "; --json lists them all" * (len(mended) > SHOWN_IDS)
        text.append(f"Nodes whose labels were mended: {examples(mended, SHOWN_IDS)}{rest}.")
    sizes = {key: describe_graph(graph).facts[key] for key in _CONDENSED_FACTS}
    return Outcome({"kind": "result"} | sizes | info, text)


_CONDENSED_FACTS = ("nodes", "edges", "features", "task", "classes", "bytes")


def describe_denoising(summary: dict[str, Any]) -> list[str]:
    found = [
        f"{key.replace('_', ' ')} {f'{value:.3g}' if isinstance(value, float) else value}"
        for key, value in summary.items()
        if value is not None and key != "relations"
    ]
    lines = [f"Denoising: {', '.join(found)}."] if found else []
    for one in summary.get("relations") or ():
        share = one["random_looking_share"]
        judged = "cannot be told from random pairs" if share is None else f"{share:.0%} look random"
        done = "weighed by trust" if one["weighed"] else "kept whole"
        lines.append(f"{' '.join(one['relation'])}: {judged}; {done}.")
    return lines


def describe_model(model: Model) -> Outcome:
    from graphdecant.io.notices import described_target
    from graphdecant.reports.predictions import shown

    info, rule = model.info, model.decision_rule
    text = [
        f"Model: {info['model']} for {described_target(model.task, len(model.classes))}, "
        f"trained on the {info['trained_on']} with seed {info['seed']}, "
        f"kept at epoch {info['epoch']}."
    ]
    if info["validation"]:
        metric, score, nodes = (info["validation"][key] for key in ("metric", "score", "nodes"))
        text.append(f"Validation {metric}: {shown(metric, score)} on {nodes:,} nodes.")
    if rule.thresholds and rule.positive is not None:
        positive = model.classes[rule.positive].item()
        text.append(f"It predicts {positive!r} from a probability of {rule.thresholds[0]:.3g}.")
    return Outcome({"kind": "model", "classes": model.classes.tolist()} | info, text + notes(info))


def describe_evaluation(found: Evaluation) -> Outcome:
    return Outcome(found.summary(), found.report())


def notes(info: dict[str, Any]) -> list[str]:
    return [f"Note: {note}" for note in info["notes"]]
