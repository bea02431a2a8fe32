import numpy as np
import pytest
import scipy.sparse as sp

from graphdecant import InputError
from graphdecant._ops import blocks
from graphdecant._ops.tensors import dense
from graphdecant.preprocessing.scaling import KINDS, Scaling

rng = np.random.default_rng(0)
NUMBERS = rng.normal([5, -300, 0], [1, 100, 1e-3], (200, 3)).astype(np.float32)
WORDS = rng.poisson(0.05, (200, 300)).astype(np.float32)
WORDS[0] = WORDS[:, 0] = 0
TABLES = {"numbers": NUMBERS, "words": WORDS, "mixed": np.hstack([NUMBERS, WORDS])}


def scaled(x, kind="auto"):
    return Scaling.fit(x, kind).apply(x)


def test_numeric_columns_get_one_centre_and_one_spread():
    x = scaled(NUMBERS)
    np.testing.assert_allclose(x.mean(0), 0, atol=1e-4)
    np.testing.assert_allclose(x.std(0), x.std(), rtol=1e-3)


def test_a_columns_unit_changes_nothing():
    np.testing.assert_allclose(
        scaled(NUMBERS * np.float32([1e6, 1e-6, 1])), scaled(NUMBERS), atol=1e-4
    )


def test_words_stay_sparse_and_their_rows_get_one_norm():
    x = scaled(sp.csr_array(WORDS))
    np.testing.assert_array_equal(x.toarray() != 0, WORDS != 0)
    norms = np.linalg.norm(x.toarray(), axis=1)
    np.testing.assert_allclose(norms[1:], norms[1], rtol=1e-5)


def test_a_rare_word_weighs_more_than_a_common_one():
    words = (WORDS > 0).astype(np.float32)
    words[:, :2] = 0
    words[1:3, 0] = words[1:80, 1] = 1
    rare, common = scaled(words)[1, :2]
    assert rare > common > 0


def test_row_sum_and_none():
    np.testing.assert_allclose(scaled(WORDS, "row-sum")[1:], WORDS[1:] / WORDS[1:].sum(1)[:, None])
    np.testing.assert_array_equal(scaled(NUMBERS, "none"), NUMBERS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("table", TABLES)
def test_dense_sparse_and_small_blocks_agree(table, kind, monkeypatch):
    x = TABLES[table]
    expected, sparse = scaled(x, kind), scaled(sp.csr_array(x), kind)
    assert sp.issparse(sparse)
    assert expected.dtype == sparse.dtype == np.float32
    np.testing.assert_allclose(sparse.toarray(), expected, rtol=1e-4, atol=1e-5)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 50)
    np.testing.assert_allclose(scaled(x, kind), expected, rtol=1e-6)


@pytest.mark.parametrize("table", TABLES)
def test_a_rows_result_does_not_depend_on_the_other_rows(table):
    x = TABLES[table]
    np.testing.assert_allclose(Scaling.fit(x).apply(x[5:7]), scaled(x)[5:7], rtol=1e-6)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_constant_and_extreme_columns_stay_finite(form, size):
    x = np.hstack([TABLES["mixed"] * np.float32(size), np.full((200, 1), 0.1, np.float32)])
    out = dense(scaled(form(x)))
    assert np.isfinite(out).all()
    assert not out[:, -1].any()


def test_a_rare_column_of_a_large_graph_is_kept():
    x = np.zeros((200_000, 1), np.float32)
    x[1] = 1
    assert scaled(x)[1, 0] > 0


def test_new_values_that_overflow_are_refused():
    with pytest.raises(InputError, match="row 0, column 0"):
        Scaling.fit(NUMBERS * np.float32(1e-20)).apply(NUMBERS * np.float32(1e30))


def test_another_width_or_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="x has 2 columns, but 3 were fitted"):
        Scaling.fit(NUMBERS).apply(NUMBERS[:, :2])
    with pytest.raises(InputError, match="scaling is 'l2'; choose from auto"):
        Scaling.fit(NUMBERS, "l2")


def test_a_count_column_beside_many_categories_is_standardised():
    rng = np.random.default_rng(0)
    x = np.c_[rng.poisson(2, 1000), np.eye(100)[rng.integers(100, size=1000)]].astype(np.float32)
    scaled = Scaling.fit(x).apply(x)[:, 0]
    assert abs(scaled.mean()) < 1e-4
    assert np.corrcoef(scaled, x[:, 0])[0, 1] > 0.9999
