import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant.io import decant
from graphdecant.io.decant import read_state, write_state


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "saved.decant"
    write_state(path, "result", {"x": np.arange(100.0), "seed": 1})
    return path


def refusal(path):
    with pytest.raises(gd.InputError) as caught:
        gd.load(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_every_kind_of_value_comes_back(path):
    plain = {"none": None, "big": 2**70, "array": "é", "dict": {"csr": [1.5, True, {}]}}
    arrays = {
        "columns": np.arange(12).reshape(3, 4).T,
        "hashes": np.array([2**64 - 1], np.uint64),
        "mask": np.array([True, False]),
        "empty": np.empty((0, 3), np.float32),
        "text": np.array(["007", "日本", ""]),
    }
    others = {"matrix": sp.eye_array(3, 5), "tensor": torch.ones(2), "scalar": np.float32(0.5)}
    write_state(path, "test", {"plain": plain} | arrays | others)
    kind, state = read_state(path)
    assert (kind, state["plain"], state["scalar"]) == ("test", plain, 0.5)
    for name, array in arrays.items():
        np.testing.assert_array_equal(state[name], array, strict=True)
    np.testing.assert_array_equal(state["matrix"].toarray(), np.eye(3, 5))
    np.testing.assert_array_equal(state["tensor"], [1, 1])


def test_the_file_is_safetensors_and_json_that_others_can_read(path):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["graphdecant"])
        x = file.get_tensor(header["state"]["dict"]["x"]["array"])
    assert (header["version"], header["kind"]) == (decant.FORMAT_VERSION, "result")
    np.testing.assert_array_equal(x, np.arange(100.0))


def test_a_file_cut_anywhere_is_refused(path):
    content = path.read_bytes()
    for length in [*range(0, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:length])
        assert "cut short" in refusal(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    content = path.read_bytes()
    for place in [*range(len(content) - 800), len(content) - 1]:
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            _, state = read_state(path)
        except gd.InputError:
            continue
        np.testing.assert_array_equal(state["x"], np.arange(100.0), strict=True)
        assert state["seed"] == 1


@pytest.mark.parametrize(
    "content",
    [
        b"id,label\n1,cat\n",
        pickle.dumps({"x": 1}),
        safetensors.numpy.save({"weight": np.ones(2)}),
        safetensors.numpy.save({}, {"graphdecant": "[]"}),
    ],
    ids=["csv", "pickle", "safetensors", "other json"],
)
def test_a_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    assert "is not a .decant file" in refusal(path)


def test_a_newer_file_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(decant, "FORMAT_VERSION", decant.FORMAT_VERSION + 1)
        write_state(path, "result", {})
    assert "upgrade graphdecant" in refusal(path)


def test_a_missing_file_a_folder_and_another_kind_are_refused(path):
    assert "no such file" in refusal(path.with_name("absent.decant"))
    refusal(path.parent)
    write_state(path, "checkpoint", {})
    assert "holds a checkpoint" in refusal(path)


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.array([1, np.nan]), "not finite"), (object(), "only arrays and JSON")],
)
def test_what_cannot_be_saved_leaves_the_old_file(path, value, message):
    with pytest.raises(gd.InputError, match=rf"model\.weights .*{message}"):
        write_state(path, "model", {"weights": value})
    assert read_state(path)[1]["seed"] == 1
