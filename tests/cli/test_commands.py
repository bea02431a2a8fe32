import inspect
from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer

import graphdecant as gd
from graphdecant.cli import app
from graphdecant.cli.data import Data
from graphdecant.cli.descriptions import describe_result
from graphdecant.cli.methods import Recipe
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.synthetic.noise import KINDS
from tests.relational import shop

pytestmark = pytest.mark.usefixtures("brief_fits")

TABLES = "--nodes users.csv --edges follows.edges.csv"


def test_the_commands_give_what_the_functions_give(shell):
    facts = shell.json("condense graph.npz --size 9 --inductive --seed 3 -o a.decant")
    shell.text("train a.decant graph.npz --model sgc --epochs 150 --seed 4 -o m.decant")
    scores = shell.json("predict m.decant graph.npz -o p.parquet --probabilities")["test"]

    graph = gd.read("graph.npz")
    result = gd.condense(graph, 9, inductive=True, seed=3)
    model = gd.train(result, "sgc", validation=graph, epochs=150, seed=4)
    table = pl.read_parquet("p.parquet")
    assert (facts["nodes"], facts["outputs"]) == (9, ["a.decant"])
    assert table.columns == ["id", "prediction", "confidence", "p_0", "p_1", "p_2", "p_3"]
    np.testing.assert_array_equal(table[:, 3:], model.predict_proba(graph))
    np.testing.assert_array_equal(table["confidence"], model.predict_proba(graph).max(1))
    right = (table["prediction"].to_numpy() == graph.y)[graph.test_mask]
    assert scores["accuracy"] == right.mean() > 0.7


def test_own_tables_come_back_under_their_own_ids_and_labels(shell):
    facts = shell.json(f"condense {TABLES} --id user --label segment -o a.decant")
    assert any("column_0" in message for message in facts["messages"])
    shell.text(f"train a.decant {TABLES} --epochs 30 -o m.decant")
    users = pl.read_csv("users.csv", infer_schema=False)
    users.drop("segment").select(pl.all().reverse()).write_csv("users.csv")
    shell.text(f"predict m.decant {TABLES} -o p.csv")
    table = pl.read_csv("p.csv", infer_schema=False)
    assert table.columns == ["user", "prediction", "confidence"]
    both = users.join(table, on="user")
    assert len(both) == 400
    assert (both["prediction"] == both["segment"]).mean() > 0.7
    assert "column_0" in shell.text("info m.decant")
    shell.text(f"denoise a.decant {TABLES} -o clean.csv")
    assert pl.read_csv("clean.nodes.csv", infer_schema=False)["user"].equals(table["user"])


@pytest.mark.parametrize(
    ("arguments", "trained_on", "validated"),
    [
        ("result.decant", "condensed graph", False),
        ("result.decant graph.npz", "condensed graph", True),
        ("graph.npz", "whole graph", True),
        (f"{TABLES} --id user --label segment", "whole graph", True),
    ],
)
def test_train_takes_a_result_a_graph_or_both(shell, arguments, trained_on, validated):
    facts = shell.json(f"train {arguments} --epochs 3 -o m.decant")
    assert (facts["trained_on"], bool(facts["validation"])) == (trained_on, validated)


def test_notes_are_shown(shell):
    assert "Note: There were no validation" in shell.text(
        "train result.decant --epochs 2 -o m.decant"
    )


def test_mended_labels_are_listed_by_id(shell):
    result = gd.load("result.decant")
    result.info["mended_ids"] = [f"u{number}" for number in range(12)]
    facts, text = describe_result(result)
    assert len(facts["mended_ids"]) == 12
    assert any("'u0', 'u1'" in line and "'u10'" not in line for line in text)


def test_settings_reach_each_part(shell):
    facts = shell.json("condense graph.npz --set denoiser.mend-labels=False -o a.decant")
    assert facts["denoiser"]["settings"]["mend_labels"] is False
    facts = shell.json("train a.decant --set dropout=.25 --set model.epochs=2 -o m.decant")
    assert (facts["settings"]["dropout"], facts["settings"]["epochs"]) == (0.25, 2)
    assert shell.json("condense graph.npz --denoiser none -o a.decant")["denoiser"] is None


def test_a_checkpoint_resumes_its_own_run_and_no_other(shell):
    line = "condense graph.npz --method gcdm --set method.epochs=4 --denoiser none --checkpoint run"
    shell.text(f"{line} -o a.decant")
    shell.text(f"{line} -o b.decant")
    assert Path("a.decant").read_bytes() == Path("b.decant").read_bytes()
    assert "another seed" in shell(f"{line} --seed 1 -o c.decant").stderr


