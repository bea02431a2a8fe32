"""Ordinary mishaps that would otherwise give a wrong model, lose a file or reveal a value."""

import numpy as np
import pytest

import graphdecant as gd

pytestmark = pytest.mark.usefixtures("brief_fits")


@pytest.fixture(scope="module")
def numbers(small_graph):
    return small_graph.replace(y=100 + 10.0 * small_graph.x[:, 0].astype(float))


@pytest.mark.parametrize("suffix", ["npz", "csv", "graph"])
def test_an_exported_regression_still_trains_as_a_condensed_graph(numbers, tmp_path, suffix):
    files = gd.export(gd.condense(numbers, 40), tmp_path / f"small.{suffix}")
    small = gd.read(files[0]) if suffix != "csv" else gd.read(nodes=files[0], edges=files[1])
    model = gd.train(small)
    assert model.info["trained_on"] == "condensed graph"
    assert np.corrcoef(model.predict(numbers), numbers.y)[0, 1] > 0.9


def test_one_wild_number_is_refused_with_its_node_and_a_heavy_tail_is_not(numbers):
    y, node = numbers.y.copy(), np.flatnonzero(numbers.train_mask)[3]
    y[node] = 99999.5
    with pytest.raises(gd.InputError, match=f"at node {node},"):
        gd.condense(numbers.replace(y=y), 20)
    assert gd.condense(numbers.replace(y=np.exp(2.0 * numbers.x[:, 0])), 20).graph.num_nodes == 20


def test_a_regression_needs_two_nodes(numbers):
    with pytest.raises(gd.InputError, match="size is 1"):
        gd.condense(numbers, 1)


def test_a_model_is_not_saved_over_its_input(small_graph, tmp_path):
    (path,) = gd.export(small_graph, tmp_path / "graph.npz")
    before = path.read_bytes()
    with pytest.raises(gd.InputError):
        gd.train(gd.read(path), "mlp", epochs=2).save(path)
    assert path.read_bytes() == before


def test_a_label_that_only_a_test_node_has_is_not_saved(small_graph, tmp_path):
    y = np.array(list("wxyz"), "U20")[small_graph.y]
    y[np.flatnonzero(small_graph.test_mask)[0]] = "a private note"
    result = gd.condense(small_graph.replace(y=y), 12)
    result.save(tmp_path / "small.decant")
    assert b"private" not in (tmp_path / "small.decant").read_bytes()
    assert result.graph.classes().tolist() == list("wxyz")
