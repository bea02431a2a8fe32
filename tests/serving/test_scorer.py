"""Ids, threads and failures."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant.serving.outputs import NetworkOutputs
from tests.relational import shop


def test_ids_in_any_form(gcn, whole):
    scorer, expected = gcn.prepare(whole), gcn.predict_proba(whole)
    for nodes in ([5, 3, 5], ["5", 3, 5], np.array([5, 3, 5]), torch.tensor([5, 3, 5])):
        assert np.array_equal(scorer.predict_proba(nodes), expected[[5, 3, 5]])
    assert scorer.predict(5).shape == scorer.predict(np.int64(5)).shape == (1,)
    assert scorer.predict_proba([]).shape == (0, 3)
    for unknown in (700, -1, "05", 2.5, None, True, 10**30):
        with pytest.raises(gd.InputError, match="has no node"):
            scorer.predict([3, unknown])


def test_an_id_that_several_kinds_have_means_the_labelled_one():
    model = gd.train(graph := shop(), "rgcn", epochs=3)
    expected = model.predict_proba(graph)
    assert np.array_equal(model.prepare(graph).predict_proba([4, "user:5"]), expected[4:6])
    assert np.isnan(expected[80:]).all() and (model.predict(graph)[80:] == -1).all()
    assert (model.with_threshold(graph, share=0.25).predict(graph) == 1).sum() == 20


def test_an_add_that_breaks_halfway_changes_nothing(gcn, whole, follows, monkeypatch):
    graph = whole.subgraph(np.arange(690))
    scorer = gcn.prepare(graph)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(NetworkOutputs, "expire", lambda *_: 1 / 0)
        scorer.add(-whole.x[:2], [[690, 691], [1, 2]])
    assert (scorer.num_nodes, 690 in scorer) == (690, False)
    assert np.array_equal(scorer.predict_proba(range(690)), gcn.predict_proba(graph))
    follows(gcn, whole, (10, 0), scorer)


@pytest.mark.parametrize(
    ("addition", "problem"),
    [
        ({"nodes": np.ones((1, 5))}, "5 features"),
        ({"nodes": np.full((1, 12), np.nan)}, "NaN"),
        ({"nodes": np.full((30, 12), 1e6)}, "unlike the fitted"),
        ({"nodes": [{"age": 1}]}, "made from arrays"),
        ({"edges": np.zeros((3, 2), int)}, "2 × E"),
        ({"edges": {"edge_index": [[1], [2]], "edge_weight": [-1]}}, "not negative"),
        ({"edges": [[1], [2]], "label": "y"}, "no option `label`"),
    ],
)
def test_bad_arrays(gcn, whole, addition, problem):
    with pytest.raises(gd.InputError, match=problem):
        gcn.prepare(whole).add(**addition)


def test_each_thread_sees_the_graph_between_two_additions(gcn, whole):
    sizes, ends, asked = range(694, 701), whole.edge_index, np.arange(0, 690, 7)
    states = [gcn.predict_proba(whole.subgraph(np.arange(size)))[asked] for size in sizes]
    scorer = gcn.prepare(whole.subgraph(np.arange(sizes[0])))

    def write():
        for node in sizes[:-1]:
            scorer.add(whole.x[[node]], ends[:, ends.max(0) == node])

    def read():
        seen = []
        while not seen or not writer.done():
            found = scorer.predict_proba(asked)
            seen.append(min(np.abs(found - state).max() for state in states))
        return max(seen)

    with ThreadPoolExecutor(5) as pool:
        writer = pool.submit(write)
        readers, why = [pool.submit(read) for _ in range(3)], pool.submit(scorer.explain, 0)
    writer.result()
    assert why.result().node == 0 and max(reader.result() for reader in readers) < 1e-4
    np.testing.assert_allclose(scorer.predict_proba(asked), states[-1], atol=1e-4)