def test_the_elu_graph_and_its_picture(shell):
    shell.text(
        "train graph.npz --model elu-gcn --epochs 3 -o m.decant "
        "--elu-graph e.decant --picture e.svg"
    )
    assert shell.json("info e.decant")["nodes"] == 400
    assert "<svg" in Path("e.svg").read_text()


def test_denoise_with_a_result_is_its_transform(shell):
    facts = shell.json("denoise result.decant graph.npz -o clean.npz")
    clean, expected = gd.read("clean.npz"), gd.load("result.decant").transform(gd.read("graph.npz"))
    for field in ("x", "edge_index", "edge_weight"):
        np.testing.assert_array_equal(getattr(clean, field), getattr(expected, field))
    assert facts["edges_before"] - facts["removed"] + facts["added"] == clean.num_edges


@pytest.mark.parametrize("labelled", [True, False])
def test_denoise_alone_cleans_the_edges_and_keeps_the_features(shell, small_graph, labelled):
    graph = gd.read("graph.npz")
    if not labelled:
        gd.export(gd.Graph(graph.edge_index, graph.x), "graph.npz")
    shell.text("denoise graph.npz --unweighted -o clean.npz")
    clean = gd.read("clean.npz")
    np.testing.assert_array_equal(clean.x, graph.x)
    assert set(clean.edge_weight) == {1}
    before, after = (small_graph.adjacency[*g.edge_index].mean() for g in (graph, clean))
    assert after > before + 0.03


@pytest.mark.parametrize("options", ["", "--unweighted", "--metric macro-f1"])
@pytest.mark.parametrize("count", [40, 300])
def test_denoise_keeps_edges_that_do_not_help_the_label(shell, options, count):
    rng, nodes = np.random.default_rng(0), np.arange(count)
    y = rng.integers(3, size=count)
    ring = np.stack([np.tile(nodes, 2), np.r_[nodes + 1, nodes + 2] % count])
    graph = gd.Graph(ring, np.eye(3)[y] + rng.normal(0, 0.3, (count, 3)), y)
    gd.export(graph, "given.npz")
    shell.text(f"denoise given.npz {options} -o clean.npz")
    assert (gd.read("clean.npz").edge_weight > 0.5).sum() > 0.97 * graph.num_edges


def test_denoise_keeps_the_users_columns_so_that_a_model_reads_its_output(shell):
    shell.text(f"train {TABLES} --id user --label segment --model sgc --epochs 30 -o m.decant")
    shell.text(f"denoise {TABLES} --id user --label segment -o clean.csv")
    users, clean = (
        pl.read_csv(name, infer_schema=False) for name in ("users.csv", "clean.nodes.csv")
    )
    assert clean.select(users.columns).equals(users)
    shell.text("predict m.decant --nodes clean.nodes.csv --edges clean.edges.csv -o p.csv")
    assert (pl.read_csv("p.csv")["prediction"] == users["segment"]).mean() > 0.7


@pytest.mark.parametrize(
    "line",
    [
        "predict model.decant later.npz -o p.csv",
        "denoise result.decant later.npz -o c.npz",
        "train result.decant later.npz --epochs 2 -o m.decant",
    ],
)
def test_a_gross_shift_is_refused_with_a_flag_that_goes_on(shell, line):
    graph = gd.read("graph.npz")
    gd.export(graph.replace(x=graph.x * 100 + 500), "later.npz")
    assert shell(line).stderr.endswith("go on with --allow-shift\n")
    assert "Wrote" in shell.text(f"{line} --allow-shift")


def test_perturb_counts_what_it_changed(shell):
    graph = gd.read("graph.npz")
    facts = shell.json("perturb graph.npz --level 1 --seed 2 -o noisy.npz")
    assert (facts["added"], facts["removed"], facts["changed_labels"]) == (graph.num_edges, 0, 0)
    expected = gd.perturb(graph, "random", 1, 2)
    np.testing.assert_array_equal(gd.read("noisy.npz").edge_index, expected.edge_index)
    assert (
        shell.json("perturb graph.npz --noise features --level 0.1 -o f.npz")["changed_nodes"] == 40
    )


