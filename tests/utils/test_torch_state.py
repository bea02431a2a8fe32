"""The caller's torch settings change no result, and no other thread sees them change."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant._utils.openmp import num_threads, single_threaded
from graphdecant._utils.rng import local_rng
from graphdecant.condensers.gcdm import GCDM
from graphdecant.condensers.gcem import GCEM
from graphdecant.condensers.gcond import GCond
from graphdecant.synthetic import community_graph
from graphdecant.synthetic.noise import prbcd

pytestmark = pytest.mark.usefixtures("brief_fits")


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 4096)
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


SETTINGS = {
    "float64": partial(default_dtype, torch.float64),
    "bfloat16": partial(default_dtype, torch.bfloat16),
    "inference mode": torch.inference_mode,
    "no gradients": torch.no_grad,
    "autocast": partial(torch.autocast, "cpu"),
    "default device": partial(torch.device, "meta"),
}


def settings():
    return (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
    )


def outputs():
    graph = community_graph(120, 400, 8, 3)
    result = gd.condense(graph, 6)
    elu, found = gd.train(graph, "elu-gcn", epochs=3), gd.audit(graph)
    return [
        result.graph.x,
        result.transform(graph, recalibrate=True).edge_weight,
        gd.condense(graph, 6, method=GCond(epochs=2), denoiser="knn").graph.x,
        gd.train(result, validation=graph, epochs=3).predict_proba(graph),
        gd.elu_graph(elu, graph).rows,
        gd.label_influence(graph, elu.predict(graph)).share,
        found.denoised().edge_weight,
        gd.condense(graph, 6, method=GCEM(epochs=2), denoiser=None).graph.x,
        gd.condense(graph, 6, method=GCDM(epochs=2), denoiser=None).graph.x,
    ]


@pytest.fixture(scope="module")
def expected():
    return outputs()


@pytest.mark.parametrize("name", SETTINGS)
def test_results_are_the_same_under(name, expected):
    with SETTINGS[name]():
        before, found = settings(), outputs()
        assert settings() == before
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def process_state():
    """Asked on a new thread, which takes its thread count from the process."""
    with ThreadPoolExecutor(1) as pool:
        threads = pool.submit(torch.get_num_threads).result()
    generators = torch.get_rng_state().numpy().tobytes(), np.random.get_state()[1].tobytes()  # noqa: NPY002
    ignored = [entry for entry in warnings.filters if entry[0] == "ignore"]
    return threads, torch.get_default_dtype(), hash(generators), len(ignored)


def test_a_watching_thread_sees_no_change(two_threads, monkeypatch):
    brief = partial(prbcd._attack_class(), epochs=4, epochs_resampling=2)
    monkeypatch.setattr(prbcd, "_attack_class", lambda: brief)
    monkeypatch.setattr(prbcd, "SMALLEST_BLOCK", 500)
    monkeypatch.setattr(prbcd, "TRAINING_EPOCHS", 5)
    graph, seen, done = community_graph(120, 400, 8, 3), set(), threading.Event()

    def work():
        result = gd.condense(graph, 6)
        return result.graph.x, result.transform(gd.perturb(graph, "prbcd", 0.05)).edge_weight

    def watch():
        while not done.wait(0.005):
            seen.add(process_state())

    expected = work()
    with default_dtype(torch.float64), ThreadPoolExecutor(1) as pool:
        before, watcher = process_state(), pool.submit(watch)
        try:
            found = work()
        finally:
            done.set()
        watcher.result()
    assert seen == {before}
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def test_single_threaded_limits_one_thread_and_remembers_the_cores(two_threads):
    before = torch.__config__.parallel_info()
    with single_threaded():
        assert (torch.get_num_threads(), num_threads(), process_state()[0]) == (1, 2, 2)
        assert "mkl_get_max_threads() : 2" not in torch.__config__.parallel_info()
    assert torch.__config__.parallel_info() == before


def test_local_draws_are_those_of_the_global_seed():
    def draws():
        network = torch.nn.Sequential(torch.nn.Linear(4, 9), torch.nn.Dropout(0.3))
        x = torch.nn.init.xavier_uniform_(torch.empty(5, 4)) + torch.rand(5, 4)
        attention = torch.nn.TransformerEncoderLayer(4, 2, 8)(x), torch.native_dropout(x, 0.3, True)
        integers = torch.randperm(9), torch.randint(99, (9,))
        return network(x + torch.randn_like(x)), attention, integers

    before = torch.get_rng_state()
    with local_rng(7):
        found = draws()
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(7)
    torch.testing.assert_close(found, draws())


FORKING = """
import os, signal, torch, graphdecant as gd
from graphdecant.synthetic import community_graph

torch.set_num_threads(2)
graph = community_graph(3000, 9000, 64, 3)
torch.ones(1 << 20).sum()
expected = gd.condense(graph, 6).graph.x
if not os.fork():
    signal.alarm(120)
    result = gd.condense(graph, 6)
    gd.train(result, "gcn", validation=graph, epochs=2).predict(graph)
    os._exit(result.graph.x.shape != expected.shape)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_works_after_its_parent_used_threads():
    quiet = os.environ | {"OMP_WAIT_POLICY": "passive"}  # spinning is slow on a busy machine
    subprocess.run([sys.executable, "-c", FORKING], check=True, env=quiet)
