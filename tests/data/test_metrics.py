import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

from graphdecant.data.metrics import METRICS, roc_auc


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
    assert {name: score(truth, scores) for name, score in METRICS.items()} == pytest.approx(
        expected
    )


def test_roc_auc_ranks_logits_as_their_probabilities():
    logits = np.array([[9.0, 8.0], [0.0, 1.0], [5.0, 5.5], [-3.0, -3.2]])
    assert roc_auc(np.array([0, 1, 0, 1]), logits) == 0.75
