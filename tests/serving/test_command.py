"""`graphdecant predict --ids`."""

import polars as pl
import pytest
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant.cli import app
from tests.relational import shop


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("shop"), shop()
    gd.export(graph, folder / "shop.graph")
    gd.train(graph, "rgcn", epochs=3).save(folder / "m.decant")
    return folder


@pytest.fixture
def predict(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def run(*options):
        ran = CliRunner().invoke(
            app, ["predict", "m.decant", "shop.graph", "-o", "p.csv", *options]
        )
        return ran.output if ran.exit_code else pl.read_csv("p.csv")

    return run


def test_only_the_labelled_kind_is_written(predict):
    assert predict()["id"].to_list() == list(range(80))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("7, user:3,70", None),
        ("a.txt", "7\n\n3\r\n70"),
        ("b.csv", "7\n3\n70\n"),
        ("c.csv", "customer\n7\n3\n70\n"),
        ("d.csv", "note,id\nx,7\ny,3\nz,70\n"),
    ],
)
def test_the_listed_rows_in_their_order(predict, folder, name, text):
    if text:
        (folder / name).write_text(text)
    assert predict("--ids", name, "--probabilities").equals(predict("--probabilities")[[7, 3, 70]])


@pytest.mark.parametrize(
    ("ids", "problem"),
    [
        ("1,800", "no node '800'"),
        ("item:1", "had no labels"),
        ("no.txt", "no file"),
        (",", "no id"),
    ],
)
def test_mistakes(predict, ids, problem):
    assert problem in predict("--ids", ids)
