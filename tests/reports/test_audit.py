import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from graphdecant.reports.audit.edge_reasons import NO_REASON, reason_codes, reason_column
from graphdecant.reports.audit.node_columns import shown_columns
from graphdecant.synthetic import community_graph

TABLES = ("edges", "missing_edges", "labels", "nodes", "mixing")
NAMES = np.array(["<script>alert(1)</script>", "=1+1", "$5 to $10", "日本"])


@pytest.fixture(scope="module")
def clean():
    graph = community_graph(800, 3000, 16, 4, homophily=0.95, separation=3)
    ids = [f'=CMD("<i>{number * 7 % 800:03}")' for number in range(800)]
    return graph.replace(y=NAMES[graph.y], node_ids=ids)


@pytest.fixture(scope="module")
def noisy(clean):
    return gd.perturb(gd.perturb(clean, "random", 0.6), "labels", 0.2)


@pytest.fixture(scope="module")
def found(noisy):
    return gd.audit(noisy)


def page_of(found, folder, condensed=False):
    found.to_html(folder / "report.html", condensed=condensed)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_every_edge_is_listed_by_id_and_random_ones_are_trusted_less(found, clean, noisy):
    ends = found.edges.select("source", "target").to_numpy().T
    np.testing.assert_array_equal(ends, noisy.node_ids[noisy.edge_index])
    assert roc_auc_score(clean.adjacency[*noisy.edge_index], found.edges["trust"]) > 0.8
    assert found.noise_share == pytest.approx(0.6 / 1.6, abs=0.12)
    homophily = found.summary["homophily"]
    assert homophily["chance"] < homophily["before"] < homophily["after"]
    assert len(found.missing_edges)
    assert found.missing_edges.join(found.edges, on=["source", "target"]).is_empty()


def test_the_denoised_graph_weighs_or_drops_edges_by_trust(found, noisy):
    trust = found.edges["trust"].to_numpy()
    np.testing.assert_allclose(found.denoised().adjacency[*noisy.edge_index], trust, atol=1e-6)
    hard = found.denoised(weighted=False)
    np.testing.assert_array_equal(hard.edge_index, noisy.edge_index[:, trust >= 0.5])
    np.testing.assert_array_equal(hard.y, noisy.y)
    with pytest.raises(gd.InputError, match="cannot tell"):
        gd.audit(noisy.replace(edge_index=[[0], [1]])).denoised()


def test_flipped_labels_are_suspect_and_their_class_is_suggested(found, clean, noisy):
    train = noisy.train_mask
    labels = found.labels.filter(np.isin(found.labels["id"], noisy.node_ids[train]))
    assert not np.isin(found.labels["id"], noisy.node_ids[noisy.test_mask]).any()
    np.testing.assert_array_equal(labels["id"], noisy.node_ids[train])
    np.testing.assert_array_equal(labels["label"], noisy.class_names[noisy.y[train]])
    flipped = (noisy.y != clean.y)[train]
    assert roc_auc_score(flipped, labels["suspicion"]) > 0.95
    assert np.mean(labels["suspect"].to_numpy() == flipped) > 0.93
    assert np.mean(labels["suggested"].to_numpy() == clean.class_names[clean.y[train]]) > 0.9


def test_with_no_split_every_label_is_checked_and_flips_are_still_found(clean):
    whole = clean.replace(val_mask=None, test_mask=None)
    flipped = gd.perturb(whole, "labels", 0.3)
    suspect = gd.audit(flipped).labels["suspect"].to_numpy()
    assert suspect[flipped.y != whole.y].mean() > 0.8
    assert suspect[flipped.y == whole.y].mean() < 0.05


def test_a_far_off_node_is_the_most_outlying(clean):
    x = clean.x.copy()
    x[17] = 30
    assert gd.audit(clean.replace(x=x)).worst_first("nodes")["id"][0] == clean.node_ids[17]


def test_label_influence_is_scored_on_validation_nodes(found, noisy):
    groups = found.summary["influence"]
    assert sum(group["scored"] for group in groups) == noisy.val_mask.sum()
    assert sum(group["nodes"] for group in groups) == (~noisy.train_mask).sum()


def test_test_labels_change_nothing(found, noisy):
    again = gd.audit(noisy.replace(y=np.where(noisy.test_mask, (noisy.y + 1) % 4, noisy.y)))
    assert again.summary == found.summary
    assert all(getattr(again, name).equals(getattr(found, name)) for name in TABLES)


def test_row_order_changes_nothing(found, noisy):
    again = gd.audit(noisy.subgraph(np.random.default_rng(0).permutation(800)))
    assert again.verdict() == found.verdict()
    assert again.labels.sort("id").equals(found.labels.sort("id"))


def test_tables_come_worst_first_and_hold_no_formula(found, tmp_path):
    paths = found.to_tables(tmp_path / "a.parquet")
    assert [path.name for path in paths] == [f"a.{name}.parquet" for name in TABLES]
    assert pl.read_parquet(paths[0]).equals(found.edges.sort("trust", maintain_order=True))
    for path in found.to_tables(tmp_path / "a.csv"):
        cells = pl.read_csv(path, infer_schema=False).unpivot()["value"]
        assert not cells.str.starts_with("=").any()
        assert cells.str.starts_with("'=").any()


def test_the_page_opens_with_the_verdict_and_shows_ids_and_labels_as_text(found, tmp_path):
    page = page_of(found, tmp_path)
    assert page.index(found.verdict()[0]) < page.index("<h2>")
    assert not re.search(r"<script>alert|<i>|href=|src=\"(?!data:)", page)
    assert "&lt;i&gt;" in page
    plots = "".join(base64.b64decode(svg).decode() for svg in re.findall(r'base64,([^"]+)', page))
    assert "<script" not in plots
    assert "mathdefault" not in plots
    assert "&lt;script&gt;" in plots
    assert "$5 to $10" in plots


