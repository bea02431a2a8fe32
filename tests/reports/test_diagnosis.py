import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from graphdecant.reports.audit.diagnosis import diagnose
from graphdecant.synthetic import community_graph


@pytest.fixture(scope="module")
def clean():
    """Ids run against the rows, so that findings in the wrong order would show."""
    graph = community_graph(1500, 6000, 32, 5, homophily=0.95, separation=3)
    return graph.replace(node_ids=np.arange(1500)[::-1])


@pytest.mark.parametrize("labelled", [True, False])
def test_trust_ranks_real_edges_above_random_ones(clean, labelled):
    noisy = gd.perturb(clean, "random", 1.0)
    found = diagnose(noisy if labelled else noisy.replace(y=None))
    assert roc_auc_score(clean.adjacency[tuple(noisy.edge_index)], found.edges[0].trust) > 0.85
    assert found.edges[0].share == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("has_split", [True, False])
def test_most_flipped_labels_are_suspects(clean, has_split):
    found = []
    for seed in range(3):
        graph = clean if has_split else clean.replace(val_mask=None)
        noisy = gd.perturb(graph, "labels", 0.3, seed)
        suspect, flipped = diagnose(noisy).label_suspicion > 0.5, noisy.y != clean.y
        found.append(suspect[flipped].mean())
        assert suspect[~flipped].mean() < 0.05
    assert np.mean(found) > 0.8


def test_a_node_far_out_of_range_is_the_top_outlier(clean):
    x = clean.x.copy()
    x[17] *= 10
    assert diagnose(clean.replace(x=x)).outliers.scores.argmax() == 17


def test_suggested_edges_are_new_and_within_classes(clean):
    first, second = diagnose(clean).edges[0].missing.T
    assert not clean.adjacency[first, second].any()
    assert np.mean(clean.y[first] == clean.y[second]) > 0.9
