"""The service beside many quiet tables: its memory, its idle work, and its list of tables."""

import os
import re
import shutil
import sqlite3
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from benches.measure import MIB
from harness.lake import Lake
from harness.service import Service, eventually, serve

SIZES = (100, 10_000)
IDLE_SECONDS = 300
REQUESTS = 300


def lake_of(folder: Path, tables: int) -> Lake:
    """PyIceberg writes one table with three commits. The others are its metadata under new names."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    lake, rows = Lake(folder, profile="release"), pa.table({f"c{n}": [n] for n in range(20)})
    model = lake.catalog.create_table("db.t0", rows.schema)
    model.append(rows)
    model.overwrite(rows)
    text = Path(model.metadata_location.removeprefix("file://")).read_text()
    # A quiet table's last commit lies a while back.
    text = re.sub(r'(-ms":)(\d{13})', lambda time: f"{time[1]}{int(time[2]) - 86_400_000}", text)
    entries = []
    for number in range(1, tables):
        file = folder / "warehouse" / "db" / f"t{number}" / "metadata" / "00000-0.metadata.json"
        file.parent.mkdir(parents=True)
        file.write_text(text.replace('/db/t0"', f'/db/t{number}"'))
        entries.append((f"t{number}", f"file://{file}"))
    with sqlite3.connect(folder / "catalog.db") as catalog:
        columns = "catalog_name, table_namespace, table_name, metadata_location"
        catalog.executemany(
            f"INSERT INTO iceberg_tables ({columns}) VALUES ('lake', 'db', ?, ?)", entries
        )
    return lake


def cpu_seconds(service: Service) -> float:
    fields = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_bytes(service: Service) -> int:
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def list_seconds(service: Service) -> float:
    """Until the answer's headers, which leaves out this client's parsing."""
    return service.http.get(f"{service.url}/api/v1/tables").elapsed.total_seconds()


def compare(folder: Path) -> str:
    with ExitStack() as stack:
        services, starts = [], []
        for size in SIZES:
            lake, start = lake_of(folder / f"service-{size}", size), time.monotonic()
            service = stack.enter_context(serve(lake, {"refresh-interval": "10s"}))

            def is_read(service: Service = service, size: int = size) -> bool:
                totals = service.get("/tables")["lake"]
                if totals["failing"]:
                    raise RuntimeError(service.get("/tables?limit=1"))
                return bool(totals["tables"] == size and totals["unread"] == 0)

            eventually(is_read, 1800)
            services.append(service)
            starts.append(time.monotonic() - start)
        before = [cpu_seconds(service) for service in services]
        # As Prometheus would.
        for _ in range(IDLE_SECONDS // 60):
            time.sleep(60)
            for service in services:
                service.http.get(f"{service.url}/metrics").raise_for_status()
        used = [cpu_seconds(one) - then for one, then in zip(services, before, strict=True)]
        turns = [[list_seconds(service) for service in services] for _ in range(REQUESTS)]
        lists = [statistics.median(times) for times in zip(*turns, strict=True)]
        lines = [
            f"| {size:,} | {start:.1f} | {peak_bytes(service) / MIB:.0f} "
            f"| {cpu / IDLE_SECONDS:.3f} | {listed * 1000:.2f} | {listed / lists[0]:.2f} |"
            for size, service, start, cpu, listed in zip(
                SIZES, services, starts, used, lists, strict=True
            )
        ]
    heading = "| Tables | First reading, s | Peak MiB | Idle cores | List, ms | Ratio |"
    return "\n".join(["(v) The service on quiet tables\n", heading, "|--:" * 6 + "|", *lines])
