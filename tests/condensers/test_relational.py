import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import graphdecant as gd
from graphdecant.condensers.partition import Partition
from graphdecant.pipeline.direction import build_task
from graphdecant.synthetic.relational import bibliography_graph, flow_graph


@pytest.fixture(scope="module")
def bibliography():
    return bibliography_graph(1000)


@pytest.fixture(scope="module")
def condensed(bibliography):
    return gd.condense(bibliography, 150)


def assumed(graph, edge_index):
    masks = {name: getattr(graph, name) for name in ("train_mask", "val_mask", "test_mask")}
    return gd.Graph(edge_index, graph.x, graph.y, directed=None, **masks)


def test_kinds_relations_and_columns_are_kept(bibliography, condensed):
    small = condensed.graph
    assert small.num_nodes == 150
    assert list(small.relations) == list(bibliography.relations)
    for (source, _, target), matrix in small.relations.items():
        receivers, senders = matrix.nonzero()
        assert set(small.node_type[senders]) == {source}
        assert set(small.node_type[receivers]) == {target}
    is_author = small.node_type == "author"
    assert np.array_equal(small.train_mask, is_author)
    assert np.array_equal(small.y_soft.sum(1).round(3), is_author)
    assert not small.x[~is_author, :32].any() and not small.x[is_author, 32:].any()


def test_a_path_of_four_hops_survives_condensing_and_saving(bibliography, condensed, tmp_path):
    condensed.save(tmp_path / "small.decant")
    predicted = gd.train(gd.load(tmp_path / "small.decant")).predict(bibliography)
    test = bibliography.test_mask
    assert np.mean(predicted[test] == bibliography.y[test]) > 0.88  # own features give 0.55


def test_direction_survives_condensing():
    graph = flow_graph(1500)
    result = gd.condense(graph, 100)
    assert result.graph.directed
    for model in ("metapath", "rgcn"):
        scores = gd.train(result, model).predict_proba(graph)[graph.test_mask, 1]
        assert roc_auc_score(graph.y[graph.test_mask], scores) > 0.93


def test_a_number_survives_condensing():
    graph = flow_graph(1500)
    senders = next(iter(graph.relations.values()))
    graph = graph.replace(y=100 + 7 * senders @ graph.x[:, 0] / senders.sum(1).clip(1))
    predicted = gd.train(gd.condense(graph, 100)).predict(graph)
    assert r2_score(graph.y[graph.test_mask], predicted[graph.test_mask]) > 0.9


def test_a_size_too_small_for_the_kinds_is_refused(bibliography):
    with pytest.raises(gd.InputError, match="need 7 nodes"):
        gd.condense(bibliography, 6, denoiser=None)
    assert (
        gd.condense(bibliography, 7, method=Partition(extend=False), denoiser=None).graph.num_nodes
        == 7
    )


def test_a_published_method_says_once_that_it_merges_relations(bibliography):
    result = gd.condense(bibliography, 20, method="random", denoiser="jaccard")
    assert sum("merged" in note for note in result.info["notes"]) == 1
    assert not result.graph.is_relational and not result.transform(bibliography).is_relational


def test_an_assumed_direction_is_kept_where_it_tells():
    graph = flow_graph(1000)
    assert build_task(assumed(graph, graph.edge_index)).graph.is_relational


def test_an_arbitrary_direction_changes_nothing():
    graph = gd.synthetic.community_graph(600, 2400)
    ends = np.random.default_rng(0).permuted(graph.edge_index, axis=0)
    found, expected = (gd.condense(g, 30).graph for g in (assumed(graph, ends), graph))
    assert not found.is_relational
    np.testing.assert_array_equal(found.x, expected.x)
