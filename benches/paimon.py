"""A full compaction of one Paimon bucket, whose 50 overlapping runs Java wrote."""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benches.measure import (
    JVM,
    Result,
    Results,
    best_of_runs,
    fresh_copy,
    run_process,
    run_statement,
)
from harness.jvm import Engine
from harness.lake import duck
from harness.paimon import PaimonClient, PeerTable
from harness.paimon.java import java_paimon
from harness.peers import Peer

KEYS, SORTED_RUNS, ONE_IN = 6_000_000, 50, 25
TITLE = f"(k) Paimon: {KEYS:,} keys in {SORTED_RUNS} overlapping runs, zstd level 1"
COLUMNS = {
    "id": "BIGINT",
    "customer": "BIGINT",
    "quantity": "INT",
    "price": "DECIMAL(12, 2)",
    "state": "STRING",
    "changed": "TIMESTAMP(3)",
    "note": "STRING",
}
OPTIONS = {
    "bucket": 1,
    "write-only": True,
    "file.format": "parquet",
    "file.compression": "zstd",
    "file.compression.zstd-level": 1,
}
PEER = "java-paimon"
# By default Java merges nine runs at once, and first copies the others to its disk.
JAVA_OPTIONS: dict[str, dict[str, int]] = {
    PEER: {},
    f"{PEER}, without spilling": {"sort-spill-threshold": 2 * SORTED_RUNS},
}

# Takes the folder of a fresh copy of the table.
Runner = Callable[[Path], Result]


def checksum(files: set[Path], merge: bool) -> list[int]:
    rows, row = f"read_parquet({list(map(str, files))})", f"hash({', '.join(COLUMNS)})"
    hashes = f"SELECT {row} h FROM {rows}"
    if merge:
        hashes = f"SELECT arg_max({row}, _SEQUENCE_NUMBER) h FROM {rows} GROUP BY id"
    return list(duck().execute(f"SELECT count(*), sum(h) FROM ({hashes})").fetchall()[0])


def table_of(java: Peer, folder: Path) -> PeerTable:
    return PeerTable(java, {"warehouse": str(folder.parent.parent)}, folder.name)


def prepare(folder: Path, scale: int) -> tuple[Path, list[int]]:
    """Builds the table, unless an earlier run left it in the folder."""
    source, note = folder / "paimon" / "db.db" / f"k{scale}", folder / f"k{scale}.json"
    if not note.exists():
        print(f"building k{scale}", file=sys.stderr)
        shutil.rmtree(source, ignore_errors=True)
        source.parent.mkdir(parents=True, exist_ok=True)
        with java_paimon(folder / "paimon", JVM) as java:
            table = table_of(java, source)
            table("create", columns=COLUMNS, key=["id"], options=OPTIONS)
            one_file = {"write-buffer-size": "2 gb", "target-file-size": "2 gb"}
            for run in range(SORTED_RUNS):
                table("fill", keys=KEYS * scale, oneIn=ONE_IN, seed=run, options=one_file)
        note.write_text(json.dumps(checksum(set(source.rglob("*.parquet")), merge=True)))
    return source, json.loads(note.read_text())


def compare(
    folder: Path, peers: list[str], memory: int, scale: int, under: Sequence[str] = ()
) -> Results:
    """`under` is a command that runs ours, such as a profiler."""
    client = PaimonClient(folder, {"type": "filesystem", "warehouse": str(folder)}, "release")

    def measure(tool: str, runner: Runner, scale: int = 1) -> Result | str:
        source, expected = prepare(folder, scale)

        def run(is_first: bool) -> Result:
            with fresh_copy(source) as copy:
                result = runner(copy)
                live = client.amoro("files", copy)
                result.output_files = len(live)
                result.output_bytes = sum(file["bytes"] for file in live)
                files = {copy / "bucket-0" / Path(file["path"]).name for file in live}
                if is_first and checksum(files, merge=False) != expected:
                    raise RuntimeError("WRONG ROWS")
                return result

        return best_of_runs(tool, run)

    def amoro(table: Path) -> Result:
        command = [*client.command, "optimize", "--full", f"--memory={memory}", str(table)]
        return run_process([*under, *command])[0]

    def in_java(java: Peer, options: dict[str, int]) -> Runner:
        def compact(table: str) -> list[tuple[object, ...]]:
            given = {"write-only": False, **options}
            return [(table_of(java, Path(table))("compact", full=True, options=given),)]

        return lambda table: run_statement(Engine(compact, java.process.pid), str(table))[0]

    results: Results = {"amoro": measure("amoro", amoro)}
    for tool, options in JAVA_OPTIONS.items() if PEER in peers else []:
        with java_paimon(folder / "paimon", JVM) as java:
            results[tool] = measure(tool, in_java(java, options))
    if scale > 1:
        results[f"amoro, {scale} times the size"] = measure("amoro", amoro, scale)
    return results
