"""`python -m benchmarks.graphs`, with local files in place of the publishers'."""

import io
import json
import shutil
from urllib.error import URLError
from zipfile import ZipFile

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.io import savemat

import graphdecant as gd
from benchmarks import graphs, protocol, sources


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    """The publishers' files by name; any other download fails."""
    files = {}

    def opened(url, timeout):
        if (name := url.rpartition("/")[2]) not in files:
            raise URLError("no network")
        return io.BytesIO(files[name])

    monkeypatch.setattr(sources, "urlopen", opened)
    for module in (graphs, protocol, sources):
        monkeypatch.setattr(module, "DATA", tmp_path)
    return files


def test_each_source_has_a_measured_copy():
    assert json.loads(graphs.MEASURED.read_text()).keys() == sources.SOURCES.keys()


def test_the_publishers_files_give_the_measured_graphs(hosted, shared_data, tmp_path):
    raw = shared_data / "raw"
    shutil.copytree(raw / "planetoid_cora", tmp_path / "pyg/Planetoid/Cora/raw")
    for file in (
        "california_housing/housing.csv",
        "yandex_chameleon_filtered/chameleon_filtered.npz",
    ):
        hosted[file.partition("/")[2]] = (raw / file).read_bytes()
    for name in ("cora", "house_class", "chameleon_filtered"):
        assert graphs.fetch(name) == "as measured"


def test_another_graph_is_told_apart_and_a_failure_stops_no_other(hosted, tmp_path, capsys):
    path = sp.coo_array(([1.0] * 4, ([0, 2, 2, 3], [2, 0, 3, 2])))  # node 1 is alone
    matlab, archive = io.BytesIO(), io.BytesIO()
    savemat(matlab, {"net_upu": path, "features": sp.eye_array(4), "label": [0.0, 0, 1, 0]})
    with ZipFile(archive, "w") as zipped:
        zipped.writestr("Amazon.mat", matlab.getvalue())
    hosted["Amazon.zip"] = archive.getvalue()
    assert graphs.main(["credit", "amazon_fraud"]) == 1
    failed, built = capsys.readouterr().out.splitlines()
    assert "not fetched" in failed and "Dou et al." in built
    assert built.endswith("in its edges, features, labels, split")
    graph = gd.read(tmp_path / "amazon_fraud.npz")
    assert np.array_equal(graph.edge_index, [[0, 1], [1, 2]]) and graph.y.tolist() == [0, 1, 0]
    with pytest.raises(SystemExit, match=r"benchmarks\.graphs credit"):
        protocol.published.__wrapped__("credit")
