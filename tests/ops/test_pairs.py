import numpy as np
import pytest
import torch

from graphdecant._ops import blocks
from graphdecant._ops.pairs import pair_dots


@pytest.mark.parametrize("count", [0, 1, 100])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_pair_dots_match_the_full_product_at_any_block_size(count, index_type, monkeypatch):
    rng = np.random.default_rng(0)
    left, right = (torch.from_numpy(rng.standard_normal((n, 7), np.float32)) for n in (9, 13))
    rows, columns = (rng.integers(0, n, count, index_type) for n in (9, 13))
    whole = pair_dots(left, right, rows, columns)
    np.testing.assert_allclose(whole, (left @ right.T).numpy()[rows, columns], atol=1e-5)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 200)
    assert torch.equal(pair_dots(left, right, rows, columns), whole)
