import tracemalloc

import numpy as np
import scipy.sparse as sp

from graphdecant._ops import blocks
from graphdecant._ops.hops import Hops


def test_log_degrees_read_only_the_rows_asked_for(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 8)
    matrix = sp.random_array((2000, 2000), density=0.05, format="csr", dtype=np.float32, rng=0)
    nodes = np.array([7, 1999, 0, 7, 31])
    tracemalloc.start()
    found = Hops([matrix]).log_degrees(nodes, [0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found[:, 0], np.log1p(matrix.toarray().sum(1))[nodes], rtol=1e-5)
    assert peak < matrix.data.nbytes / 10
