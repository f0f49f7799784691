"""Runs one peer in a process of its own, and prints the seconds that its work took.

Imports and connecting are left out of the time. Arguments: the peer, and its job as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import harness  # noqa: F401 (it keeps cloud clients on loopback)

Job = dict[str, Any]


def duckdb_copy(job: Job) -> Callable[[], object]:
    from harness.lake import duck

    connection = duck()
    connection.execute(f"SET threads = {job['threads']}; SET preserve_insertion_order = false")
    split = "FILE_SIZE_BYTES '128MB'"
    if job["is_partitioned"]:
        split = "PARTITION_BY (l_shard), WRITE_PARTITION_COLUMNS true"
    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 3, {split}"
    return lambda: connection.execute(f"COPY (FROM {job['rows']}) TO '{job['output']}' ({options})")


def duckdb_sort(job: Job) -> Callable[[], object]:
    from harness.lake import duck

    connection = duck()
    connection.execute(f"SET threads = {job['threads']}")
    Path(job["output"]).mkdir()
    rows, options = (
        f"FROM {job['rows']} ORDER BY {job['order']}",
        "COMPRESSION zstd, COMPRESSION_LEVEL 3",
    )
    return lambda: connection.execute(f"COPY ({rows}) TO '{job['output']}/all.parquet' ({options})")


def sql_catalog(job: Job) -> Any:
    from pyiceberg.catalog.sql import SqlCatalog

    return SqlCatalog("lake", uri=job["uri"], warehouse=job["warehouse"])


def pyiceberg_overwrite(job: Job) -> Callable[[], object]:
    import pyiceberg.io.pyarrow  # noqa: F401 (it would load inside the timed part)

    table = sql_catalog(job).load_table(job["table"])
    return lambda: table.overwrite(table.scan().to_arrow())


def pyiceberg_plan(job: Job) -> Callable[[], object]:
    import pyiceberg.io.pyarrow  # noqa: F401 (it would load inside the timed part)

    catalog = sql_catalog(job)
    return lambda: print(len(list(catalog.load_table(job["table"]).scan().plan_files())))


def zamboni(job: Job) -> Callable[[], object]:
    from zamboni import CatalogSession, CompactionConfig, TableCompactor

    session = CatalogSession.from_catalog(sql_catalog(job), threads=job["threads"])
    config = CompactionConfig(target_file_size_bytes=128 << 20)
    return lambda: TableCompactor(session, job["table"], config).execute()


def iceberg_compaction(job: Job) -> Callable[[], object]:
    from iceberg_compaction import Compaction, CompactionConfig, RestCatalog

    catalog = RestCatalog("lake", uri=job["rest"], warehouse=job["warehouse"])
    config = CompactionConfig(target_file_size_bytes=128 << 20, strategy="full")
    return lambda: Compaction(catalog, job["table"], config).run()


def hudi_rs_rewrite(job: Job) -> Callable[[], object]:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from hudi import HudiTable

    def work() -> None:
        table = HudiTable(job["table"])
        reader = table.create_file_group_reader_with_options()

        def rewrite(file_slice: Any) -> None:
            rows = pa.table(reader.read_file_slice(file_slice))
            path = f"{job['table']}/{file_slice.file_id}.parquet"
            pq.write_table(rows, path, compression="zstd", compression_level=3)

        with ThreadPoolExecutor(job["threads"]) as pool:
            list(pool.map(rewrite, table.get_file_slices()))

    return work


PEERS = {
    "duckdb": duckdb_copy,
    "duckdb-sort": duckdb_sort,
    "pyiceberg-plan": pyiceberg_plan,
    "pyiceberg": pyiceberg_overwrite,
    "zamboni": zamboni,
    "iceberg-compaction": iceberg_compaction,
    "hudi-rs": hudi_rs_rewrite,
}

if __name__ == "__main__":
    work = PEERS[sys.argv[1]](json.loads(sys.argv[2]))
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)
