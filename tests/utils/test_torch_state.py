"""The caller's torch settings change no result, and are as they were afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.condensers.gcond import GCond
from graphdecant.synthetic import community_graph


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "float64": float64,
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


def test_a_call_that_ends_leaves_float32_to_one_on_another_thread():
    entered, released = threading.Event(), threading.Event()

    @default_torch_state()
    def longer():
        entered.set()
        released.wait(10)
        return torch.get_default_dtype()

    with float64(), ThreadPoolExecutor(1) as pool:
        with default_torch_state():
            seen = pool.submit(longer)
            entered.wait(10)
        released.set()
        assert seen.result() == torch.float32
        assert torch.get_default_dtype() == torch.float64
