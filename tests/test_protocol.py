import numpy as np
import pytest
import scipy.sparse as sp
import torch

from benchmarks.protocol import Stock, fast_forward, seen_graphs, stock_accuracy
from benchmarks.records import Records, StoredRecords
from graphdecant.synthetic import community_graph


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("kind", ["gcn", "sage", "sgc", "appnp"])
def test_the_fast_forward_pass_equals_pygs(kind, form, self_loops):
    graph = community_graph(120, 150, 6, 3)
    rng = np.random.default_rng(0)
    graph = graph.replace(x=form(graph.x), edge_weight=rng.uniform(0.1, 3, graph.num_edges))
    graph = graph.derive(self_loops=self_loops)
    isolated = np.flatnonzero(np.diff(graph.adjacency.indptr) == 0)
    nodes = np.union1d(np.arange(0, 120, 9), isolated[0])
    network = Stock(kind, 6, 3)
    with torch.no_grad():
        for weights in network.parameters():  # stock biases start at zero, which would hide them
            weights.copy_(torch.from_numpy(rng.normal(0, 0.2, weights.shape)))
        expected = network(graph.to_pyg())[nodes]
        torch.testing.assert_close(fast_forward(network, graph, nodes)(), expected)


def test_the_stock_network_learns_and_is_scored_on_test_labels(small_graph):
    train, validation, test = seen_graphs(small_graph)
    assert not (train.val_mask.any() or validation.test_mask.any() or test.val_mask.any())
    assert stock_accuracy(train, validation, test, "sgc") > 75
    assert stock_accuracy(train, validation, test.replace(y=(test.y + 1) % 4), "sgc") < 25


def test_records_resume_without_measuring_again(tmp_path):
    Records("run", tmp_path).measure({"seed": 0}, lambda: {"score": 80})
    records = Records("run", tmp_path)
    assert records.measure({"seed": 0}, lambda: {"score": -1})["score"] == 80
    records.measure({"seed": 1}, lambda: {"score": 82})
    assert records.spread("score") == "81.0 ± 1.0"
    assert records.spread("score", seed=2) == "not run"


def test_other_code_measures_anew_and_replaces_the_row(tmp_path, monkeypatch):
    for seed in (0, 1):
        Records("run", tmp_path).measure({"seed": seed}, lambda: {"score": 80})
    changed = tmp_path / "package" / "__init__.py"
    changed.parent.mkdir()
    changed.write_text("# other code")
    monkeypatch.setattr("graphdecant.__file__", str(changed))
    records = Records("run", tmp_path)
    assert records.spread("score") == "80.0 ± 0.0 (stored)"
    assert records.measure({"seed": 0}, lambda: {"score": 70}, reuse=True)["score"] == 80
    assert records.measure({"seed": 0}, lambda: {"score": 70})["score"] == 70
    assert records.spread("score") == "70.0"
    assert [row["score"] for row in Records("run", tmp_path).rows] == [80, 70]


def test_a_report_prints_stored_rows_and_measures_none(tmp_path):
    (tmp_path / "run.jsonl").write_text('{"seed": 0, "score": 80, "code": "older"}\n')
    records = StoredRecords("run", tmp_path)
    assert records.measure({"seed": 0}, lambda: {"score": 70})["score"] == 80
    with pytest.raises(SystemExit, match="without --report"):
        records.measure({"seed": 1}, lambda: {"score": 70})
