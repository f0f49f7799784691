"""A compaction whose equality deletes are many times its memory."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benches.measure import MIB, Result, Results, best_of_runs, fresh_copy, run_process
from benches.shapes import offsets_of
from harness.lake import Lake, duck

BUDGET = 64 * MIB
COMMITS, KEYS, KEY_BYTES = 14, 1_000_000, 48
TITLE = f"(u) {COMMITS * KEYS:,} deleted keys of {KEY_BYTES} random bytes"


def keys(commit: int) -> pa.Table:
    data = pa.py_buffer(np.random.default_rng(commit).bytes(KEYS * KEY_BYTES))
    offsets = pa.py_buffer(offsets_of(np.full(KEYS, KEY_BYTES)))
    return pa.table({"key": pa.Array.from_buffers(pa.binary(), KEYS, [None, offsets, data])})


def build(lake: Lake, table: Path) -> None:
    """The rows are a tenth of each commit's keys, and all those of one that never comes."""
    print(f"building {table.name}", file=sys.stderr)
    batch = table.with_suffix(".parquet")
    doomed = [keys(commit)[: KEYS // 10] for commit in range(COMMITS)]
    pq.write_table(pa.concat_tables([*doomed, keys(COMMITS)]), batch)
    lake.amoro("create", table, "--format=iceberg", "--like", batch, "--key=key")
    lake.amoro("write", table, batch)
    for commit in range(COMMITS):
        pq.write_table(keys(commit), batch)
        lake.amoro("write", table, batch, "--delete")
    batch.unlink()


def compare(lake: Lake) -> Results:
    table = lake.folder / "deletes"
    shutil.rmtree(table, ignore_errors=True)
    build(lake, table)
    size = sum(file.stat().st_size for file in table.rglob("*-deletes.parquet")) / MIB
    digest = "SELECT count(*), sum(hash(key)) FROM {}"
    expected = duck().register("kept", keys(COMMITS)).execute(digest.format("kept")).fetchall()

    def measure(memory: int) -> Result | str:
        def run(_: bool) -> Result:
            command = [*lake.command, "optimize", "--full", "--relocate", f"--memory={memory}"]
            with fresh_copy(table) as copy:
                before = set(copy.rglob("*.parquet"))
                result = run_process([*command, str(copy)])[0]
                files = [str(file) for file in set(copy.rglob("*.parquet")) - before]
                if duck().execute(digest.format(f"read_parquet({files})")).fetchall() != expected:
                    raise RuntimeError("WRONG ROWS")
            result.note = f"--memory {memory // MIB}MiB, {size:.0f} MiB of delete files"
            return result

        return best_of_runs("amoro", run)

    results = {"amoro": measure(BUDGET), "amoro, with room for all keys": measure(64 * BUDGET)}
    shutil.rmtree(table)
    return results
