"""A compaction of the rows of case (b) as a Hudi table, whose files Java Hudi's classes wrote."""

import shutil
import sys
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from benches.measure import (
    JVM,
    THREADS,
    Result,
    best_of_runs,
    fresh_copy,
    run_process,
    run_python_peer,
)
from benches.tables import CASES, KEY, UPSERTS, checksum, file_rows, upserts
from harness.hudi import HudiClient
from harness.hudi.java import COMMIT_TIME, JavaTable, java_hudi

CASE, GROUPS = CASES["b"], 6
ROWS = CASE.files * CASE.rows_per_file
TITLE = f"(h) Hudi: {ROWS:,} rows in {GROUPS} file groups, 10% of them in {UPSERTS} log files each"
PEER = "hudi-rs"


def build(table: JavaTable, scale: int) -> None:
    groups = [f"{uuid.uuid4()}-0" for _ in range(GROUPS * scale)]
    size = CASE.files // GROUPS
    # hudi-rs merges only with an ordering field. This one is the same in each version of a row.
    table.create(file_rows(CASE, 0), ",".join(KEY), ordering=KEY[1], payload=COMMIT_TIME)
    for index, group in enumerate(groups):
        files = range(index * size, (index + 1) * size)
        rows = pa.concat_tables(file_rows(CASE, file) for file in files)
        table.write("insert", rows, groups=[group], codec="zstd")
    for ids, changed in upserts(ROWS * scale):
        homes = ids // (ROWS // GROUPS)
        parts = [changed.filter(homes == index) for index in range(len(groups))]
        table.write("upsert", *parts, groups=groups, blockVersion=3)


def prepare(folder: Path, scale: int) -> Path:
    """Builds the table, unless an earlier run left it in the folder."""
    source = folder / "hudi" / f"h{scale}"
    if not source.exists():
        print(f"building h{scale}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder) as work, java_hudi(Path(work), JVM) as java:
            build(JavaTable(java, Path(work, source.name)), scale)
            source.parent.mkdir(exist_ok=True)
            shutil.move(Path(work, source.name), source)
    return source


def measure(
    tool: str, folder: Path, memory: int, scale: int, expected: object, under: Sequence[str] = ()
) -> Result | str:
    """Both tools write Hudi's meta columns. Only amoro adds bloom filters and commits."""
    source = prepare(folder, scale)
    client = HudiClient(folder, {"type": "filesystem", "warehouse": str(folder)}, "release")
    compact = ["optimize", "--minor", f"--memory={memory}", "--writers-stopped"]

    def compacted(table: Path) -> Result:
        if tool == PEER:
            return run_python_peer(PEER, {"table": str(table), "threads": THREADS})
        codec = "--set=hoodie.parquet.compression.codec=zstd"
        return run_process([*under, *client.command, *compact, codec, str(table)])[0]

    def run(is_first: bool) -> Result:
        with fresh_copy(source) as copy:
            result = compacted(copy)
            new = [file for file in copy.glob("*.parquet") if not (source / file.name).exists()]
            result.output_files = len(new)
            result.output_bytes = sum(file.stat().st_size for file in new)
            rows = f"(SELECT COLUMNS('^l_') FROM read_parquet({list(map(str, new))}))"
            if is_first and checksum(rows) != expected:
                raise RuntimeError("WRONG ROWS")
            return result

    return best_of_runs(tool, run)
