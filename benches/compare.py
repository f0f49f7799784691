"""Maintains the same tables with amoro and with each peer, and prints how they compare."""

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from benches import (
    deletes,
    history,
    hudi,
    mixed,
    paimon,
    profiles,
    python_package,
    queries,
    service,
    sizes,
    store,
)
from benches.iceberg import (
    PEERS,
    SORT_BY,
    amoro,
    compare_closest,
    compare_plugin,
    compare_sorts,
    compare_threads,
    measure,
    prepare,
    start,
)
from benches.measure import MIB, THREADS, Results, print_chart, print_table
from benches.tables import CASES
from harness import ROOT
from harness.lake import Lake, postgres

OTHERS = {
    "s": "the sort",
    "p": "the plugin",
    "o": "the object store",
    "j": "one core",
    "g": "a million files",
    "u": "deletes beyond the memory",
    "m": "the metadata",
    "k": "Paimon's keys",
    "h": "Hudi",
    "x": "Mixed",
    "l": "its log",
    "y": "Python",
    "z": "a Spark cluster",
    "q": "the queries",
    "v": "the service",
    "r": "where the time goes",
    # Last, since it replaces the command.
    "i": "each feature's size",
}


def compare_tables(lake: Lake, keys: list[str], peers: list[str], memory: int, scale: int) -> None:
    sources = {key: prepare(lake, key, 1) for key in keys}
    results = {
        key: compare_closest(lake, source, memory, "duckdb" in peers)
        for key, source in sources.items()
    }
    for peer in (peer for peer in peers if peer in PEERS and peer != "duckdb"):
        with start(peer, lake, memory) as runner:
            for key, source in sources.items():
                if peer != "amoro-merge" or key in "adt":
                    results[key][peer] = measure(peer, runner, lake, source)
    for key, source in sources.items():
        if scale > 1:
            results[key][f"amoro, {scale} times the size"] = measure(
                "amoro", amoro(lake, memory), lake, prepare(lake, key, scale)
            )
        size = sum(file.stat().st_size for file in source.folder.rglob("*.parquet")) / MIB
        rows = source.case.files * source.case.rows_per_file
        print_table(f"({key}) {source.case.title}: {rows:,} rows, {size:.0f} MiB", results[key])
    print_chart(results)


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


def other_cases(
    lake: Lake, peers: list[str], memory: int, scale: int
) -> dict[str, Callable[[], dict[str, Results] | str]]:
    """Each gives results by their titles, or a table of its own."""
    return {
        "s": lambda: {f"(s) Sorting (a) by {SORT_BY}": compare_sorts(lake)},
        "p": lambda: {
            f"(p) The plugin on ({key})": compare_plugin(lake, key, memory) for key in "abcd"
        },
        "o": lambda: {
            f"(o) ({key}) on MinIO": store.compare(lake, prepare(lake, key, 1), memory)
            for key in "ac"
        },
        "j": lambda: {"(j) (a) on fewer cores": compare_threads(lake, memory)},
        "g": lambda: {f"(g) Planning {history.FILES:,} files": history.compare_sizes(lake)},
        "u": lambda: {deletes.TITLE: deletes.compare(lake)},
        "m": lambda: history.compare(lake, peers),
        "k": lambda: {paimon.TITLE: paimon.compare(lake.folder, peers, memory, scale)},
        "h": lambda: {hudi.TITLE: compare_hudi(lake, peers, memory, scale)},
        "x": lambda: mixed.compare(lake.folder, memory, prepare(lake, "b", 1).checksum),
        "l": lambda: mixed.latency(lake.folder),
        "y": lambda: {"(y) (a) from Python": python_package.compare_python(lake, memory)},
        "z": lambda: python_package.compare_spark(lake, memory),
        "q": lambda: queries.compare(lake.folder),
        "v": lambda: service.compare(lake.folder),
        "r": lambda: profiles.compare(lake, memory),
        "i": sizes.compare,
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    named = ", ".join(f"{key} {title}" for key, title in OTHERS.items())
    parser.add_argument(
        "--cases",
        default="".join([*CASES, *OTHERS]),
        help=f"letters: {''.join(CASES)} compact Iceberg tables; {named}",
    )
    everyone = [*PEERS, paimon.PEER, hudi.PEER]
    parser.add_argument("--peers", nargs="*", default=everyone, choices=everyone)
    parser.add_argument("--scale", type=int, default=10, help="of amoro's second run; 1 for none")
    parser.add_argument("--memory", type=int, default=512, help="amoro's budget in MiB")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "target" / "bench", help="keeps the tables"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, *OTHERS}:
        parser.error(f"there is no case {min(unknown)}; see --help")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    peers, memory, scale = arguments.peers, arguments.memory * MIB, arguments.scale
    print(
        f"{THREADS} cores, zstd level 3, 128 MiB files, amoro with --memory {arguments.memory}MiB"
    )
    with postgres() as port:
        lake = Lake(arguments.folder.resolve(), port, profile="release")
        if tables := [key for key in CASES if key in arguments.cases]:
            compare_tables(lake, tables, peers, memory, scale)
        others = other_cases(lake, peers, memory, scale)
        for key in (key for key in OTHERS if key in arguments.cases):
            if isinstance(found := others[key](), str):
                print(f"\n{found}")
            else:
                for title, results in found.items():
                    print_table(title, results)


if __name__ == "__main__":
    main()
