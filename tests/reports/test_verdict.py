import pytest

from graphdecant.reports.audit.verdict import verdict

SUMMARY = {
    "task": "classification",
    "nodes": 500,
    "outlying_nodes": 4,
    "edges": 2000,
    "noise_share": 0.4,
    "doubted_edges": 700,
    "checked_labels": 200,
    "suspect_labels": 30,
    "validation": None,
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "About 40% of the edges look no different from random pairs"),
        ({}, "They need not be wrong"),
        ({}, "outlying features: 4 of 500"),
        ({"noise_share": 0.01}, "little sign of random noise"),
        ({"noise_share": None, "noise_note": "it is tiny"}, "random, because it is tiny."),
        ({"edges": 0}, "no edges"),
        ({}, "30 of 200 checked (15.0%)"),
        ({"suspect_labels": 0}, "None of the 200"),
        ({"checked_labels": 0}, "no training labels"),
    ],
)
def test_noise_and_labels(change, words):
    assert words in " ".join(verdict(SUMMARY | change))


@pytest.mark.parametrize(
    ("nodes", "raw", "denoised", "words"),
    [
        (1000, 0.80, 0.80, "The edges help:"),
        (1000, 0.75, 0.80, "more so once denoised"),
        (1000, 0.60, 0.75, "only once denoised"),
        (1000, 0.60, 0.70, "do harm"),
        (1000, 0.71, 0.71, "nothing clear"),
        (50, 0.75, 0.75, "nothing clear"),
        (10, 0.90, 0.90, "too few labels"),
    ],
)
def test_a_gap_counts_only_beyond_the_sampling_error(nodes, raw, denoised, words):
    scores = {"nodes": nodes, "features": 0.7, "raw": raw, "denoised": denoised}
    assert words in verdict(SUMMARY | {"validation": scores | {"largest_class": 0.3}})[1]


def test_scores_at_the_share_of_the_largest_class_say_nothing():
    scores = {"nodes": 3000, "features": 0.77, "raw": 0.75, "denoised": 0.77, "largest_class": 0.78}
    assert "cannot say" in verdict(SUMMARY | {"validation": scores})[1]
