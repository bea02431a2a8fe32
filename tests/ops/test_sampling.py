import numpy as np
import pytest

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.sampling import picked_entries, thinned_rows

ROWS = np.arange(0, 400, 7)


def test_rows_within_the_limit_are_exact(small_graph):
    step = normalised(small_graph.adjacency)
    part, columns = thinned_rows(step, ROWS, step[ROWS].nnz)
    np.testing.assert_array_equal(part.toarray(), step[ROWS][:, columns].toarray())
    assert part.nnz == step[ROWS].nnz


@pytest.mark.parametrize("limit", [60, 150, 300])
def test_picks_keep_to_the_limit_and_stand_for_their_rows(small_graph, limit):
    matrix = small_graph.adjacency
    indptr, places, boost = picked_entries(matrix, ROWS, limit)
    rows = np.repeat(np.arange(len(ROWS)), np.diff(indptr))
    assert limit - len(ROWS) < len(set(places)) == len(places) <= limit
    assert (np.searchsorted(matrix.indptr, places, "right") - 1 == ROWS[rows]).all()
    counted = np.bincount(rows, boost, len(ROWS))
    np.testing.assert_allclose(counted, np.diff(matrix.indptr)[ROWS], rtol=1e-6)
