"""Just enough of a REST catalog, over the lake's, for a peer that speaks nothing else."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any

from pyiceberg.table import CommitTableRequest

from harness.lake import Lake


@contextmanager
def rest_catalog(lake: Lake) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def answer(self, body: dict[str, Any]) -> None:
            encoded = json.dumps(body).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(encoded)))
            self.end_headers()
            self.wfile.write(encoded)

        def name(self) -> str:
            return "db." + self.path.split("?")[0].rsplit("/", 1)[1]

        def do_GET(self) -> None:
            if "/config" in self.path:
                return self.answer({"defaults": {}, "overrides": {}})
            table = lake.catalog.load_table(self.name())
            metadata = json.loads(table.metadata.model_dump_json())
            self.answer({"metadata-location": table.metadata_location, "metadata": metadata})

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = CommitTableRequest.model_validate_json(body)
            table = lake.catalog.load_table(self.name())
            lake.catalog.commit_table(table, request.requirements, request.updates)
            self.do_GET()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
