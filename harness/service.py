"""`amoro serve`, and a client for its API."""

import json
import os
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import requests

from harness import free_port
from harness.lake import Client

T = TypeVar("T")


def eventually(find: Callable[[], T | None], seconds: float = 120) -> T:
    """The first result of `find` that is not empty."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} seconds")
        time.sleep(0.1)
    return found


class Service:
    """The client's catalogs, with `settings` under [service] and `more` TOML after that."""

    def __init__(self, client: Client, settings: dict[str, Any], more: str = "") -> None:
        command, port = list(client.command), free_port()
        at = command.index("--config") + 1
        settings = {"refresh-interval": "200ms", "state": f"{client.folder}/state", **settings}
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        config = client.folder / f"{uuid.uuid4()}.toml"
        config.write_text("\n".join([Path(command[at]).read_text(), "[service]", *lines, more]))
        command[at] = str(config)
        self.command = [*command, "serve", "--listen", f"127.0.0.1:{port}"]
        self.url, self.log = f"http://127.0.0.1:{port}", config.with_suffix(".log")
        self.http = requests.Session()
        self.http.trust_env = False
        if token := settings.get("admin-token"):
            self.http.headers["Authorization"] = f"Bearer {token}"

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=os.environ)
        eventually(self.health)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def health(self) -> int | None:
        if self.process.poll() is not None:
            raise RuntimeError(f"the service ended:\n{self.log.read_text()[-2000:]}")
        try:
            return self.http.get(f"{self.url}/health", timeout=10).status_code
        except requests.ConnectionError:
            return None

    def call(self, method: str, path: str, body: Any = None, status: int = 200) -> Any:
        answer = self.http.request(method, f"{self.url}/api/v1{path}", json=body, timeout=120)
        if answer.status_code != status:
            raise AssertionError(f"{method} {path}: {answer.status_code} {answer.text}")
        return answer.json() if answer.content else None

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, body: object = None, status: int = 200) -> Any:
        return self.call("POST", path, body, status)

    def sql(self, sql: str) -> Any:
        """The rows of the last statement."""
        reply = self.post("/sql", {"sql": sql})
        if reply["error"]:
            raise AssertionError(reply["error"])
        return reply["results"][-1]["rows"]

    def ended(self, job: int, state: str = "completed") -> Any:
        eventually(lambda: self.get(f"/jobs/{job}")["ended_ms"])
        found = self.get(f"/jobs/{job}")
        if found["state"] != state:
            raise AssertionError(found)
        return found

    def ingest(self, state: str = "completed", **spec: object) -> Any:
        return self.ended(self.post("/jobs", {"kind": "ingestion", **spec})["id"], state)


@contextmanager
def serve(
    client: Client, settings: dict[str, Any] | None = None, more: str = ""
) -> Iterator[Service]:
    service = Service(client, settings or {}, more)
    try:
        service.start()
        yield service
    finally:
        service.kill()
