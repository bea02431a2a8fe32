import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression

from graphdecant._ops import logistic
from graphdecant._ops.logistic import fit_logistic
from graphdecant._ops.sparse import SparseMatrix


@pytest.fixture
def problem(monkeypatch):
    monkeypatch.setattr(logistic, "TOLERANCE", 0)
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    x = (rng.random((200, 12)) + np.eye(3, 12)[y]).astype(np.float32)
    return x, y, rng.uniform(0.5, 2, (2, 200)).astype(np.float32)


@pytest.mark.parametrize("form", [torch.tensor, lambda x: SparseMatrix(sp.csr_array(x))])
def test_each_member_of_a_batch_matches_scikit_learn(problem, form):
    x, y, weights = problem
    penalties = torch.tensor([0.5, 8.0])
    model = fit_logistic(form(x), torch.tensor(y), 3, torch.tensor(weights), penalties, steps=80)
    for member, penalty in enumerate(penalties.tolist()):
        oracle = LogisticRegression(C=1 / penalty, tol=1e-8).fit(x, y, weights[member])
        found = model.logits(form(x))[:, member].softmax(1)
        np.testing.assert_allclose(found, oracle.predict_proba(x), atol=5e-3)


def test_a_warm_start_begins_where_the_last_fit_ended(problem):
    x, y, _ = map(torch.tensor, problem)
    first = fit_logistic(x, y, 3, torch.ones(1), torch.ones(1))
    again = fit_logistic(x, y, 3, torch.ones(1), torch.ones(1), start=first, steps=0)
    torch.testing.assert_close(again.logits(x), first.logits(x), atol=1e-4, rtol=0)


def test_features_of_zero_give_the_class_shares():
    y = torch.tensor([0] * 30 + [1] * 10)
    model = fit_logistic(torch.zeros(40, 3), y, 2, torch.ones(1), torch.ones(1))
    np.testing.assert_allclose(model.bias[0].softmax(0), [0.75, 0.25], atol=0.01)
