"""A second reader of Mixed tables, on PyIceberg, by Amoro's rules and with none of our code."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable, Table

from harness.peers import FormatClient

Row = dict[str, Any]
NAME = re.compile(r"(\d+)-(B|I|ED|PD)-(\d+)-\d{5}-\d+-\d+-\d{5}\.parquet")
BASE_OFFSET = 2**63 - 1


class MixedClient(FormatClient):
    format = "mixed-iceberg"

    def rows(self, table: object, *flags: str) -> list[Any]:
        """As Python's own values, by `id`."""
        self.amoro("scan", table, "--output", self.folder / "out.parquet", *flags)
        return in_order(pq.read_table(self.folder / "out.parquet").to_pylist())

    def put(self, rows: pa.Table) -> Path:
        pq.write_table(rows, self.folder / "in.parquet")
        return self.folder / "in.parquet"


def in_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row["id"], repr(row)))


def store(folder: Path) -> Table:
    version = (folder / "metadata" / "version-hint.text").read_text()
    return StaticTable.from_metadata(str(folder / "metadata" / f"v{version}.metadata.json"))


def node_of(key: int, buckets: int) -> int:
    """For a key of one long."""
    folded = (31 + (key ^ (key >> 32))) & 0xFFFFFFFF
    return buckets + min(abs(folded - (folded >> 31 << 32)), 2**31 - 1) % buckets


def optimized_sequences(base: Table) -> dict[str, int]:
    """With no snapshot marked as having them in its statistics, they are in the properties."""
    assert not any(
        one.summary and one.summary["optimized-sequence.exist"] for one in base.snapshots()
    )
    marks = json.loads(base.properties.get("table.partition-properties", "{}"))
    return {path: int(some["max-txId"]) for path, some in marks.items() if "max-txId" in some}


def rows_of(url: str) -> list[Row]:
    return list(pq.ParquetFile(url.removeprefix("file://")).read().to_pylist())


def merged_rows(base: Table, change: Table) -> list[Row]:
    """Of a table whose key is the long `id`. A delete meets only rows in its own node's line."""
    records, optimized = [], optimized_sequences(base)

    def name_of(path: str) -> tuple[int, str, int]:
        name = NAME.fullmatch(path.rpartition("/")[2])
        assert name, path
        return int(name[1]), name[2], int(name[3])

    def partition_of(file: Any) -> str:
        return base.spec().partition_to_path(file.partition, base.schema())

    for task in base.scan().plan_files():
        node, _, transaction = name_of(task.file.file_path)
        rows = rows_of(task.file.file_path)
        deletes = [row for file in task.delete_files for row in rows_of(file.file_path)]
        named = {(row["file_path"], row["pos"]) for row in deletes}
        for position, row in enumerate(rows):
            if (task.file.file_path, position) not in named:
                records.append((partition_of(task.file), node, "B", transaction, BASE_OFFSET, row))
    head = change.current_snapshot()
    for manifest in head.manifests(change.io) if head else []:
        for entry in manifest.fetch_manifest_entry(change.io):
            file, sequence = entry.data_file, entry.sequence_number or 0
            node, kind, transaction = name_of(file.file_path)
            if sequence > optimized.get(partition_of(file), -1):
                for row in rows_of(file.file_path):
                    place = (transaction or sequence, row.pop("_file_offset"))
                    records.append((partition_of(file), node, kind, *place, row))

    deleted: dict[tuple[str, int], tuple[int, int]] = {}
    for partition, node, kind, transaction, offset, row in records:
        assert node == node_of(row["id"], 1 << node.bit_length() - 1), (node, row)
        if kind == "ED":
            key = (partition, row["id"])
            deleted[key] = max(deleted.get(key, (0, 0)), (transaction, offset))
    return in_order(
        [
            row
            for partition, _, kind, transaction, offset, row in records
            if kind != "ED" and deleted.get((partition, row["id"]), (0, 0)) <= (transaction, offset)
        ]
    )
