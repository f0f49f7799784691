"""Maintains the same tables with amoro and with each peer, and prints how they compare."""

import argparse
import copy
import json
import os
import shutil
import signal
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benches import history, hudi, mixed, paimon
from benches.measure import (
    MIB,
    THREADS,
    Result,
    Results,
    best_of_runs,
    print_table,
    run_process,
    run_python_peer,
    run_statement,
    rust_bench,
)
from benches.python_peer import PEERS as PYTHON_PEERS
from benches.rest import rest_catalog
from benches.tables import CASES, Case, build, checksum, live_rows
from harness import ROOT
from harness.jvm import spark, trino_server
from harness.lake import CATALOG, Lake, postgres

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


def run_once(runner: Runner, lake: Lake, source: Source, check: bool) -> Result:
    """Compacts a fresh table over the source's files, and then removes all that it wrote."""
    name, before = f"t{uuid.uuid4().hex}", set(source.folder.rglob("*"))
    lake.catalog.register_table(f"db.{name}", source.metadata)
    os.sync()
    try:
        result = runner(name, source)
        new = [file for file in source.folder.rglob("*.parquet") if file not in before]
        result.output_files, result.output_bytes = (
            len(new),
            sum(file.stat().st_size for file in new),
        )
        files = [str(file) for file in new]
        if not (source.folder / "copy").exists():
            listed = lake.catalog.load_table(f"db.{name}").inspect.data_files()["file_path"]
            files = [path.removeprefix("file:") for path in listed.to_pylist()]
        rows = f"read_parquet({files}, hive_partitioning = false)"
        if not new:
            raise RuntimeError("it compacted nothing")
        if check and checksum(rows) != source.checksum:
            raise RuntimeError("WRONG ROWS")
        return result
    finally:
        for path in sorted(set(source.folder.rglob("*")) - before, reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()


def measure(peer: str, runner: Runner, lake: Lake, source: Source) -> Result | str:
    return best_of_runs(peer, lambda is_first: run_once(runner, lake, source, check=is_first))


def floors(folder: Path) -> Results:
    """What it takes to copy a table's Parquet files, and to pass their pages through zstd."""

    def run(kind: str, _: bool) -> Result:
        with tempfile.TemporaryDirectory(dir=folder.parent) as output:
            os.sync()
            return run_process([rust_bench("floor"), kind, str(folder), output])[0]

    return {
        f"floor: {kind}": best_of_runs("floor", partial(run, kind)) for kind in ("copy", "codec")
    }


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


def compare_hudi(lake: Lake, peers: list[str], memory: int, scale: int) -> Results:
    """The Iceberg table of case (b) has the same rows, and so gives the right answer."""
    source = prepare(lake, "b", 1)
    results: Results = {
        "amoro": hudi.measure("amoro", lake.folder, memory, 1, source.checksum),
        "amoro on Iceberg, case (b)": measure("amoro", amoro(lake, memory), lake, source),
    }
    if hudi.PEER in peers:
        results["hudi-rs and PyArrow"] = hudi.measure(
            hudi.PEER, lake.folder, memory, 1, source.checksum
        )
    if scale > 1:
        expected = prepare(lake, "b", scale).checksum
        results[f"amoro, {scale} times the size"] = hudi.measure(
            "amoro", lake.folder, memory, scale, expected
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases",
        default="abcdsmpkhxl",
        help="s is the sort, m the metadata, p the plugin, k Paimon's keys, h Hudi, x Mixed, "
        "and l its log",
    )
    everyone = [*PEERS, paimon.PEER, hudi.PEER]
    parser.add_argument("--peers", nargs="*", default=everyone, choices=everyone)
    parser.add_argument("--scale", type=int, default=10, help="of amoro's second run; 1 for none")
    parser.add_argument("--memory", type=int, default=512, help="amoro's budget in MiB")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "target" / "bench", help="keeps the tables"
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    memory = arguments.memory * MIB

    with postgres() as port:
        lake = Lake(arguments.folder.resolve(), port, profile="release")
        sources = {key: prepare(lake, key, 1) for key in arguments.cases if key in CASES}
        results: dict[str, Results] = {key: {} for key in sources}
        iceberg_peers = [peer for peer in arguments.peers if peer in PEERS]
        for peer in ["amoro", *iceberg_peers] if sources else []:
            with start(peer, lake, memory) as runner:
                for key, source in sources.items():
                    if peer != "amoro-merge" or key == "d":
                        results[key][peer] = measure(peer, runner, lake, source)
        for key, source in sources.items():
            results[key] |= floors(source.folder)
        for key in sources if arguments.scale > 1 else []:
            large = prepare(lake, key, arguments.scale)
            results[key][f"amoro, {arguments.scale} times the size"] = measure(
                "amoro", amoro(lake, memory), lake, large
            )
        others = (
            {f"(s) Sorting (a) by {SORT_BY}": compare_sorts(lake)} if "s" in arguments.cases else {}
        )
        for key in CASES if "p" in arguments.cases else []:
            others[f"(p) The plugin on ({key})"] = compare_plugin(lake, key, memory)
        if "m" in arguments.cases:
            others |= history.compare(lake, arguments.peers)
        if "k" in arguments.cases:
            others[paimon.TITLE] = paimon.compare(
                lake.folder, arguments.peers, memory, arguments.scale
            )
        if "h" in arguments.cases:
            others[hudi.TITLE] = compare_hudi(lake, arguments.peers, memory, arguments.scale)
        if "x" in arguments.cases:
            others |= mixed.compare(lake.folder, memory, prepare(lake, "b", 1).checksum)

    print(
        f"{THREADS} cores, zstd level 3, 128 MiB files, amoro with --memory {arguments.memory}MiB"
    )
    for key, source in sources.items():
        size = sum(file.stat().st_size for file in source.folder.rglob("*.parquet")) / MIB
        case = source.case
        print_table(
            f"({key}) {case.title}: {case.files * case.rows_per_file:,} rows, {size:.0f} MiB",
            results[key],
        )
    for title, compared in others.items():
        print_table(title, compared)
    if "l" in arguments.cases:
        print(f"\n{mixed.latency(lake.folder)}")


if __name__ == "__main__":
    main()
