"""Mixed tables: upserts beside appends, a merged scan beside a compacted one, and the live log."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benches.measure import Result, Results, best_of_runs, run_process, rust_bench
from benches.tables import CASES, KEY, checksum, file_rows, upserts
from harness import brokers
from harness.mixed import MixedClient

CASE = CASES["b"]
ROWS = CASE.files * CASE.rows_per_file


def compare(folder: Path, memory: int, expected: object) -> dict[str, Results]:
    """`expected` is the checksum of the rows of case (b)."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        work = Path(name)
        client = MixedClient(work, {"type": "filesystem", "warehouse": name}, "release")
        source, table, output = work / "rows.parquet", work / "t", work / "out.parquet"
        with pq.ParquetWriter(source, file_rows(CASE, 0).schema, compression="zstd") as writer:
            for file in range(CASE.files):
                writer.write_table(file_rows(CASE, file))

        def timed(*arguments: object) -> Result:
            return run_process([*client.command, f"--memory={memory}", *map(str, arguments)])[0]

        def write(definition: list[str], *flags: str) -> Result | str:
            def run(_: bool) -> Result:
                shutil.rmtree(table, ignore_errors=True)
                client.create(table, file_rows(CASE, 0), *definition)
                result, files = timed("write", table, source, *flags), [*table.rglob("*.parquet")]
                result.output_files = len(files)
                result.output_bytes = sum(file.stat().st_size for file in files)
                return result

            return best_of_runs("amoro", run)

        def scan(*flags: str) -> Result | str:
            result = best_of_runs(
                "amoro", lambda _: timed("scan", table, "--output", output, *flags)
            )
            if not flags and checksum(f"read_parquet('{output}')") != expected:
                raise RuntimeError("WRONG ROWS")
            return result

        keyed = [f"--key={','.join(KEY)}"]
        writes: Results = {
            "append with no key": write([]),
            "append, with write.upsert.enabled=false": write(
                [*keyed, "--property=write.upsert.enabled=false"]
            ),
            "amoro": write(keyed, "--upsert"),
        }
        client.amoro("optimize", table, "--full")
        for _, changed in upserts(ROWS):
            client.write(table, changed, "--upsert")
        # No row meets it, and no bounds show that, so every column is decoded and nothing written.
        sieve = "--where=l_comment LIKE '%#%'"
        merged, merged_to_file = scan(sieve), scan()
        compaction = timed("optimize", table, "--full")
        scans: Results = {
            "amoro": merged,
            "compacted": scan(sieve),
            "merged, into a Parquet file": merged_to_file,
            "compacted, into a Parquet file": scan(),
            "the full optimize in between": compaction,
        }
    return {
        f"(x) Mixed: an upsert of {ROWS:,} rows": writes,
        "(x) Mixed: a scan of those rows, 10% of them changed since": scans,
    }


def latency(folder: Path) -> str:
    with tempfile.TemporaryDirectory(dir=folder) as work, brokers.kafka(Path(work)) as broker:
        printed = subprocess.check_output([rust_bench("latency"), broker.address, f"{work}/t"])
    lines = ["### (l) From a write to its reader through Kafka, in milliseconds", ""]
    lines += ["| Through | Median | 99th percentile | Most |", "|---|--:|--:|--:|"]
    for name, times in json.loads(printed).items():
        figures = " | ".join(f"{one:.1f}" for one in np.percentile(times, [50, 99, 100]))
        lines.append(f"| {name} | {figures} |")
    return "\n".join(lines)
