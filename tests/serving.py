"""A real server on loopback, in a thread of the test's process."""

import http.client
import json
import threading
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from atc.server import process
from atc.server.app import create_app
from atc.server.settings import Settings


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Client(NamedTuple):
    port: int

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def __call__(self, path, body=None, **headers):
        """GET, or POST with a body: JSON, or else bytes or their chunks."""
        headers = {
            name.replace("_", "-"): value for name, value in ({"content_type": "application/json"} | headers).items()
        }
        with self.connect() as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            content = response.read().decode()
        is_json = "json" in response.headers["content-type"]
        return Reply(response.status, json.loads(content) if is_json else content, response.headers)

    def predictions(self, **body):
        reply = self("/predict", body)
        assert reply.status == 200, reply.body
        return reply.body["predictions"]


@contextmanager
def served(predictor, **settings):
    with process.listen("127.0.0.1", 0) as listener:
        hosts = process.allowed_hosts(
            listener, "127.0.0.1", ["Proxy.example", "https://front.example:8443/", "fd00::1"]
        )
        server = process.make_server(create_app(predictor, Settings(hosts, **settings)))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield Client(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()
