"""A scorer behind a small web endpoint on loopback.

python examples/serve.py MODEL NODES EDGES [PORT]

GET  /predict?id=a&id=b
GET  /explain?id=a
POST /add    {"nodes": [record, ...], "edges": [record, ...]}

It has no authentication, so other machines should reach it only through a proxy that does.
"""

import json
import sys
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import graphdecant as gd

MAX_BODY = 10_000_000


def predict(scorer, ids):
    found = {"id": ids, "prediction": scorer.predict(ids).tolist()}
    if scorer.model.task != "regression":
        found["classes"] = scorer.classes.tolist()
        found["probabilities"] = scorer.predict_proba(ids).tolist()
    return found


def explain(scorer, ids):
    if len(ids) != 1:
        raise gd.InputError("give one id")
    found = asdict(scorer.explain(ids[0]))
    return found | {"neighbours": list(found["neighbours"].items())}


def add(scorer, body):
    # Only lists of records pass: `add` would take a string for the path of a file to read.
    if not isinstance(body, dict) or not all(
        name in ("nodes", "edges")
        and isinstance(records, list)
        and all(isinstance(record, dict) for record in records)
        for name, records in body.items()
    ):
        raise gd.InputError('expected {"nodes": [record, ...], "edges": [record, ...]}')
    scorer.add(**body)
    return {"nodes": scorer.num_nodes}


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self):
        url = urlsplit(self.path)
        job = {"/predict": predict, "/explain": explain}.get(url.path)
        self.answer(job, lambda: parse_qs(url.query).get("id", []))

    def do_POST(self):
        self.answer(add if self.path == "/add" else None, self.body)

    def body(self):
        # A page in the user's browser cannot send this type to another site unasked.
        if self.headers.get_content_type() != "application/json":
            raise gd.InputError("expected Content-Type: application/json")
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_BODY:
            raise gd.InputError(f"expected a Content-Length of at most {MAX_BODY:,}")
        try:
            return json.loads(self.rfile.read(int(length)))
        except ValueError as error:
            raise gd.InputError(f"the body is not JSON: {error}") from error

    def answer(self, job, request):
        status, found = 404, {"error": "expected GET /predict, GET /explain or POST /add"}
        if self.headers.get("Host", "").split(":")[0] not in ("127.0.0.1", "localhost"):
            status, found = 403, {"error": "expected the host localhost"}
        elif job is not None:
            try:
                status, found = 200, job(self.server.scorer, request())
            except gd.InputError as error:
                status, found = 400, {"error": str(error)}
        content = json.dumps(found).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


def make_server(model_file, nodes, edges, port=8000):
    model = gd.load(model_file)
    scorer = model.prepare(gd.read(nodes=nodes, edges=edges, like=model))
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
    server.scorer = scorer
    return server


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    with make_server(*sys.argv[1:]) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
