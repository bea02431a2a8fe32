"""Faults that users of similar tools report, each checked end to end with the defaults."""

import gc
import random
import re
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant._ops import blocks
from graphdecant.condensers import Condenser, condensed_graph
from graphdecant.denoisers import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.progress import showing
from graphdecant.synthetic import community_graph

pytestmark = pytest.mark.usefixtures("brief_fits")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def noisy(small_graph):
    return gd.perturb(small_graph, "random", 0.5)


@pytest.fixture(scope="module")
def result(noisy):
    return gd.condense(noisy, 13)


@pytest.fixture(scope="module")
def model(result, noisy):
    return gd.train(result, validation=noisy, epochs=60)


def saved(thing, folder):
    thing.save(folder / "saved.decant")
    return (folder / "saved.decant").read_bytes()


def accuracy(model, graph):
    return np.mean((model.predict(graph) == graph.y)[graph.test_mask])


def test_the_defaults_beat_a_random_sample(noisy, model):
    sample = gd.condense(noisy, 13, method="random", denoiser=None)
    baseline = gd.train(sample, validation=noisy, epochs=60)
    assert accuracy(model, noisy) > accuracy(baseline, noisy) + 0.05


@pytest.mark.parametrize("budget", ["proportional", "equal"])
@pytest.mark.parametrize("size", [5, 13])
def test_size_is_exact_and_a_class_of_one_node_keeps_it(noisy, size, budget):
    y = noisy.y * 10
    y[np.argmax(noisy.train_mask)] = 77
    graph = gd.condense(noisy.replace(y=y), size, budget=budget).graph
    assert graph.num_nodes == size
    assert graph.classes().tolist() == [0, 10, 20, 30, 77]


@pytest.mark.parametrize("method", ["partition", "random"])
def test_the_largest_size_works_though_some_labels_are_held_out(method):
    graph = community_graph(60, 150, 4, 2).replace(val_mask=None, test_mask=None)
    assert gd.condense(graph, 60, method=method, denoiser=None).graph.num_nodes == 60


def test_ratio_and_an_impossible_size_speak_of_the_labelled_training_nodes(noisy):
    labelled = noisy.train_mask.sum()
    assert gd.condense(noisy, ratio=0.1, denoiser=None).graph.num_nodes == round(0.1 * labelled)
    with pytest.raises(gd.InputError, match=f"size is 3.* from 4 .* to {labelled} "):
        gd.condense(noisy, 3)


def test_one_file_is_enough_to_train_and_one_to_serve(noisy, tmp_path):
    named = noisy.replace(y=np.array(["ant", "bee", "cat", "dog"])[noisy.y], val_mask=None)
    result = gd.condense(named, 13)
    saved(result, tmp_path)
    direct, loaded = (
        gd.train(source, validation=named, epochs=30)
        for source in (result, gd.load(tmp_path / "saved.decant"))
    )
    saved(loaded, tmp_path)
    served = gd.load(tmp_path / "saved.decant")
    np.testing.assert_array_equal(served.predict_proba(named), direct.predict_proba(named))
    assert set(served.predict(named)) == {"ant", "bee", "cat", "dog"}


def test_a_condenser_that_diverges_is_an_error(noisy):
    class Diverging(Condenser):
        def step(self, state, task):
            return state

        def snapshot(self, state, task):
            return condensed_graph(np.full((4, 16), np.nan), np.arange(4))

    with pytest.raises(gd.InputError, match="NaN at row 0, column 0"):
        gd.condense(noisy, 4, method=Diverging(), denoiser=None)


def test_what_a_stock_layer_reads_is_finite_and_not_negative(result, noisy):
    for graph in (result.graph, result.transform(noisy), result.transform(noisy, weighted=False)):
        data = graph.to_pyg()
        assert data.x.isfinite().all()
        assert data.edge_weight.isfinite().all()
        assert (data.edge_weight > 0).all()
    assert result.graph.to_pyg().has_self_loops()


@pytest.mark.parametrize("inductive", [False, True])
def test_test_labels_change_nothing_that_is_learned(noisy, inductive, tmp_path):
    files = []
    for y in (noisy.y, np.where(noisy.test_mask, (noisy.y + 1) % 5, noisy.y)):
        graph = noisy.replace(y=y)
        result = gd.condense(graph, 13, inductive=inductive)
        fitted = gd.train(result, validation=graph, epochs=20)
        files.append((saved(result, tmp_path), saved(fitted, tmp_path)))
    assert files[0] == files[1]


def test_transform_reads_no_labels_masks_or_ids(result, noisy):
    bare = gd.Graph(noisy.edge_index, noisy.x, node_ids=noisy.node_ids[::-1])
    first, second = result.transform(noisy), result.transform(bare)
    for field in ("x", "edge_index", "edge_weight"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))


def test_global_random_state_is_neither_read_nor_changed(noisy, tmp_path):
    def states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return random.getstate(), str(numpy_state), torch.get_rng_state().tolist()

    files = []
    for global_seed in (1, 2):
        random.seed(global_seed)
        np.random.seed(global_seed)  # noqa: NPY002
        torch.manual_seed(global_seed)
        before = states()
        fitted = gd.train(gd.condense(noisy, 13, seed=3), validation=noisy, epochs=20, seed=3)
        files.append((saved(fitted, tmp_path), fitted.predict_proba(noisy).tolist()))
        assert states() == before
    assert files[0] == files[1]


