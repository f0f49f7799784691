"""A stand-in for Paimon's REST catalog. As a real one does, it writes schemas and snapshots."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from harness.proxy import Answer, Call, proxy

TOKEN, WAREHOUSE, PREFIX = "secret", "lake", "tenant"
AUDIT = {"owner": "test", "createdAt": 0, "createdBy": "test", "updatedAt": 0, "updatedBy": "test"}


def error(code: int, kind: str | None = None, name: str | None = None) -> Answer:
    body = {"resourceType": kind, "resourceName": name, "message": f"{code} {kind}", "code": code}
    return Answer.of(body, code)


def page(kind: str, names: list[str], query: dict[str, list[str]]) -> Answer:
    """One name at a time, so that a client has to follow the tokens."""
    at = int(query.get("pageToken", ["0"])[0])
    token = str(at + 1) if at + 1 < len(names) else None
    return Answer.of({kind: sorted(names)[at : at + 1], "nextPageToken": token})


def highest_id(json: Any) -> int:
    if isinstance(json, dict):
        return max([json.get("id", 0), *map(highest_id, json.values())])
    return max(map(highest_id, json), default=0) if isinstance(json, list) else 0


@dataclass
class Table:
    folder: Path
    schema: dict[str, Any]
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    snapshots: list[dict[str, Any]] = field(default_factory=list)

    def store(self, path: str, content: object) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(json.dumps(content))

    def commit(self, request: dict[str, Any]) -> bool:
        snapshot, base = request["snapshot"], self.snapshots[-1] if self.snapshots else {}
        if (snapshot["id"], request.get("baseSnapshotUuid")) != (
            base.get("id", 0) + 1,
            base.get("uuid"),
        ):
            return False
        self.snapshots.append(snapshot)
        self.store(f"snapshot/snapshot-{snapshot['id']}", snapshot)
        self.store("snapshot/LATEST", snapshot["id"])
        return True

    def answer(self, method: str, path: list[str], body: Any) -> Answer:
        match method, path:
            case "GET", []:
                place = {
                    "name": self.folder.name,
                    "path": f"file://{self.folder}",
                    "isExternal": False,
                }
                return Answer.of(
                    {"id": self.id, "schemaId": 0, "schema": self.schema} | place | AUDIT
                )
            case "GET", ["snapshot"] if self.snapshots:
                counts = ["recordCount", "fileSizeInBytes", "fileCount", "lastFileCreationTime"]
                return Answer.of(
                    {"snapshot": {"snapshot": self.snapshots[-1]} | dict.fromkeys(counts, 0)}
                )
            case "GET", ["snapshot"]:
                return error(404, "SNAPSHOT")
            case "POST", ["commit"] if body["tableId"] != self.id:
                return error(404, "TABLE", self.folder.name)
            case "POST", ["commit"]:
                return Answer.of({"success": self.commit(body)})
        return error(501)


@dataclass
class RestCatalog:
    folder: Path
    url: str = ""
    databases: dict[str, dict[str, Table]] = field(default_factory=dict)

    def answer(self, call: Call) -> Answer:
        url, body = urlsplit(call.path), json.loads(call.body or "null")
        path, query = [unquote(part) for part in url.path.split("/")[1:]], parse_qs(url.query)
        if call.headers["Authorization"] != f"Bearer {TOKEN}":
            return error(401)
        if path == ["v1", "config"] and query.get("warehouse") == [WAREHOUSE]:
            return Answer.of({"defaults": {"prefix": PREFIX}, "overrides": {}})
        if path[:3] != ["v1", PREFIX, "databases"]:
            return error(404)
        match call.method, path[3:]:
            case "GET", []:
                return page("databases", list(self.databases), query)
            case "POST", [] if body["name"] in self.databases:
                return error(409, "DATABASE", body["name"])
            case "POST", []:
                self.databases[body["name"]] = {}
                return Answer.of({})
            case _, [database, *_] if database not in self.databases:
                return error(404, "DATABASE", database)
            case "GET", [database]:
                place = {
                    "id": database,
                    "name": database,
                    "location": f"{self.folder}/{database}.db",
                }
                return Answer.of({"options": {}} | place | AUDIT)
            case "GET", [database, "tables"]:
                return page("tables", list(self.databases[database]), query)
            case "POST", [database, "tables"]:
                return self.create(database, body["identifier"]["object"], body["schema"])
            case "DELETE", [database, "tables", name] if name in self.databases[database]:
                shutil.rmtree(self.databases[database].pop(name).folder)
                return Answer.of({})
            case _, [database, "tables", name, *rest]:
                table = self.databases[database].get(name)
                return table.answer(call.method, rest, body) if table else error(404, "TABLE", name)
        return error(501)

    def create(self, database: str, name: str, schema: dict[str, Any]) -> Answer:
        if name in self.databases[database]:
            return error(409, "TABLE", name)
        table = Table(self.folder / f"{database}.db" / name, schema)
        self.databases[database][name] = table
        more = {
            "version": 3,
            "id": 0,
            "highestFieldId": highest_id(schema["fields"]),
            "timeMillis": 0,
        }
        table.store("schema/schema-0", schema | more)
        return Answer.of({})


@contextmanager
def rest_catalog(folder: Path) -> Iterator[RestCatalog]:
    catalog, lock = RestCatalog(folder), Lock()

    def answer(call: Call) -> Answer:
        with lock:
            return catalog.answer(call)

    with proxy("", answer) as catalog.url:
        yield catalog
