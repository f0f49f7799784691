"""Java Hudi 0.13.1, from the jars in Presto. It reads table versions up to 6."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness import TOOLS
from harness.peers import QUICK_TO_START, Peer, Row, ordered, peer

PRESTO = TOOLS / "presto" / "opt" / "presto-server"
EVENT_TIME = "org.apache.hudi.common.model.DefaultHoodieRecordPayload"
COMMIT_TIME = "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload"


@contextmanager
def java_hudi(folder: Path, flags: tuple[str, ...] = QUICK_TO_START) -> Iterator[Peer]:
    classes, libraries = TOOLS / "hudi" / "classes", f"{PRESTO}/plugin/hudi/*:{PRESTO}/lib/*"
    sources = Path(__file__).parent.glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", classes, *sources], check=True)
    opens = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.net", "java.nio")]
    with peer(
        ["java", *flags, *opens, "-cp", f"{classes}:{libraries}", "HudiPeer"], folder
    ) as java:
        yield java


@dataclass
class JavaTable:
    """The table in `folder` as Java sees it. HudiPeer.java lists the actions."""

    peer: Peer
    folder: Path

    def __call__(self, action: str, **arguments: object) -> Any:
        return self.peer.ask(action=action, table=str(self.folder), **arguments)

    def rows(self, **arguments: object) -> list[Row]:
        return ordered(self("read", **arguments))

    def create(
        self,
        like: pa.Table,
        key: str,
        partition: str = "",
        ordering: str = "",
        payload: str = EVENT_TIME,
        metadata_table: bool = False,
    ) -> None:
        """Makes a merge-on-read table, and labels it version 6."""
        generator = "Complex" if "," in key else "Simple"
        properties = {
            "hoodie.table.type": "MERGE_ON_READ",
            "hoodie.table.recordkey.fields": key,
            "hoodie.table.partition.fields": partition,
            "hoodie.table.precombine.field": ordering,
            "hoodie.compaction.payload.class": payload,
            "hoodie.table.keygenerator.class": (
                f"org.apache.hudi.keygen.{generator if partition else 'Nonpartitioned'}KeyGenerator"
            ),
            "hoodie.table.metadata.partitions": "files" if metadata_table else "",
        }
        given = {name: value for name, value in properties.items() if value}
        self("create", like=self.as_file(like), properties=given)

    def write(self, operation: str, *parts: pa.Table, **arguments: object) -> str:
        """Makes one commit, and returns its instant."""
        files = [self.as_file(rows, index) for index, rows in enumerate(parts)]
        return str(self(operation, files=files, **arguments))

    def as_file(self, rows: pa.Table, index: int = 0) -> str:
        path = self.peer.log.with_name(f"rows{index}.parquet")
        pq.write_table(rows, path)
        return str(path)
