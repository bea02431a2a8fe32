"""What a review has settled stays so, whatever denoises the graph."""

import polars as pl
import pytest

import graphdecant as gd
from graphdecant.denoisers import Denoiser
from graphdecant.models.auto import ensemble
from graphdecant.pipeline.review import restore_task
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph


@pytest.fixture(scope="module")
def noisy():
    graph = community_graph(500, 2000, 16, 4, homophily=0.95, separation=3)
    return gd.perturb(gd.perturb(graph, "random", 0.8), "labels", 0.3)


@pytest.fixture(scope="module")
def first(noisy):
    return gd.audit(noisy)


@pytest.fixture(scope="module")
def review(first):
    """The worst findings are overruled, but for two edges."""
    edges = first.worst_first("edges", 12)
    return [
        edges.with_columns(review=pl.Series(["confirmed"] * 10 + ["corrected"] * 2)),
        first.worst_first("missing_edges", 10).with_columns(review=pl.lit("rejected")),
        first.worst_first("labels", 5).with_columns(review=pl.lit("confirmed")),
    ]


def weights(graph, frame):
    return graph.adjacency[frame["source"].to_numpy(), frame["target"].to_numpy()].tolist()


@pytest.mark.parametrize("denoiser", ["posterior", "jaccard", "knn"])
def test_transform_keeps_to_the_review_also_from_a_file(noisy, review, denoiser, tmp_path):
    result = gd.condense(noisy, 20, method="random", denoiser=denoiser, review=review)
    result.save(tmp_path / "a.decant")
    clean = gd.load(tmp_path / "a.decant").transform(noisy)
    assert weights(clean, review[0]) == [1] * 10 + [0] * 2
    assert not any(weights(clean, review[1]))
    if denoiser == "posterior":
        assert len(result.info["mended_ids"]) > 20
        assert not set(result.info["mended_ids"]) & set(review[2]["id"])
        # Other nodes under the same row numbers are not the reviewed ones.
        other = noisy.replace(x=noisy.x[::-1], edge_index=[[0], [1]])
        assert not any(weights(result.transform(other), review[0]))


def test_a_denoiser_of_ones_own_cannot_change_it_either(noisy, review):
    class Wrecker(Denoiser):
        def warm_up(self, task):
            return {}

        def apply(self, state, graph, device):
            return graph.derive(adjacency=graph.adjacency * 0, y=graph.y * 0)

    task = Task.build(gd.apply_review(noisy, review))
    clean = restore_task(Wrecker().clean_task({}, task), task).graph
    assert weights(clean, review[0]) == [1] * 10 + [0] * 2 and clean.adjacency.sum() == 20
    assert clean.y[review[2]["id"]].tolist() == review[2]["label"].to_list()
    assert restore_task(task, task) is task


def test_the_default_model_keeps_to_it_when_it_denoises(noisy, review, monkeypatch):
    seen, restore = [], ensemble.restore
    monkeypatch.setattr(ensemble, "restore", lambda *g: seen.append(restore(*g)) or seen[-1])
    gd.train(noisy, review=review).predict(noisy)
    assert len(seen) >= 2 and seen[-1].num_edges < noisy.num_edges
    assert all(weights(graph, review[0]) == [1] * 10 + [0] * 2 for graph in seen)


def test_the_next_audit_lists_none_of_it(noisy, review):
    again = gd.audit(noisy, review=review)
    kept = again.edges.join(review[0], ["source", "target"], "semi")
    assert kept.select("trust", "reason").rows() == [(1, "confirmed by a review")] * 10
    assert again.missing_edges.join(review[1], ["source", "target"]).is_empty()
    settled = again.labels.join(review[2], "id", "semi")
    assert settled.select("suspicion", "suspect").rows() == [(0, False)] * 5
    assert "settled 5 labels and 10 edges" in repr(again)
