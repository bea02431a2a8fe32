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
TABLES["heavy"] = np.hstack(
    [NUMBERS, np.exp(NUMBERS[:, :1] * 3), WORDS[:, :9] * NUMBERS[:, :1] ** 9]
)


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


@pytest.mark.parametrize("table", ["numbers", "heavy"])
def test_a_wild_new_value_is_bounded_and_changes_no_other(table):
    x = TABLES[table]
    wild = x.copy()
    wild[0] = 3e38
    out = Scaling.fit(x).apply(wild)
    assert np.abs(out[0]).max() <= 8 * np.abs(scaled(x)).max()
    np.testing.assert_array_equal(out[1:], scaled(x)[1:])


def column(kind, count):
    rng = np.random.default_rng(1)
    return {
        "normal": rng.normal(20_000, 200, count),
        "binary": rng.random(count) < 0.3,
        "mostly one": rng.random(count) < 0.9,
        "mostly zero": rng.uniform(1, 3, count) * (rng.random(count) < 0.2),
        "rare": rng.uniform(1, 3, count) * (rng.random(count) < 20 / count),
        "counts": rng.poisson(1, count),
    }[kind].astype(np.float32)[:, None]


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("wild", [3e6, -1e9, 1e30])
@pytest.mark.parametrize("count", [300, 30_000])
@pytest.mark.parametrize(
    "kind", ["normal", "binary", "mostly one", "mostly zero", "rare", "counts"]
)
def test_one_cell_does_not_decide_a_column(kind, count, wild, form):
    clean = column(kind, count)
    x = clean.copy()
    x[7] = wild
    got, expected = (np.delete(dense(scaled(form(each))), 7) for each in (x, clean))
    assert np.corrcoef(got, expected)[0, 1] > 0.95
    assert 0.7 < got.std() / expected.std() < 1.3


@pytest.mark.parametrize("code", [0, -999, 3e6])
@pytest.mark.parametrize("share", [0.05, 0.3, 0.8])
def test_a_code_for_no_value_does_not_erase_the_values(code, share):
    x = column("normal", 2000)
    coded = np.random.default_rng(2).random(2000) < share
    x[coded] = code
    out = scaled(x)
    assert out[~coded].std() > 0.15 * out.std()


def test_a_heavy_tail_becomes_log_like_and_keeps_its_order():
    logs = np.sort(np.random.default_rng(0).normal(0, 2, 5000))
    out = scaled(np.exp(logs, dtype=np.float32)[:, None])[:, 0]
    assert (np.diff(out) >= 0).all()
    assert np.corrcoef(out, logs)[0, 1] > 0.85


def test_only_a_wild_word_is_squashed_and_no_cell_is_stored():
    assert Scaling.fit(TABLES["mixed"]).squashing is None
    x = WORDS.copy()
    x[3, 5] = 1e7
    fitted = Scaling.fit(x)
    assert fitted.squashing["columns"].tolist() == [5]
    np.testing.assert_allclose(fitted.apply(x)[4:], scaled(WORDS)[4:], rtol=0.5)
    heavy = TABLES["heavy"]
    assert not np.isin(Scaling.fit(heavy).squashing["location"], heavy).any()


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