def test_the_page_stays_small_with_many_rows_many_classes_and_long_names(found, tmp_path):
    rng = np.random.default_rng(0)
    edges = found.edges.sample(300_000, with_replacement=True, seed=0).with_columns(
        source_name=pl.when(pl.col("trust") == pl.col("trust").min()).then(pl.lit("x" * 100_000)),
        target_name=pl.lit("y"),
    )
    first, second = rng.integers(0, 3000, (2, 50_000))
    mixing = pl.DataFrame({"first": first, "second": second, "before": 1.0, "after": 0.5})
    named = {
        "labels": found.labels.with_columns(name=pl.lit("z")),
        "nodes": found.nodes.with_columns(name=pl.lit("z")),
        "missing_edges": found.missing_edges.clear(),
        "shown": {"name": pl.Series(["x" * 1000] * 800)},
    }
    assert len(page_of(replace(found, edges=edges, mixing=mixing, **named), tmp_path)) < 600_000


def bare(graph, y):
    return gd.Graph(graph.edge_index, graph.x, y)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda g: bare(g, None), "no training labels"),
        (lambda g: bare(g, np.where(np.arange(800) < 12, g.y, -1)), "labels"),
        (lambda g: bare(g, np.zeros(800)), "None of the"),
        (lambda g: g.replace(edge_index=None), "no edges"),
        (lambda g: gd.perturb(g.replace(edge_index=[[0], [1]]), "random", 3000), "cannot tell"),
        (lambda g: gd.Graph([[0], [1]], np.eye(2), [0, 1]), "cannot tell"),
        (lambda g: gd.Graph(None, [[1.0]]), "no edges"),
    ],
    ids=["no labels", "few", "one class", "no edges", "random edges", "two nodes", "one node"],
)
def test_a_graph_that_lacks_something_still_gets_a_report(noisy, change, words, tmp_path):
    graph = change(noisy)
    found = gd.audit(graph)
    assert len(found.edges) == graph.num_edges
    assert words in repr(found)
    assert json.dumps(found.summary, allow_nan=False)
    assert words in page_of(found, tmp_path, True)
    assert len(found.to_tables(tmp_path / "a.csv")) == len(TABLES)


def test_each_finding_has_its_reason(found, noisy):
    doubted = found.edges["trust"] < 0.5
    assert (found.edges["reason"].is_not_null() == doubted).all()
    assert (found.labels["reason"].is_not_null() == found.labels["suspect"]).all()
    seen = noisy.train_mask | noisy.val_mask
    for row in found.worst_first("labels", 10).rows(named=True):
        near = noisy.adjacency[noisy.rows([row["id"]])].indices
        names, counts = np.unique(noisy.class_names[noisy.y[near[seen[near]]]], return_counts=True)
        assert f"neighbours: {counts.max()} labelled {names[counts.argmax()]}" in row["reason"]


def test_an_edge_is_blamed_on_the_signals_that_cost_it_most():
    signals = torch.tensor([[-3.0, 0, 0], [-2, -2, 0], [0, 0.1, 4]])
    groups = "features", "common", "degrees"
    codes = reason_codes(signals, torch.zeros(3), np.array([1, 1, -1]), groups)
    assert reason_column(np.r_[codes, np.uint8(NO_REASON)]).to_list() == [
        "unlike features and few shared neighbours",
        "few shared neighbours",
        "an end with unusually many edges",
        None,
    ]


def test_a_chosen_column_stands_beside_each_id_as_text(noisy, tmp_path):
    names = [f"=<b>name {number}</b>" for number in range(800)]
    nodes = pl.DataFrame(noisy.x).with_columns(id=np.arange(800)[::-1], name=pl.Series(names))
    edges = pl.DataFrame(799 - noisy.edge_index.T, ["source", "target"])
    graph = gd.read(nodes=nodes, edges=edges, id="id", exclude=["name"])
    found = gd.audit(graph, show="Name")
    for end in ("source", "target"):
        assert found.edges[f"{end}_name"].to_list() == [names[799 - k] for k in found.edges[end]]
    assert found.nodes["name"].to_list() == names
    page = page_of(found, tmp_path)
    assert "=&lt;b&gt;name" in page and "<b>" not in page and "<figcaption>A: =&lt;b" in page
    assert "'=<b>name" in found.to_tables(tmp_path / "a.csv")[0].read_text()

    bare = graph.replace(x=graph.x + 1)
    with pytest.raises(gd.InputError, match="show_from"):
        gd.audit(bare, show="name")
    joined = shown_columns(bare, "name", nodes[:0:-1].select("id", "name"))
    assert joined["name"].to_list() == ["", *names[1:]]
    assert list(shown_columns(bare, {"label": range(800)}, None)) == ["node_label"]
    with pytest.raises(gd.InputError, match="no column 'nmae'"):
        gd.audit(graph, show="nmae")


def test_a_given_result_is_drawn_node_for_node(found, noisy, tmp_path):
    result = gd.condense(noisy, 12, method="random", denoiser=None)
    page = page_of(found, tmp_path, result)
    drawing = re.search(r'coloured by label" src="data:image/svg\+xml;base64,([^"]+)', page)
    svg = ElementTree.fromstring(base64.b64decode(drawing[1]))
    assert len(svg.findall("{*}circle")) == 12 + 4  # with the legend's
    assert {text.text for text in svg.findall("{*}text")} >= set(NAMES[1:])
