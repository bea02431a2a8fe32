"""examples/serve.py, on a port of its own on loopback."""

import json
import threading
from http.client import HTTPConnection

import numpy as np
import pytest

import graphdecant as gd
from examples import serve
from tests.serving.test_tables import follows, new, old, users


@pytest.fixture
def served(tmp_path):
    files = [tmp_path / name for name in ("m.decant", "users.csv", "follows.csv")]
    old(users).write_csv(files[1])
    old(follows)[:, :2].write_csv(files[2])
    model = gd.train(gd.read(nodes=files[1], edges=files[2], directed=False), "sage", epochs=3)
    model.save(files[0])
    with serve.make_server(*files, port=0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def ask(path, body=None):
            connection = HTTPConnection(*server.server_address)
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, text, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                return response.status, json.load(response)

        yield model, ask
        server.shutdown()


def test_add_predict_and_explain(served):
    model, ask = served
    assert ask("/predict?id=0149") == (400, {"error": "the graph has no node '0149'"})
    body = {"nodes": new(users).to_dicts(), "edges": new(follows)[:, :2].to_dicts()}
    assert ask("/add", body) == (200, {"nodes": 150})
    expected = model.predict_proba(gd.read(nodes=users, edges=follows[:, :2], like=model))
    found = ask("/predict?id=0149&id=0002")[1]
    np.testing.assert_allclose(found["probabilities"], expected[[149, 2]], atol=1e-4)
    why = ask("/explain?id=0149")[1]
    assert (why["label"], set(why["columns"])) == (found["prediction"][0], {"age", "country"})
    assert ask("/other")[0] == 404


def test_a_request_cannot_name_a_file(served, tmp_path):
    new(users).write_csv(path := tmp_path / "more.csv")
    ask, name = served[1], str(path)
    for nodes in (name, [name], {"node": name}, [{"node": name}], [{"user_id": name}]):
        assert ask("/add", {"nodes": nodes})[0] == 400
    assert ask("/predict?id=0149")[0] == 400
