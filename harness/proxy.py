"""Stands before one of our own servers, so that a test can watch, delay or spoil its answers."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, body: Any, status: int = 200) -> "Answer":
        return cls(status, json.dumps(body).encode())


@dataclass
class Call:
    server: str
    method: str
    path: str
    headers: Message
    body: bytes

    def forward(self) -> Answer:
        connection = HTTPConnection(self.server)
        connection.request(self.method, self.path, self.body, dict(self.headers.items()))
        with connection.getresponse() as response:
            return Answer(response.status, response.read(), tuple(response.getheaders()))


# With no answer, the connection is cut.
Rule = Callable[[Call], Answer | None]


@contextmanager
def proxy(url: str, rule: Rule) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = rule(
                Call(url.removeprefix("http://"), self.command, self.path, self.headers, body)
            )
            if answer:
                self.send_response_only(answer.status)
                for name, value in answer.headers:
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
