import numpy as np

from graphdecant import Graph
from graphdecant.data.holdout import Holdout, hash_ids

COUNTS = [1, 2, 3, 10, 84]


def labelled(ids=None):
    y = np.repeat(np.arange(5) * 3, COUNTS)
    return Graph(None, np.ones((len(y), 1)), y, node_ids=ids)


def held_ids(rule, graph):
    return set(graph.node_ids[rule.apply(graph).val_mask].tolist())


def slow_hash(text):
    value = 0xCBF29CE484222325
    for character in text:
        value = (value ^ ord(character)) * 0x100000001B3 % 2**64
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        value = (value ^ value >> 33) * multiplier % 2**64
    return value ^ value >> 33


def test_a_fifth_of_each_class_validates_and_every_class_still_trains():
    cut = Holdout.fit(labelled()).apply(labelled())
    assert np.bincount(cut.y[cut.val_mask] // 3).tolist() == [0, 0, 1, 2, 17]
    np.testing.assert_array_equal(cut.train_mask, ~cut.val_mask)


def test_row_order_changes_nothing():
    graph = labelled([f"user {number}" for number in range(100)])
    shuffled = graph.subgraph(np.random.default_rng(0).permutation(100))
    assert held_ids(Holdout.fit(shuffled), shuffled) == held_ids(Holdout.fit(graph), graph)


def test_a_later_graph_never_validates_on_a_node_that_trained():
    later = labelled()
    first = later.subgraph(np.arange(100) % 3 > 0)
    rule = Holdout.fit(first)
    assert held_ids(rule, later) & set(first.node_ids.tolist()) == held_ids(rule, first)
    assert held_ids(rule, later) > held_ids(rule, first)


def test_the_hash_is_that_of_each_ids_own_text():
    ids = ["7", "007", "a much longer id", "日本"]
    assert hash_ids(np.array(ids)).tolist() == [slow_hash(text) for text in ids]
    assert hash_ids(np.array([7, -12])).tolist() == [slow_hash("7"), slow_hash("-12")]
