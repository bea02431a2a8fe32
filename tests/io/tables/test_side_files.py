import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

import graphdecant as gd

X = np.array([[1.0, 0], [0, 2], [3, 0]])


def read(ids, file, **options):
    edges = pl.DataFrame({"source": ids[:1], "target": ids[1:2]})
    return gd.read(nodes=pl.DataFrame({"id": ids}), edges=edges, feature_file=file, **options)


def test_every_form_of_feature_file(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "dense.npz", X)
    sp.save_npz(tmp_path / "sparse.npz", sp.csc_array(X))
    (tmp_path / "rows.json").write_text(json.dumps(X.tolist()))
    (tmp_path / "by_id.json").write_text(json.dumps({"c": [3, 0], "a": [1.0, 0], "b": [0, 2]}))
    for file in tmp_path.iterdir():
        assert read(["a", "b", "c"], file).x.tolist() == X.tolist()


def test_json_lists_of_varying_length_are_tags(tmp_path, caplog):
    (tmp_path / "x.json").write_text(json.dumps({"2": [5], "1": [5, 7, 5], "9": [8]}))
    assert read([1, 2, 3], tmp_path / "x.json").x.tolist() == [[1, 1], [1, 0], [0, 0]]
    assert "no features for 1 nodes: 3" in caplog.text
    assert "1 of its keys" in caplog.text


def test_shuffled_row_numbers_are_ambiguous(tmp_path):
    np.save(file := tmp_path / "x.npy", X)
    with pytest.raises(gd.InputError, match="feature_order="):
        read([2, 0, 1], file)
    assert read([2, 0, 1], file, feature_order="rows").x.tolist() == X.tolist()
    assert read([2, 0, 1], file, feature_order="ids").x.tolist() == X[[2, 0, 1]].tolist()
    with pytest.raises(gd.InputError, match="3 rows, but there are 2 nodes"):
        read(["a", "b"], file)


def test_a_pickled_feature_file_is_refused(tmp_path):
    np.save(file := tmp_path / "x.npy", X.astype(object))
    with pytest.raises(gd.InputError, match="pickle"):
        read(["a", "b", "c"], file)