@pytest.mark.parametrize("directed", [False, True])
def test_changed_edges_are_counted_in_each_relation(shell, directed):
    pairs = np.stack([np.arange(20), np.arange(1, 21)])
    ends, types = np.c_[pairs, pairs[::-1, :10], pairs[:, :10]], ["a"] * 30 + ["b"] * 10
    gd.export(graph := gd.Graph(ends, np.eye(21), edge_type=types, directed=directed), "typed.npz")
    facts = shell.json("perturb typed.npz --noise delete --level 0.1 -o fewer.npz")
    assert (facts["removed"], facts["added"]) == (graph.num_edges // 10, 0)


def test_denoise_says_when_it_merges_relations(shell):
    gd.export(shop(), "shop.npz")
    options = "--denoiser jaccard --method random"
    assert "were merged" in shell.text(f"denoise shop.npz {options} -o clean.npz")


def test_train_splits_tables_by_the_results_dates(shell):
    pl.read_csv("users.csv", infer_schema=False).with_row_index("day").write_csv("users.csv")
    options = "--id user --label segment --method random --denoiser none --val-from 300"
    shell.text(f"condense {TABLES} {options} --test-from 340 -o a.decant")
    facts = shell.json(f"train a.decant {TABLES} --model mlp --epochs 1 -o m.decant")
    assert facts["validation"]["nodes"] == 40


def test_export_and_info(shell):
    assert shell.json("export result.decant -o small.csv")["outputs"] == [
        "small.nodes.csv",
        "small.edges.csv",
        "small.csv.graphdecant",
    ]
    assert len(pl.read_csv("small.nodes.csv")) == 12
    shell.text(f"export {TABLES} --id user --label segment -o users.npz")
    assert shell.json("info users.npz")["classes"] == ["[red]", "b", "c", "d"]
    assert "to 12 nodes" in shell.text("info result.decant")
    assert shell.json("info model.decant")["model"] == "gcn"


def test_evaluate_prints_its_table_and_how_it_was_measured(shell):
    text = shell.text(
        "evaluate graph.npz --size 4 --size 8 --seeds 1 --set model.epochs=3 -o e.csv"
    )
    assert "Seeds: 0." in text
    table = pl.read_csv("e.csv")
    assert table["nodes"].to_list() == [4, 8, 4, 8, 400, 400, 400, 400]
    assert len(pl.read_csv("e.panel.csv")) == 6
    assert f"{100 * table['accuracy'][0]:.1f} ± 0.0" in text


def test_audit_writes_a_page_and_tables(shell):
    facts = shell.json(f"audit {TABLES} --id user --label segment -o report.html -o found.tsv")
    assert len(facts["outputs"]) == 6
    assert facts["verdict"][0] in Path("report.html").read_text(encoding="utf-8")
    edges = pl.read_csv("found.edges.tsv", separator="\t", schema_overrides={"source": pl.String})
    assert len(edges) == facts["edges"]
    assert edges["source"].str.len_chars().min() == 4


def test_the_demo_beats_its_baselines(shell):
    scores = {row["trained_on"]: row["accuracy"] for row in shell.json("demo")["table"]}
    assert scores["condensed"] > max(scores["random sample"], scores["features alone"]) + 0.1


@pytest.mark.parametrize("other", [Recipe, gd.evaluate])
def test_the_defaults_are_those_of_condense(other):
    ours, theirs = (inspect.signature(function).parameters for function in (other, gd.condense))
    shared = ours.keys() & theirs.keys()
    assert "budget" in shared
    assert Recipe().arguments()["method"].name == theirs["method"].default
    shared -= {"method"} if other is Recipe else set()
    assert {n: ours[n].default for n in shared} == {n: theirs[n].default for n in shared}


def test_every_option_of_read_is_on_the_command_line():
    options = {field.name for field in fields(Data)} - {"kind", "review"}
    assert options | {"data", "kinds", "like"} == set(inspect.signature(gd.read).parameters)


@pytest.mark.parametrize(
    ("command", "option", "names"),
    [
        ("condense", "method", Condenser.built_in),
        ("condense", "denoiser", Denoiser.built_in),
        ("train", "model", Architecture.built_in),
        ("perturb", "noise", KINDS),
    ],
)
def test_help_lists_every_method(command, option, names):
    parameters = typer.main.get_command(app).commands[command].params
    [text] = [parameter.help for parameter in parameters if parameter.name == option]
    assert [name for name in names if name not in text] == []


def test_an_audits_marked_table_goes_back_into_each_command(shell):
    read = f"{TABLES} --id user --label segment"
    shell.json(f"audit {read} --show segment -o first.csv")
    table = pl.read_csv("first.edges.csv", infer_schema=False)
    assert table.columns[:2] == ["source", "source_segment"]
    marks = pl.Series(table.columns[-1], ["corrected", "confirmed"])
    table.head(2).with_columns(marks).write_csv("marked.csv", separator=";")
    shell.json(f"condense {read} --size 12 --review marked.csv -o reviewed.decant")
    shell.json(f"train {read} --model sgc --epochs 2 --review marked.csv -o learned.decant")
    for name in ("reviewed.decant", "learned.decant"):
        assert sorted(gd.load(name).preparation.review["is_real"]) == [False, True]
    facts = shell.json(f"audit reviewed.decant {TABLES} --review marked.csv -o second.html")
    assert (facts["edges"], facts["confirmed_edges"]) == (len(table) - 1, 1)
    assert "condensed to 12 nodes" in Path("second.html").read_text("utf-8")
