import json
import shlex
import shutil

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import graphdecant as gd
from graphdecant.cli import app


class Shell:
    """Runs a command line in this process. An exception that would be a traceback is raised."""

    def __call__(self, line, env=None):
        return CliRunner().invoke(app, shlex.split(line), env=env, catch_exceptions=False)

    def text(self, line):
        ran = self(line)
        assert ran.exit_code == 0, ran.output
        return ran.stdout

    def json(self, line):
        return json.loads(self.text(f"{line} --json"), parse_constant=pytest.fail)


@pytest.fixture(scope="session")
def template(tmp_path_factory, small_graph):
    folder = tmp_path_factory.mktemp("template")
    graph = gd.perturb(small_graph, "random", 0.5)
    gd.export(graph, folder / "graph.npz")
    result = gd.condense(graph, 12)
    result.save(folder / "result.decant")
    gd.train(result, validation=graph, epochs=40).save(folder / "model.decant")
    ids = np.strings.zfill(graph.node_ids.astype(str), 4)
    segments = np.array(["[red]", "b", "c", "d"])[graph.y]
    users = pl.DataFrame(graph.x).with_columns(user=ids, segment=segments)
    users.write_csv(folder / "users.csv")
    sources, targets = ids[graph.edge_index]
    pl.DataFrame({"source": sources, "target": targets}).write_csv(folder / "follows.edges.csv")
    return folder


@pytest.fixture
def shell(template, tmp_path, monkeypatch):
    """A shell in a folder of its own, with a graph as npz and as tables, a result and a model."""
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Shell()
