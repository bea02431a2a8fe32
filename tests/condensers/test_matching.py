"""GCond, GCDM and GCEM beside slow, literal forms of their equations."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import batch_norm, cosine_similarity, cross_entropy

import graphdecant as gd
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import CPU, dense
from graphdecant.condensers import Condenser, adjacency_network
from graphdecant.condensers.gcdm import GCDM
from graphdecant.condensers.gcem import GCEM, spectrum
from graphdecant.condensers.gcem.subspace import largest_eigenpairs
from graphdecant.condensers.gcond import GCond
from graphdecant.condensers.gcond.relays import RELAYS
from graphdecant.preprocessing.task import Task

COUNTS = [2, 3, 1, 2]
LABELS = np.repeat(np.arange(4), COUNTS)


@pytest.fixture(scope="module", params=["dense", "sparse"])
def task(request, small_graph):
    if request.param == "sparse":
        small_graph = small_graph.replace(x=sp.random_array((400, 300), density=0.05, rng=0))
    return Task.build(small_graph)


def tensors(task):
    adjacency = torch.tensor(task.graph.adjacency.toarray())
    x, y = torch.tensor(dense(task.graph.x)), np.where(task.graph.train_mask, task.graph.y, -1)
    return x, adjacency_network.normalised_dense(adjacency), torch.tensor(y)


def condensed(task):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(8, task.graph.num_features, generator=generator).requires_grad_()
    weights = torch.rand(8, 8, generator=generator).triu(1) / 4
    return x, adjacency_network.normalised_dense(weights + weights.T), torch.tensor(LABELS)


def test_the_adjacency_is_a_perceptron_on_every_concatenated_pair():
    rng = np.random.default_rng(0)
    start = adjacency_network.initial_weights(5, 7, rng)
    weights = [torch.tensor(part + 0.1 * rng.standard_normal(part.shape)) for part in start]
    first, gain, shift, second, second_gain, second_shift, last, bias = weights
    x = torch.tensor(rng.standard_normal((7, 5)))
    pairs = torch.stack([torch.cat([x[i], x[j]]) for i in range(7) for j in range(7)])
    hidden = batch_norm(pairs @ torch.cat(first.chunk(2, 1)), None, None, gain, shift, True).relu()
    hidden = batch_norm(hidden @ second, None, None, second_gain, second_shift, True).relu()
    logits = (hidden @ last + bias).view(7, 7)
    expected = ((logits + logits.T) / 2).sigmoid().fill_diagonal_(0)
    torch.testing.assert_close(adjacency_network.learned_adjacency(x, weights), expected)


@pytest.mark.parametrize("relay", RELAYS)
def test_gcond_matches_autograd_class_by_class(task, relay):
    def class_gradients(x, step, y, label, weights):
        hidden = step @ x @ weights[0].T
        logits = step @ (hidden if relay == "sgc" else hidden.relu() @ weights[1].T)
        loss = cross_entropy(logits[y == label], y[y == label])
        return torch.autograd.grad(loss, weights, create_graph=True)

    method, small, real = GCond(relay=relay, matches=2), condensed(task), tensors(task)
    whole, _ = RELAYS[relay].condensed_views(*small[:2], COUNTS)
    path = method.trajectory(whole, COUNTS, task, np.random.default_rng(1))
    assert not torch.equal(*path[0])
    expected = 0
    for point in zip(*path, strict=True):
        weights = [weight.clone().requires_grad_() for weight in point]
        for label, count in enumerate(COUNTS):
            sides = (class_gradients(*side, label, weights) for side in (real, small))
            for wanted, given in zip(*sides, strict=True):
                lengths = wanted.norm(dim=1) * given.norm(dim=1) + 1e-6
                expected += count / 3 * (1 - (wanted * given).sum(1) / lengths).sum()
    loss = method.loss(*small[:2], COUNTS, task, np.random.default_rng(1))
    torch.testing.assert_close(loss, expected, rtol=1e-3, atol=0)
    gradients = [torch.autograd.grad(value, small[0])[0].flatten() for value in (loss, expected)]
    assert cosine_similarity(*gradients, dim=0) > 0.9999


def test_gcdm_matches_class_means_and_its_relay_widens_the_gap(task):
    small, real = condensed(task), tensors(task)

    class Draws:
        def integers(self, high):
            return 0

        def standard_normal(self, shape, dtype):
            return np.random.default_rng(0).standard_normal(shape, dtype)

    weight = torch.tensor(Draws().standard_normal((task.graph.num_features, 16), np.float32)) / 4

    def mean(x, step, y, label):
        rows = (step @ step @ x)[y == label]
        return torch.cat([rows, (rows @ weight).relu()], 1).mean(0)

    shares = torch.bincount(real[2][real[2] >= 0]) / (real[2] >= 0).sum()
    expected = sum(shares[k] * (mean(*real, k) - mean(*small, k)).square().sum() for k in range(4))
    still, climbed = (
        GCDM(adversary_steps=steps).loss(*small[:2], COUNTS, task, Draws()) for steps in (0, 2)
    )
    torch.testing.assert_close(still, expected, rtol=1e-4, atol=0)
    assert climbed > still


def test_gcem_matches_the_outer_products_of_its_paper(task):
    method, (x, step, y) = GCEM(low_share=0.75), tensors(task)
    small = condensed(task)[0].detach()
    basis = torch.randn(8, 8, generator=torch.Generator().manual_seed(1)) / 3
    _, component = sp.csgraph.connected_components(task.graph.adjacency)
    main = np.flatnonzero(component == np.bincount(component).argmax())
    values, vectors = torch.linalg.eigh(torch.eye(len(main)) - step[main][:, main])
    values, vectors = values[[*range(6), -2, -1]], vectors[:, [*range(6), -2, -1]]

    def outer(rows, vector):
        product = torch.outer(rows.T @ vector, rows.T @ vector)
        return product / product.norm()

    def class_means(rows, labels):
        means = torch.stack([rows[labels == label].mean(0) for label in range(4)])
        return means / means.norm(dim=1, keepdim=True)

    gaps = [outer(x[main], u) - outer(small, v) for u, v in zip(vectors.T, basis.T, strict=True)]
    smooth = basis * (1 - values) @ basis.T @ small
    agreement = class_means(step @ x, y) @ class_means(smooth, torch.tensor(LABELS)).T
    expected = (
        sum(gap.square().sum() for gap in gaps) / 16
        + 100 * (agreement - torch.eye(4)).square().mean()
        + 10 * (basis.T @ basis - torch.eye(8)).square().sum() / 8
    )
    loss = method.loss(small, basis, torch.eye(4)[LABELS].T, method.spectrum(task, 8))
    torch.testing.assert_close(loss, expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("name", ["gcond", "gcdm", "gcem"])
def test_each_learns_more_than_the_sample_it_starts_from(small_graph, name):
    task = Task.build(small_graph)
    method = Condenser.resolve(name, {} if name == "gcem" else {"averaged_start": False})
    state = method.start(task, LABELS)

    def linear_score(small):
        step, whole = normalised(small.adjacency), normalised(task.graph.adjacency)
        model = LogisticRegression(fit_intercept=False).fit(step @ (step @ small.x), small.y)
        return model.score((whole @ (whole @ task.graph.x))[val], task.graph.y[val])

    val = task.graph.val_mask
    before = linear_score(method.snapshot(state, task))
    for _ in range(100):
        state = method.step(state, task)
    assert linear_score(method.snapshot(state, task)) > before + 0.03


def test_the_averaged_start_shares_out_each_class(task):
    x, step, y = tensors(task)
    sizes = torch.bincount(y[y >= 0]).tolist()
    counts = [1, sizes[1], sizes[2] + 2, 1]
    (start,) = GCond().start(task, np.repeat(np.arange(4), counts))["features"]["values"]
    whole, singles, repeated, _ = start.split(counts)
    smoothed = step @ step @ x
    torch.testing.assert_close(whole[0], smoothed[y == 0].mean(0))
    torch.testing.assert_close(singles.sort(0).values, smoothed[y == 1].sort(0).values)
    torch.testing.assert_close(repeated[-2:], repeated[:2])


def test_gcdm_starts_from_the_clusters_of_each_class():
    rng, cluster = np.random.default_rng(0), np.arange(200) % 4
    x = 10 * np.eye(4)[cluster] + 0.1 * rng.standard_normal((200, 4))
    task = Task.build(gd.Graph(None, x, cluster // 2), scaling="none")
    (start,) = GCDM().start(task, np.array([0, 0, 1, 1]))["features"]["values"]
    assert sorted(start[:2].argmax(1).tolist()) == [0, 1] and start.amax(1).min() > 9


def test_a_learned_adjacency_has_a_size_limit():
    graph = gd.Graph(None, np.eye(1100, 2), np.arange(1100) % 2)
    with pytest.raises(gd.InputError, match="at most 1000 nodes"):
        gd.condense(graph, 1001, method="gcond", denoiser=None)
    result = gd.condense(graph, 1001, method=GCond(epochs=1, structure=False), denoiser=None)
    assert (result.graph.num_nodes, result.graph.num_edges) == (1001, 0)


@pytest.mark.parametrize("method", [GCond(), GCond(relay="gcn"), GCDM(adversary_steps=2)])
def test_no_structure_is_the_identity_without_its_matrix(task, method):
    x = torch.randn(8, task.graph.num_features, generator=torch.Generator().manual_seed(0))
    x.requires_grad_()
    losses = [
        method.loss(x, step, COUNTS, task, np.random.default_rng(0))
        for step in (None, torch.eye(8))
    ]
    torch.testing.assert_close(*losses)
    gradients = (torch.autograd.grad(loss, x) for loss in losses)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_gcond_takes_classes_in_turns_when_their_gradients_would_not_fit(task, monkeypatch):
    two_classes = 2 * GCond().matches * 4 * task.graph.num_features
    monkeypatch.setattr("graphdecant.condensers.gcond.method.GRADIENT_VALUES", two_classes)
    x, seen = torch.ones(8, task.graph.num_features, requires_grad=True), set()
    for seed in range(8):
        loss = GCond().loss(x, None, COUNTS, task, np.random.default_rng(seed))
        moved = set(LABELS[torch.autograd.grad(loss, x)[0].any(1).numpy()])
        assert len(moved) == 2
        seen |= moved
    assert seen == set(LABELS)


@pytest.mark.parametrize("low_share", [0.75, 1.0])
def test_subspace_iteration_finds_what_lanczos_finds(task, monkeypatch, low_share):
    lanczos = spectrum.Spectrum.of(task, 8, low_share)
    monkeypatch.setattr(spectrum, "LANCZOS_VALUES", 0)
    found = spectrum.Spectrum.of(task, 8, low_share)
    torch.testing.assert_close(found.values, lanczos.values, atol=1e-4, rtol=0)
    assert torch.linalg.vecdot(found.directions, lanczos.directions).abs().min() > 0.98


@pytest.mark.parametrize(
    "edges",
    [None, [[0] * 99, range(1, 100)], np.triu_indices(100), [range(99), range(1, 100)]],
    ids=["none", "star", "complete", "path"],
)
@pytest.mark.parametrize(("sign", "count"), [(1, 5), (-1, 5), (1, 95)])
def test_subspace_iteration_stands_repeated_eigenvalues(edges, sign, count):
    step = sign * normalised(gd.Graph(edges, np.ones((100, 1))).adjacency)
    values, vectors = largest_eigenpairs(step, count, CPU)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(step.toarray())[::-1][:count], atol=1e-4)
    np.testing.assert_allclose(step @ vectors, vectors * values, atol=1e-3)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-4)


def test_gcem_refuses_more_eigenvectors_than_fit(small_graph, monkeypatch):
    monkeypatch.setattr("graphdecant.condensers.gcem.method.BASIS_VALUES", 400 * 10)
    with pytest.raises(gd.InputError, match=r"size is 11, but gcem .* at most 10 on 400 nodes"):
        gd.condense(small_graph, 11, method="gcem", denoiser=None)
