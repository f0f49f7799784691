"""Compacts fresh Iceberg tables over the same files, with amoro or with a peer."""

import copy
import json
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benches.measure import (
    MIB,
    THREADS,
    Result,
    Results,
    best_of_runs,
    in_turns,
    run_process,
    run_python_peer,
    run_statement,
    rust_bench,
)
from benches.python_peer import PEERS as PYTHON_PEERS
from benches.rest import rest_catalog
from benches.tables import CASES, Case, build, checksum, live_rows, scan_seconds
from harness.jvm import spark, trino_server
from harness.lake import CATALOG, Lake

NO_COPY = "self-optimizing.rewrite.use-parquet-row-group-merge.enabled=false"
PEERS = ["amoro-merge", "duckdb", "pyiceberg", "zamboni", "iceberg-compaction", "spark", "trino"]
SORT_BY = "l_shipdate, l_partkey"
PLUGIN_ROUNDS = 11


@dataclass
class Source:
    case: Case
    metadata: str
    checksum: object

    @property
    def folder(self) -> Path:
        return Path(self.metadata.removeprefix("file://")).parent.parent


# Takes the name of a fresh table that shares the source's files.
Runner = Callable[[str, Source], Result]


def prepare(lake: Lake, key: str, scale: int) -> Source:
    """Builds a case's table, unless an earlier run left it in the folder."""
    name, note = f"{key}{scale}", lake.folder / f"{key}{scale}.json"
    if not note.exists():
        print(f"building {name}", file=sys.stderr)
        folder = lake.folder / "warehouse" / "db" / name
        shutil.rmtree(folder, ignore_errors=True)
        build(lake, name, CASES[key], scale)
        metadata = lake.metadata(name)
        note.write_text(json.dumps([metadata, checksum(live_rows(folder, CASES[key]))]))
    metadata, expected = json.loads(note.read_text())
    return Source(CASES[key], metadata, tuple(expected))


def amoro(lake: Lake, memory: int, *options: str) -> Runner:
    command = [*lake.command, "optimize", f"--memory={memory}", *options]
    return lambda name, _: run_process([*command, f"{CATALOG}.db.{name}"])[0]


@contextmanager
def start(peer: str, lake: Lake, memory: int) -> Iterator[Runner]:
    if peer.startswith("amoro"):
        yield amoro(lake, memory, *(["--set", NO_COPY] if peer == "amoro-merge" else []))
    elif peer in PYTHON_PEERS:
        with rest_catalog(lake) as rest:

            def in_python(name: str, source: Source) -> Result:
                job = {
                    "table": f"db.{name}",
                    "uri": lake.uri,
                    "warehouse": lake.warehouse,
                    "rest": rest,
                    "threads": THREADS,
                    "order": SORT_BY,
                    "rows": live_rows(source.folder, source.case),
                    "output": f"{source.folder}/copy",
                    "is_partitioned": source.case.partitions > 1,
                }
                return run_python_peer(peer, job)

            yield in_python
    else:
        with spark(lake, THREADS) if peer == "spark" else trino_server(lake) as engine:

            def in_jvm(name: str, _: Source) -> Result:
                statement = f"ALTER TABLE {CATALOG}.db.{name} EXECUTE optimize"
                if peer == "spark":
                    statement = f"CALL {CATALOG}.system.rewrite_data_files('db.{name}')"
                return run_statement(engine, statement)[0]

            yield in_jvm


def run_once(runner: Runner, lake: Lake, source: Source, check: bool, scan: bool = False) -> Result:
    """Compacts a fresh table over the source's files, and then removes all that it wrote."""
    name, before = f"t{uuid.uuid4().hex}", set(source.folder.rglob("*"))
    lake.catalog.register_table(f"db.{name}", source.metadata)
    os.sync()
    try:
        result = runner(name, source)
        new = [file for file in source.folder.rglob("*.parquet") if file not in before]
        files = [str(file) for file in new]
        if not (source.folder / "copy").exists():
            listed = lake.catalog.load_table(f"db.{name}").inspect.data_files()["file_path"]
            files = [path.removeprefix("file:") for path in listed.to_pylist()]
        # A second pass may have replaced some of the new files.
        kept = set(new) & set(map(Path, files))
        result.output_files = len(kept)
        result.output_bytes = sum(file.stat().st_size for file in kept)
        if len(new) > len(kept):
            result.note += f" {len(new)} files written"
        rows = f"read_parquet({files}, hive_partitioning = false)"
        if not new:
            raise RuntimeError("it compacted nothing")
        if check and checksum(rows) != source.checksum:
            raise RuntimeError("WRONG ROWS")
        if check or scan:
            result.scan_seconds = scan_seconds(rows)
        return result
    finally:
        for path in sorted(set(source.folder.rglob("*")) - before, reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()


def measure(peer: str, runner: Runner, lake: Lake, source: Source) -> Result | str:
    return best_of_runs(peer, lambda is_first: run_once(runner, lake, source, check=is_first))


def floor(kind: str, folder: Path, _: bool) -> Result:
    """What it takes to copy a table's Parquet files, or to pass their pages through zstd."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as output:
        os.sync()
        return run_process([rust_bench("floor"), kind, str(folder), output])[0]


def compare_closest(lake: Lake, source: Source, memory: int, with_duckdb: bool) -> Results:
    """amoro beside the floors, and beside the fastest peer."""
    with ExitStack() as stack:
        runners = {
            peer: stack.enter_context(start(peer, lake, memory))
            for peer in (["amoro", "duckdb"] if with_duckdb else ["amoro"])
        }
        return in_turns(
            {peer: partial(run_once, run, lake, source, scan=True) for peer, run in runners.items()}
            | {f"floor: {kind}": partial(floor, kind, source.folder) for kind in ("copy", "codec")}
        )


def compare_sorts(lake: Lake) -> Results:
    source, sort = prepare(lake, "a", 1), f"--sort={SORT_BY}"
    with start("duckdb-sort", lake, 0) as duckdb:
        runners = {
            "amoro": amoro(lake, 4096 * MIB, sort),
            "amoro, --memory 256MiB": amoro(lake, 256 * MIB, sort),
            "duckdb": duckdb,
        }
        return {tool: measure(tool, runner, lake, source) for tool, runner in runners.items()}


def compare_plugin(lake: Lake, key: str, memory: int) -> Results:
    """The two are close, so they take turns, and each counts with its median."""
    source, bare, built = prepare(lake, key, 1), copy.copy(lake), Path(lake.command[0]).parent
    bare.command = [
        f"{built}/amoro-bare",
        f"--plugin={built}/libamoro_iceberg.so",
        *lake.command[1:],
    ]
    runners = {"amoro": amoro(lake, memory), "amoro-bare with the plugin": amoro(bare, memory)}
    rounds = [
        {tool: run_once(runner, lake, source, check=not turn) for tool, runner in runners.items()}
        for turn in range(PLUGIN_ROUNDS)
    ]
    ordered = {
        tool: sorted((runs[tool] for runs in rounds), key=lambda run: run.seconds)
        for tool in runners
    }
    return {tool: runs[PLUGIN_ROUNDS // 2] for tool, runs in ordered.items()}


def compare_threads(lake: Lake, memory: int) -> Results:
    """One core is given by affinity, so that reading and writing cannot use another."""
    source, alone = prepare(lake, "a", 1), copy.copy(lake)
    alone.command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *lake.command]
    runners = {"amoro": amoro(lake, memory), "amoro on one core": amoro(alone, memory)}
    return in_turns({tool: partial(run_once, run, lake, source) for tool, run in runners.items()})
