import csv
import gzip

import numpy as np
import polars as pl
import pytest

from graphdecant import InputError
from graphdecant.io.write_table import write_table, write_tables


def cells(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if ".tsv" in path.name else ","))


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "T.CSV"])
def test_ids_and_numbers_stay_as_given(tmp_path, name):
    ids = ["007", "-5", "+4420", "@ada", 'a,"b"\nc', "é", "-1.5e3", "9999999999999999999"]
    write_table({"id": np.array(ids), "n": np.arange(8) + 2**62}, tmp_path / name)
    assert cells(tmp_path / name)[1:] == [[id, str(n + 2**62)] for n, id in enumerate(ids)]


def test_formulas_become_text_in_csv_and_stay_in_parquet(tmp_path, caplog):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    write_table({"=name": np.array(risky)}, tmp_path / "t.csv")
    assert cells(tmp_path / "t.csv") == [["'" + cell] for cell in ["=name", *risky]]
    assert "7 cells" in caplog.text
    write_table({"=name": np.array(risky)}, tmp_path / "t.parquet")
    assert pl.read_parquet(tmp_path / "t.parquet")["=name"].to_list() == risky


def test_a_failure_replaces_no_file(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(InputError, match=r"b\.xlsx"):
        write_tables({tmp_path / "a.csv": {"n": [1]}, tmp_path / "b.xlsx": {"n": [1]}}, None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
@pytest.mark.parametrize("length", [0, 10])
def test_columns_batches_and_a_lazy_frame_give_one_table(tmp_path, monkeypatch, suffix, length):
    monkeypatch.setattr("graphdecant.io.write_table.BATCH_CELLS", 48)
    frame = pl.DataFrame({"n": range(10), "word": [None] * 4 + list("abcdef")}).head(length)
    forms = [frame.to_dict(), frame.lazy(), iter([frame[:5].to_dict(), frame[5:]])]
    for rows in forms:
        write_table(rows, path := tmp_path / f"table{suffix}")
        found = (pl.read_parquet if suffix == ".parquet" else pl.read_csv)(path)
        assert (found.columns, found.rows()) == (frame.columns, frame.rows())
