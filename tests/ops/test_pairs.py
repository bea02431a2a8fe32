import numpy as np
import pytest
import torch

from graphdecant._ops.pairs import NodePairs
from graphdecant._ops.tensors import CPU


@pytest.mark.parametrize("count", [0, 1, 100])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_pair_dots_match_the_full_product(count, index_type):
    rng = np.random.default_rng(0)
    table = torch.from_numpy(rng.standard_normal((9, 7), np.float32))
    rows, columns = rng.integers(0, 9, (2, count), index_type)
    pairs = NodePairs(rows, columns, CPU)
    expected = (table @ table.T).numpy()[rows, columns]
    np.testing.assert_allclose(pairs.dots(*pairs.sides(table)), expected, atol=1e-5)
