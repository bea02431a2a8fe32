import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.metrics import accuracy_score, f1_score, recall_score

from graphdecant.data.metrics import SCORERS, roc_auc


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.choice([0, 3, 4, 9], 30), rng.choice([0, 1, 3, 4], 30)
    scores = np.eye(6)[predicted] + rng.random((30, 6)) / 2  # class 9 has no column
    expected = {
        "accuracy": accuracy_score(truth, predicted),
        "balanced-accuracy": recall_score(
            truth, predicted, labels=np.unique(truth), average="macro"
        ),
        "macro-f1": f1_score(truth, predicted, average="macro"),
    }
    assert {name: SCORERS[name](truth, scores) for name in expected} == pytest.approx(expected)


def test_roc_auc_ranks_logits_as_their_probabilities():
    logits = np.array([[9.0, 8.0], [0.0, 1.0], [5.0, 5.5], [-3.0, -3.2]])
    assert roc_auc(np.array([0, 1, 0, 1]), logits) == 0.75


@pytest.mark.parametrize("seed", range(3))
def test_rankings_with_ties_tags_and_errors_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    tags, scores = rng.random((80, 3)) < 0.3, rng.random((80, 3)).round(1)
    y, values = rng.integers(0, 3, 80), rng.normal(size=80)
    for name, oracle in (
        ("roc-auc", sk.roc_auc_score),
        ("average-precision", sk.average_precision_score),
    ):
        assert SCORERS[name](tags, scores) == pytest.approx(oracle(tags, scores))
        assert SCORERS[name](y, scores) == pytest.approx(oracle(np.eye(3)[y], scores))
        two, expected = np.c_[np.zeros(80), scores[:, 0]], oracle(tags[:, 0], scores[:, 0])
        assert SCORERS[name](tags[:, 0] * 1, two) == pytest.approx(expected)
        assert SCORERS[name](1 - tags[:, 0], two[:, ::-1]) == pytest.approx(expected)
        never = np.c_[tags, np.zeros(80)], np.c_[scores, values]
        assert SCORERS[name](*never) == SCORERS[name](tags, scores)
    for kind in ("macro", "micro"):
        expected = f1_score(tags, scores > 0.5, average=kind)
        assert SCORERS[f"{kind}-f1"](tags, scores) == pytest.approx(expected)
    errors = {"r2": sk.r2_score, "rmse": sk.root_mean_squared_error, "mae": sk.mean_absolute_error}
    for name, oracle in errors.items():
        assert SCORERS[name](values, scores[:, :1]) == pytest.approx(oracle(values, scores[:, 0]))
