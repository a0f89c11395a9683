"""A threaded service on loopback, which adds, removes and searches each customer's own documents."""

import json
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

import fastclf

rng = np.random.default_rng(0)
vectors, customers = rng.normal(size=(20_000, 32)), rng.choice(["acme", "globex", "initech"], 20_000)
names = [f"document {row}" for row in range(20_000)]
index = (
    fastclf.NearestNeighbors(n_neighbors=3, metric="cosine").fit(vectors, ids=names, by=customers).prepare()
)


def add(customer: str, name: str, vector: list[float]) -> None:
    index.partial_fit([vector], ids=[name], by=[customer])


def remove(row: int) -> None:
    index.remove(row)


def search(customer: str, vector: list[float]) -> list[dict[str, Any]]:
    rows = index.kneighbors([vector], by=[customer])[1][0]
    return [{"row": row, "name": index.ids_[row]} for row in rows[rows >= 0].tolist()]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        """No lock is needed: a search sees the index before or after another thread's change."""
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = 200, {"/add": add, "/remove": remove, "/search": search}[self.path](**request)
        except (KeyError, TypeError, ValueError) as error:
            status, reply = 400, str(error)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def post(path: str, **request: Any) -> Any:
    connection = HTTPConnection("127.0.0.1", server.server_port)
    connection.request("POST", path, json.dumps(request))
    with connection.getresponse() as response:
        return json.load(response)


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    vector = rng.normal(size=32).tolist()
    post("/add", customer="acme", name="the new contract", vector=vector)
    own, other = (post("/search", customer=customer, vector=vector) for customer in ("acme", "globex"))
    post("/remove", row=own[0]["row"])
    later = post("/search", customer="acme", vector=vector)
    server.shutdown()
print("acme finds", own, "\nglobex finds", other, "\nAfter the removal, acme finds", later)
