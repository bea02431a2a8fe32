import torch

from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser, unweighted


def test_unweighted_keeps_kinds_types_and_direction():
    graph = Graph(
        [[0, 1, 2], [1, 2, 3]],
        torch.eye(4),
        edge_weight=[2, 3, 4],
        directed=True,
        edge_type=["pays", "pays", "owns"],
        node_type=["user", "user", "user", "shop"],
    )
    ones = unweighted(graph)
    assert ones.kind_names == graph.kind_names and ones.directed
    assert list(ones.relations) == list(graph.relations)
    for key, matrix in graph.relations.items():
        assert (ones.relations[key].toarray() == matrix.sign().toarray()).all()
    assert ones.edge_weight.tolist() == [1, 1, 1]


def test_only_the_default_reads_relations():
    reading = [name for name in Denoiser.built_in if Denoiser.resolve(name).reads_relations]
    assert reading == ["posterior"]