def test_dense_and_sparse_features_agree(noisy):
    rates = np.random.default_rng(0).gamma(0.3, 0.2, (4, 150))
    words = np.random.default_rng(1).poisson(rates[noisy.y])
    dense, sparse = noisy.replace(x=words), noisy.replace(x=sp.csr_array(words))
    first, second = gd.condense(dense, 13), gd.condense(sparse, 13)
    np.testing.assert_allclose(first.graph.x, second.graph.x, atol=1e-2)
    assert sp.issparse(first.transform(sparse).x)
    fitted = gd.train(first, epochs=30)
    np.testing.assert_allclose(fitted.predict_proba(dense), fitted.predict_proba(sparse), atol=1e-3)


def test_the_block_size_changes_nothing(result, noisy, monkeypatch):
    whole = result.transform(noisy)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 3000)
    np.testing.assert_allclose(gd.condense(noisy, 13).graph.x, result.graph.x, atol=1e-3)
    np.testing.assert_allclose(result.transform(noisy).edge_weight, whole.edge_weight, atol=1e-5)


def test_a_model_predicts_on_larger_and_smaller_graphs(model, noisy):
    assert model.predict(community_graph(900, 3000, 16, 4)).shape == (900,)
    assert model.predict_proba(noisy.subgraph([7])).shape == (1, 4)
    with pytest.raises(gd.InputError, match="16"):
        model.predict(community_graph(50, 100, 15, 4))


class LargestTensor(torch.overrides.TorchFunctionMode):
    entries = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        out = function(*args, **kwargs or {})
        if isinstance(out, torch.Tensor) and out.layout == torch.strided:
            self.entries = max(self.entries, out.numel())
        return out


def test_no_array_has_nodes_by_nodes_entries():
    graph = community_graph(30_000, 60_000, 8, 3)
    tracemalloc.start()
    with LargestTensor() as largest:
        gd.train(gd.condense(graph, 6), epochs=2).predict(graph)
    numpy_peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.x.size <= largest.entries < graph.num_nodes**2 / 20
    assert graph.x.nbytes <= numpy_peak < graph.num_nodes**2 / 5


def test_memory_is_flat_across_iterations(noisy):
    held = []

    def display(steps, description):
        for number, step in enumerate(steps):
            if description == "Condensing" and number in (3, 11):
                gc.collect()
                tensors = [thing for thing in gc.get_objects() if type(thing) is torch.Tensor]
                held.append((len(tensors), tracemalloc.get_traced_memory()[0]))
                del tensors
                tracemalloc.start()
            yield step

    method = Condenser.resolve("gcond", {"epochs": 12})
    with showing(display):
        gd.condense(
            noisy, 8, method=method, denoiser=Denoiser.resolve("robgc", {"period": 1, "grid": 3})
        )
    tracemalloc.stop()
    # Eight rounds lie between the two readings: a tensor or a graph kept from each would show.
    assert held[1][0] - held[0][0] < 8
    assert 0 < held[1][1] < 8 * noisy.nbytes


def awkward_graphs():
    graph = community_graph(120, 400, 8, 3)
    edges, loops = graph.edge_index, np.tile(np.arange(120), (2, 1))
    yield "repeats and loops", graph.replace(edge_index=np.hstack([edges, edges[::-1], loops]))
    yield "isolated nodes", graph.replace(edge_index=edges[:, :30])
    yield "one edge", graph.replace(edge_index=edges[:, :1])
    yield "no edges", graph.replace(edge_index=None)
    yield "all edges", graph.replace(edge_index=np.triu_indices(120, 1))
    yield "zero rows", graph.replace(x=graph.x * (np.arange(120) % 3 > 0)[:, None])
    yield "all zero", graph.replace(x=sp.csr_array((120, 8)))
    yield "one feature", graph.replace(x=graph.x[:, :1])
    yield "class gaps", graph.replace(y=graph.y * 1000 + 5)
    yield "one class", graph.replace(y=np.zeros(120))
    yield (
        "one label a class",
        graph.replace(y=[0, 1, 2, *[-1] * 117], train_mask=None, val_mask=None, test_mask=None),
    )
    yield "two nodes", gd.Graph([[0], [1]], np.eye(2), [0, 1])


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("graph", [pytest.param(g, id=name) for name, g in awkward_graphs()])
def test_awkward_graphs_just_work(graph, inductive):
    fitted = gd.train(gd.condense(graph, inductive=inductive), epochs=5)
    np.testing.assert_allclose(fitted.predict_proba(graph).sum(1), 1, rtol=1e-5)
    assert fitted.classes.tolist() == graph.classes().tolist()


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family in (Condenser, Denoiser, Architecture) for name in family.built_in],
)
def test_every_method_is_there_by_name(family, name):
    assert family.resolve(name).describe()["name"] == name


def test_the_lock_pins_every_dependency_and_none_needs_a_compiler():
    def names(requirements):
        return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in requirements}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = (ROOT / "requirements.lock").read_text().splitlines()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins)
    assert names(project["dependencies"] + project["optional-dependencies"]["dev"]) <= names(pins)
    assert not names(pins) & {"torch-sparse", "torch-scatter", "dgl", "deeprobust"}


def test_labels_in_no_mask_choose_nothing(small_graph):
    taught = np.arange(small_graph.num_nodes) < 150
    graph = small_graph.replace(train_mask=taught, val_mask=None, test_mask=None)
    other = graph.replace(y=np.where(taught, graph.y, 0))
    first, second = (gd.train(gd.condense(g), validation=g, epochs=30) for g in (graph, other))
    assert first.info == second.info
    assert first.info["validation"]["nodes"] < 40
