"""Generated states, graphs and results come back from a file as they went in."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import graphdecant as gd
from graphdecant._ops.tensors import dense
from graphdecant.io.decant import read_state, write_state
from graphdecant.synthetic import community_graph

FINITE = {"allow_nan": False, "allow_infinity": False}
words = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6)
numbers = npst.arrays(
    st.sampled_from(["?", "i1", "u1", "i4", "i8", "u8", "f4", "f8"]),
    npst.array_shapes(min_dims=0, min_side=0, max_side=4),
    elements=FINITE,
)
leaves = st.one_of(
    st.none() | st.booleans() | st.integers() | st.floats(**FINITE) | st.text(),
    numbers,
    numbers.map(lambda array: array.T),
    st.lists(words).map(lambda items: np.array(items, str)),
    npst.arrays("f4", (3, 4), elements=FINITE).map(sp.csr_array),
)
keys = words | st.sampled_from(["dict", "csr", "text", "array"])  # the file's own tags
trees = st.recursive(leaves, lambda t: st.lists(t) | st.dictionaries(keys, t), max_leaves=8)


@pytest.fixture(scope="module")
def new_path(tmp_path_factory):
    return lambda name: tmp_path_factory.mktemp("trip") / name


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_same([list(found), list(found.values())], [list(expected), list(expected.values())])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "dtype"):
        np.testing.assert_array_equal(dense(found), dense(expected), strict=True)
    else:
        assert found == expected


def assert_same_graph(found, expected):
    for name in ("adjacency", "x", "y", "train_mask", "val_mask", "test_mask", "node_ids"):
        np.testing.assert_array_equal(*(dense(getattr(g, name)) for g in (found, expected)), name)
    np.testing.assert_array_equal(found.class_names, expected.class_names)
    assert found.self_loops == expected.self_loops


@given(st.dictionaries(keys, trees, max_size=4))
def test_a_state(new_path, state):
    path = new_path("state.decant")
    write_state(path, "example", state)
    assert_same(list(read_state(path)), ["example", state])


@st.composite
def graphs(draw):
    count = draw(st.integers(1, 8))

    def per_node(values, **options):
        return st.lists(values, min_size=count, max_size=count, **options)

    node, values = st.integers(0, count - 1), st.floats(-1e6, 1e6, width=32)
    edges = draw(st.lists(st.tuples(node, node, st.floats(0, 1e6, width=32)), max_size=20))
    sources, targets, weights = np.array(edges).reshape(-1, 3).T
    x = draw(npst.arrays("f4", (count, draw(st.integers(1, 4))), elements=values))
    labels = draw(per_node(st.integers(-1, 5)) | per_node(st.sampled_from(["", "é", "a b", "7"])))
    role = np.array(draw(per_node(st.integers(0, 3))))
    role[[label in (-1, "") for label in labels]] = 3
    ids = per_node(words, unique=True) | per_node(st.integers(-(2**62), 2**62), unique=True)
    return gd.Graph(
        np.int64([sources, targets]),
        sp.csr_array(x) if draw(st.booleans()) else x,
        labels,
        edge_weight=weights,
        node_ids=draw(st.none() | ids),
        **{f"{name}_mask": role == k for k, name in enumerate(["train", "val", "test"])},
    )


@pytest.mark.parametrize("name", ["saved.npz", "saved.graph"])
@given(graph=graphs())
def test_a_graph(new_path, name, graph):
    path = new_path(name)
    gd.export(graph, path)
    assert_same_graph(gd.read(path), graph)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**16),
    size=st.integers(3, 12),
    is_sparse=st.booleans(),
    method=st.sampled_from(["partition", "random"]),
    denoiser=st.sampled_from(["posterior", "jaccard", "knn", None]),
)
def test_a_result(new_path, seed, size, is_sparse, method, denoiser):
    graph, path = community_graph(90, 240, 6, 3, seed=seed), new_path("result.decant")
    if is_sparse:
        graph = graph.replace(x=sp.csr_array(graph.x.clip(0)))
    result = gd.condense(graph, size, method=method, denoiser=denoiser, seed=seed)
    result.save(path)
    loaded = gd.load(path)
    assert loaded.info == result.info
    assert_same_graph(loaded.graph, result.graph)
    assert_same_graph(loaded.transform(graph), result.transform(graph))
