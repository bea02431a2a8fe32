"""What an explanation names matters more than the rest, when the batch runs without it."""

import numpy as np
import polars as pl
import pytest

import graphdecant as gd
from graphdecant.models.auto import Auto
from graphdecant.synthetic import community_graph
from tests.relational import shop


@pytest.mark.parametrize("name", ["condensed", "auto"])
def test_removing_what_is_named_changes_more_than_removing_as_many_others(name):
    made, rng = community_graph(300, 1500, 6, 3, separation=1.2), np.random.default_rng(0)
    ids, columns = np.char.add("u", made.node_ids.astype(str)), list("abcdef")
    nodes = pl.DataFrame(made.x, columns).with_columns(id=ids, label=made.y)
    edges = pl.DataFrame(dict(zip(("source", "target"), ids[made.edge_index], strict=True)))
    graph = gd.read(nodes=nodes, edges=edges, directed=False)
    if name == "auto":
        model = gd.train(graph, Auto(members=("trees", "gcn"), epochs=20))
    else:
        model = gd.train(gd.condense(graph, 15), epochs=30)
    scorer, changes, ends = model.prepare(graph), [], graph.edge_index
    for row in np.flatnonzero(np.diff(graph.adjacency.indptr) > 5)[:5]:
        why = scorer.explain(ids[row], top=2)
        column = model.classes.tolist().index(why.label)
        assert why.value == pytest.approx(model.predict_proba(graph)[row, column], abs=1e-4)

        def without_columns(names):
            x, places = graph.x.copy(), list(map(columns.index, names))
            x[:, places] = x[:, places].mean(0)
            return graph.derive(x=x)

        def without_neighbours(names, row=row):
            is_gone = (ends == row).any(0) & np.isin(ids[ends], names).any(0)
            return graph.replace(edge_index=ends[:, ~is_gone])

        near, graphs = ids[graph.adjacency[[row]].indices], []
        for without, named, every in (
            (without_columns, why.columns, columns),
            (without_neighbours, why.neighbours, near),
        ):
            others = rng.choice(np.setdiff1d(every, list(named)), 2, replace=False)
            graphs += [without(list(named)), without(others.tolist())]
        found = [model.predict_proba(own, allow_shift=True)[row, column] for own in graphs]
        changes.append(np.abs(why.value - np.array(found)))
    named, others = np.mean(changes, 0).reshape(2, 2).T
    assert (named > 1.5 * others).all(), (named, others)


def test_a_neighbours_effect_is_that_of_its_edges():
    graph = shop()
    model = gd.train(graph, "rgcn", epochs=3)
    why = model.prepare(graph).explain(("user", 3), label=1)
    (neighbour, effect), ends = next(iter(why.neighbours.items())), graph.edge_index
    kept = ~np.isin(ends, [3, *graph.rows([neighbour])]).all(0)
    parted = graph.replace(edge_index=ends[:, kept], edge_type=graph.edge_type[kept])
    assert why.value - effect == pytest.approx(model.predict_proba(parted)[3, 1], abs=1e-5)
    assert str(why).startswith("node ('user', 3): 1 (")


def test_a_regression_names_the_column_that_it_reads(whole):
    graph = whole.replace(y=100 * whole.x[:, 4] + 0.5, task="regression")
    model, node = gd.train(graph, "mlp", epochs=60), int(whole.x[:, 4].argmax())
    scorer = model.prepare(graph)
    why = scorer.explain(node, top=1)
    assert (list(why.columns), why.neighbours, why.label) == (["x4"], {}, None)
    assert why.value == pytest.approx(model.predict(graph)[node], rel=1e-4)
    with pytest.raises(gd.InputError, match="top is 0"):
        scorer.explain(node, top=0)
