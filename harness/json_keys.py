"""The keys of each command's JSON, found by running it on a small table."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

CONFIG = "[catalogs.c]\nformat = 'iceberg'\ntype = 'sql'\nuri = 'sqlite:///c.db'\nwarehouse = '{}'"
COMMANDS = [
    "formats",
    "create c.db.t --format iceberg --like rows.parquet --key id --partition-by id",
    "write c.db.t rows.parquet",
    "write c.db.t rows.parquet --upsert",
    "tag create c.db.t first",
    "inspect c.db.t",
    "snapshots c.db.t",
    "files c.db.t",
    "partitions c.db.t",
    "refs c.db.t",
    "scan c.db.t --output out.parquet",
    "changes c.db.t",
    "changes c.db.t --output changes.parquet",
    "optimize c.db.t --full --dry-run",
    "optimize c.db.t --full",
    "history c.db.t",
    "maintain c",
]
# Their keys are the table's or the format's own.
OPEN = {"properties", "summary", "metrics", "checkpoints"}


def keys(value: object, above: str = "") -> Iterator[str]:
    if isinstance(value, list):
        yield from (key for item in value for key in keys(item, f"{above}[]"))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{above}.{key}"
            yield from [] if key in OPEN else keys(inner, f"{above}.{key}")


def listing(binary: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "amoro.toml").write_text(CONFIG.format(folder))
        pq.write_table(pa.table({"id": [1, 2]}), Path(folder, "rows.parquet"))
        for line in COMMANDS:
            command = [str(binary), "--config=amoro.toml", "--json", *line.split()]
            printed = subprocess.check_output(command, cwd=folder)
            yield line
            yield from (f"    {key}" for key in sorted(set(keys(json.loads(printed)))))
