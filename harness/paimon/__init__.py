"""Paimon's own implementations, each as one process that answers lines of JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import TOOLS
from harness.peers import FormatClient, Peer, Row, ordered, peer

HERE = Path(__file__).parent


@dataclass
class PeerTable:
    """The table `db.NAME` as a peer sees it. The catalog is in Paimon's own options."""

    peer: Peer
    catalog: dict[str, str]
    name: str

    @property
    def folder(self) -> Path:
        return Path(self.catalog["warehouse"].removeprefix("file://")) / "db.db" / self.name

    def __call__(self, action: str, **arguments: object) -> Any:
        return self.peer.ask(action=action, catalog=self.catalog, table=self.name, **arguments)

    def rows(self, **arguments: object) -> list[Row]:
        return ordered(self("read", **arguments))


@contextmanager
def pypaimon(folder: Path) -> Iterator[Peer]:
    with peer([TOOLS / "pypaimon" / "bin" / "python", HERE / "python_peer.py"], folder) as python:
        yield python


class PaimonClient(FormatClient):
    format = "paimon"
