"""A large stored graph keeps its denoised edges, and only the same inputs get them."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import graphdecant as gd
from graphdecant.denoisers.posterior import Posterior
from graphdecant.io.folder import DENOISED
from graphdecant.synthetic import community_graph

GRAPH = gd.perturb(community_graph(600, 4000, 8, 3, separation=2.0), "random", 0.5)


@pytest.fixture(scope="module")
def condensed(tmp_path_factory):
    path = gd.export(GRAPH, tmp_path_factory.mktemp("kept") / "a.graph")[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphdecant.pipeline.reuse.MIN_EDGES", 1)
        patch.setattr("graphdecant.denoisers.posterior.denoiser.PLENTY_OF_LABELS", 1)
        return gd.condense(gd.read(path), 12), path


@pytest.fixture
def run(condensed, tmp_path, monkeypatch):
    """With a copy of the stored graph, and a list that grows whenever a graph is denoised."""
    calls, apply = [], Posterior.apply
    monkeypatch.setattr("graphdecant.pipeline.reuse.MIN_EDGES", 1)
    monkeypatch.setattr(Posterior, "apply", lambda *given: calls.append(1) or apply(*given))
    path = shutil.copytree(condensed[1], tmp_path / "a.graph")
    return SimpleNamespace(result=condensed[0], path=path, graph=gd.read(path), calls=calls)


def test_train_and_predict_take_the_edges_that_condense_left(run):
    model = gd.train(run.result, "gcn", validation=run.graph, epochs=3)
    found, clean = model.predict_proba(run.graph), run.result.transform(run.graph)
    assert not run.calls
    np.testing.assert_allclose(found, model.predict_proba(GRAPH), atol=1e-5)
    assert abs(clean.adjacency - run.result.transform(GRAPH).adjacency).max() < 1e-4
    assert len(run.calls) == 2


def test_other_features_edges_or_settings_are_denoised_anew_and_two_are_kept(run):
    x = np.array(run.graph.x)
    x[-1, -1] += 0.01
    fewer = run.graph.replace(edge_index=run.graph.edge_index[:, 1:])
    for changed in (run.graph.derive(x=x), run.graph.derive(adjacency=fewer.adjacency)):
        for _ in range(2):
            run.result.transform(changed, memory="2GiB")
    run.result.transform(run.graph, recalibrate=True)
    assert len(run.calls) == 3
    assert len(list((run.path / DENOISED).iterdir())) == 2


def test_cross_fitted_edges_are_not_kept(run):
    shutil.rmtree(run.path / DENOISED)
    gd.condense(run.graph, 12, method="random")
    assert not (run.path / DENOISED).exists()


def test_damaged_edges_are_replaced(run):
    (file,) = run.path.glob(f"{DENOISED}/*/adjacency_data.npy")
    whole = file.read_bytes()
    file.write_bytes(whole[:-4] + np.float32(77).tobytes())
    for _ in range(2):
        assert run.result.transform(run.graph).adjacency.data[-1] != 77
    assert len(run.calls) == 1


def test_nothing_is_kept_on_a_full_disk(run, monkeypatch):
    shutil.rmtree(run.path / DENOISED)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert run.result.transform(run.graph).is_denoised
    assert not (run.path / DENOISED).exists()


def test_they_go_when_the_graph_is_replaced(run):
    gd.export(GRAPH, run.path)
    assert not (run.path / DENOISED).exists()
