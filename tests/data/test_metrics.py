import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

from graphdecant.data.metrics import METRICS


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.choice([0, 3, 4, 9], 30), rng.choice([-1, 0, 3, 9], 30)
    expected = {
        "accuracy": accuracy_score(truth, predicted),
        "balanced-accuracy": recall_score(
            truth, predicted, labels=np.unique(truth), average="macro"
        ),
        "macro-f1": f1_score(truth, predicted, average="macro"),
    }
    assert {name: score(truth, predicted) for name, score in METRICS.items()} == pytest.approx(
        expected
    )
