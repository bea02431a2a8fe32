import numpy as np
import polars as pl
import pytest

from graphdecant.io.tables.ids import positions


@pytest.mark.parametrize("count", [1, 2, 100, 70_000])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_positions_agree_with_a_dictionary(count, dtype):
    rng = np.random.default_rng(count)
    ids = pl.Series(rng.choice(2 * count, count, replace=False)).cast(dtype)
    wanted = pl.Series([*rng.integers(0, 2 * count, 2 * count).tolist(), None]).cast(dtype)
    row = {id: place for place, id in enumerate(ids)}
    assert positions(ids, wanted)[0].tolist() == [row.get(id, -1) for id in wanted]


def test_ids_of_different_types_match_by_their_text():
    found = positions(pl.Series([7, 8], dtype=pl.UInt8), pl.Series(["8", "07"]), pl.Series([7, -1]))
    assert [places.tolist() for places in found] == [[1, -1], [0, -1]]


def test_digits_are_found_only_as_they_are_written():
    ids = pl.Series(["7", "0", "10", "3"])
    for cells, rows in {"10 0 7 4 99": [2, 1, 0, -1, -1], "3 007": [3, -1], "+7": [-1]}.items():
        assert positions(ids, pl.Series(cells.split()))[0].tolist() == rows
    assert positions(ids, pl.Series(["-1", "3"]))[0].tolist() == [-1, 3]
    assert positions(pl.Series(["7", "07"]), pl.Series(["7"]))[0].tolist() == [0]
