"""Maintains the same tables with amoro and with each peer, and prints how they compare."""

import argparse
import signal
import sys
from pathlib import Path

from benches import deletes, history, hudi, mixed, paimon, python_package, queries, service, store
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
from benches.measure import (
    MIB,
    THREADS,
    Results,
    print_chart,
    print_table,
)
from benches.tables import CASES
from harness import ROOT
from harness.lake import Lake, postgres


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
        default="abcdewntfsmpkhxloqjguvyz",
        help="s is the sort, m the metadata, p the plugin, k Paimon's keys, h Hudi, x Mixed, "
        "l its log, o the object store, q the queries, j one core, g a million files, "
        "u deletes beyond the memory, v the service, y Python, and z a Spark cluster",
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
        results = {
            key: compare_closest(lake, source, memory, "duckdb" in arguments.peers)
            for key, source in sources.items()
        }
        iceberg_peers = [peer for peer in arguments.peers if peer in PEERS and peer != "duckdb"]
        for peer in iceberg_peers if sources else []:
            with start(peer, lake, memory) as runner:
                for key, source in sources.items():
                    if peer != "amoro-merge" or key in "adt":
                        results[key][peer] = measure(peer, runner, lake, source)
        for key in sources if arguments.scale > 1 else []:
            large = prepare(lake, key, arguments.scale)
            results[key][f"amoro, {arguments.scale} times the size"] = measure(
                "amoro", amoro(lake, memory), lake, large
            )
        others = (
            {f"(s) Sorting (a) by {SORT_BY}": compare_sorts(lake)} if "s" in arguments.cases else {}
        )
        for key in "abcd" if "p" in arguments.cases else []:
            others[f"(p) The plugin on ({key})"] = compare_plugin(lake, key, memory)
        for key in "ac" if "o" in arguments.cases else []:
            others[f"(o) ({key}) on MinIO"] = store.compare(lake, prepare(lake, key, 1), memory)
        if "j" in arguments.cases:
            others["(j) (a) on fewer cores"] = compare_threads(lake, memory)
        if "g" in arguments.cases:
            others[f"(g) Planning {history.FILES:,} files"] = history.compare_sizes(lake)
        if "u" in arguments.cases:
            others[deletes.TITLE] = deletes.compare(lake)
        if "m" in arguments.cases:
            others |= history.compare(lake, arguments.peers)
        if "k" in arguments.cases:
            others[paimon.TITLE] = paimon.compare(
                lake.folder, arguments.peers, memory, arguments.scale
            )
        if "h" in arguments.cases:
            others[hudi.TITLE] = compare_hudi(lake, arguments.peers, memory, arguments.scale)
        if "y" in arguments.cases:
            others["(y) (a) from Python"] = python_package.compare_python(lake, memory)
        if "z" in arguments.cases:
            others |= python_package.compare_spark(lake, memory)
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
    if results:
        print_chart(results)
    for title, compared in others.items():
        print_table(title, compared)
    if "q" in arguments.cases:
        print(f"\n{queries.compare(lake.folder)}")
    if "v" in arguments.cases:
        print(f"\n{service.compare(lake.folder)}")
    if "l" in arguments.cases:
        print(f"\n{mixed.latency(lake.folder)}")


if __name__ == "__main__":
    main()
