"""The tables to compact. PyArrow writes their files and PyIceberg commits them."""

import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyiceberg.io.pyarrow import schema_to_pyarrow

from benches import shapes
from harness.lake import CATALOG, Lake, duck

PROPERTIES = {
    "write.parquet.compression-codec": "zstd",
    "write.parquet.compression-level": "3",
    "write.target-file-size-bytes": str(128 << 20),
}
KEY = ["l_orderkey", "l_linenumber"]
UPSERTS = 10


def lineitem(ids: NDArray[np.int64], seed: int) -> pa.Table:
    """Rows like TPC-H's, with the key that each id stands for."""
    random, count = np.random.default_rng(seed), len(ids)

    def between(low: int, high: int) -> NDArray[np.int64]:
        return random.integers(low, high + 1, count)

    def money(cents: NDArray[np.int64]) -> pa.Array:
        wide = pa.py_buffer(np.stack([cents, np.zeros_like(cents)], axis=1).tobytes())
        return pa.Array.from_buffers(pa.decimal128(15, 2), count, [None, wide])

    def one_of(*values: str) -> pa.Array:
        return pa.array(values).take(between(0, len(values) - 1))

    def date(days: NDArray[np.int64]) -> pa.Array:
        return pa.array(days.astype(np.int32), pa.date32())

    comments = shapes.texts(random, count, 10, 43)
    part, quantity, shipped = between(1, 200_000), between(1, 50), between(8036, 10_561)
    return pa.table(
        {
            "l_orderkey": ids // 4 * 4 + 1,
            "l_partkey": part,
            "l_suppkey": between(1, 10_000),
            "l_linenumber": (ids % 4 + 1).astype(np.int32),
            "l_quantity": money(quantity * 100),
            "l_extendedprice": money(
                quantity * (90_000 + part // 10 % 20_001 + 100 * (part % 1000))
            ),
            "l_discount": money(between(0, 10)),
            "l_tax": money(between(0, 8)),
            "l_returnflag": one_of("A", "N", "R"),
            "l_linestatus": one_of("F", "O"),
            "l_shipdate": date(shipped),
            "l_commitdate": date(shipped + between(-90, 90)),
            "l_receiptdate": date(shipped + between(1, 30)),
            "l_shipinstruct": one_of(
                "DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"
            ),
            "l_shipmode": one_of("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"),
            "l_comment": comments,
        }
    )


@dataclass(frozen=True)
class Case:
    title: str
    files: int
    rows_per_file: int
    partitions: int = 1
    upserted: bool = False
    rows: Callable[[shapes.Ids, int], pa.Table] = lineitem
    # Version 1 pages with checksums, as Java's writers and ours make them.
    checksums: bool = False


CASES = {
    "a": Case("small files", 300, 20_000),
    "b": Case("small files, 10% upserted", 300, 20_000, upserted=True),
    "c": Case("tiny files in 100 partitions", 5_000, 200, partitions=100),
    "d": Case("large row groups", 8, 750_000),
    "e": Case("large row groups with page checksums", 8, 750_000, checksums=True),
    "w": Case("200 columns", 200, 2_000, rows=shapes.wide),
    "n": Case("nested columns", 200, 20_000, rows=shapes.nested),
    "t": Case("long strings", 200, 1_000, rows=shapes.documents),
    "f": Case("New York's flights of 2013", 350, 960, rows=shapes.flights),
}


def file_rows(case: Case, file: int) -> pa.Table:
    first = file * case.rows_per_file
    table = case.rows(np.arange(first, first + case.rows_per_file), file)
    if case.partitions > 1:
        shard = pa.array([file % case.partitions] * len(table), pa.int32())
        table = table.append_column("l_shard", shard)
    return table


def upserts(rows: int) -> Iterator[tuple[NDArray[np.int64], pa.Table]]:
    """The ids and rows of each commit. Together they change a tenth of the table."""
    chosen = np.random.default_rng(1).choice(rows, rows // 10, replace=False)
    for commit, ids in enumerate(map(np.sort, np.array_split(chosen, UPSERTS))):
        yield ids, lineitem(ids, rows + commit)


def build(lake: Lake, name: str, case: Case, scale: int) -> None:
    """Creates `db.NAME`, with `scale` times the case's files."""
    fields = [field.with_nullable(field.name not in KEY) for field in file_rows(case, 0).schema]
    table = lake.catalog.create_table(f"db.{name}", pa.schema(fields), properties=PROPERTIES)
    if case.rows is lineitem:
        with table.update_schema() as schema:
            schema.set_identifier_fields(*KEY)
    if case.partitions > 1:
        with table.update_spec() as spec:
            spec.add_identity("l_shard")
    stored = schema_to_pyarrow(table.schema())
    folder = Path(table.location().removeprefix("file://")) / "data"
    folder.mkdir()

    def write(file: int) -> str:
        path = folder / f"{file:06}.parquet"
        pq.write_table(
            file_rows(case, file).cast(stored),
            path,
            compression="zstd",
            compression_level=3,
            store_decimal_as_integer=True,
            write_page_checksum=case.checksums,
            data_page_version="1.0" if case.checksums else "2.0",
        )
        return f"file://{path}"

    with ThreadPoolExecutor(2) as pool:
        for lot in lots(case.files * scale, min(case.files, 50)):
            table.add_files(list(pool.map(write, lot)), check_duplicate_files=False)
    if case.upserted:
        upsert(lake, name, case.files * case.rows_per_file * scale)


def lots(count: int, commits: int) -> Iterator[range]:
    size = count // commits
    return (range(first, first + size) for first in range(0, count, size))


def upsert(lake: Lake, name: str, rows: int) -> None:
    """Of the engines here only amoro writes equality deletes; the others read them."""
    path = lake.folder / "upsert.parquet"
    for _, changed in upserts(rows):
        pq.write_table(changed, path)
        lake.amoro("write", f"{CATALOG}.db.{name}", path, "--upsert")
    path.unlink()


def checksum(rows: str) -> object:
    return duck().execute(f"SELECT count(*), sum(hash(t)) FROM {rows} t").fetchone()


def scan_seconds(rows: str) -> float:
    """What DuckDB takes to decode every column, at best."""
    connection, query = duck(), f"SELECT max(hash(COLUMNS(*))) FROM {rows}"
    return min(timeit.repeat(lambda: connection.execute(query).fetchall(), number=1, repeat=2))


def live_rows(folder: Path, case: Case) -> str:
    """A table's rows in DuckDB's SQL, and in its fastest form: from the plain files.

    Its Iceberg reader takes many minutes over this many equality deletes.
    """
    original = f"read_parquet('{folder}/data/??????.parquet')"
    if not case.upserted:
        return original
    return (
        f"(SELECT o.* FROM {original} o ANTI JOIN read_parquet('{folder}/data/*-deletes.parquet') "
        f"d USING (l_orderkey, l_linenumber) UNION ALL SELECT * FROM read_parquet('{folder}/data/*-00000.parquet'))"
    )
