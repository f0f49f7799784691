"""PyIceberg and PyArrow write, amoro compacts, and PyIceberg, DuckDB and PyArrow judge."""

import datetime as dt
import math
import sqlite3
import subprocess
import threading
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import from_bytes
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform
from pyiceberg.types import DoubleType, LongType

from harness.lake import Lake, duck, postgres

COPY_FROM = "self-optimizing.rewrite.use-parquet-row-group-merge.min-avg-row-group-size-bytes"
START = dt.datetime(1969, 12, 30, 23, 30)


def batch(first, count=300):
    ids = range(first, first + count)

    def column(make, kind=None):
        return pa.array([None if i % 7 == 3 else make(i) for i in ids], kind)

    point = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "a region": column(lambda i: ["eu/west", "ü s%2F"][i % 2]),
            "ts": column(lambda i: START + dt.timedelta(hours=i % 50)),
            "score": column(lambda i: i / 4 - 9),
            "price": column(lambda i: Decimal(i - 500) / 100, pa.decimal128(9, 2)),
            "wide": column(lambda i: Decimal(i - 500) * 10**20, pa.decimal128(30, 3)),
            "flag": column(lambda i: i % 3 == 0),
            "text": column(lambda i: f"{i % 40} é" * 9),
            "blob": column(lambda i: bytes([i % 256]) * 20),
            # PyIceberg turns a null list of structs into an empty one.
            "points": pa.array(
                [[{"x": i, "tags": ["t"] * (i % 3)}, None][: i % 3] for i in ids], pa.list_(point)
            ),
            "numbers": column(lambda i: [i, None][: i % 3]),
            "map": column(lambda i: [("k", i), ("n", None)], pa.map_(pa.string(), pa.int64())),
        }
    )


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def assert_all_read(lake, name, expected):
    assert by_id(lake.catalog.load_table(f"db.{name}").scan().to_arrow()) == expected
    assert (
        by_id(duck().execute(f"FROM iceberg_scan('{lake.metadata(name)}')").to_arrow_table())
        == expected
    )
    lake.amoro("scan", f"lake.db.{name}", "--output", lake.folder / "out.parquet")
    assert by_id(pq.read_table(lake.folder / "out.parquet")) == expected


def data_files(lake, name):
    return [task.file for task in lake.catalog.load_table(f"db.{name}").scan().plan_files()]


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("codec", ["zstd", "snappy", "gzip", "brotli", "lz4", "uncompressed"])
def test_a_pyiceberg_table_reads_the_same_and_takes_more_writes(lake, version, codec):
    properties = {"format-version": version, "write.parquet.compression-codec": codec}
    table = lake.catalog.create_table("db.t", batch(0).schema, properties=properties)
    for first in range(0, 1200, 300):
        table.append(batch(first))
    table.delete("id < 10")
    before, expected = table.current_snapshot().snapshot_id, by_id(batch(10, 1190))

    assert lake.amoro("optimize", "lake.db.t", "--verify")["files_added"] == 1
    assert_all_read(lake, "t", expected)
    table.refresh().append(batch(1200))
    table.delete("id < 20")
    assert_all_read(lake, "t", by_id(batch(20, 1480)))
    assert by_id(table.scan(snapshot_id=before).to_arrow()) == expected


def test_evolved_schemas_and_partitions_in_postgres(tmp_path):
    with postgres() as port:
        lake = Lake(tmp_path, port)
        table = lake.catalog.create_table("db.t", batch(0).schema)
        table.append(batch(0))
        with table.update_spec() as spec:
            spec.add_identity("a region").add_field("ts", DayTransform(), "ts-day")
            spec.add_field("id", BucketTransform(2)).add_field("price", TruncateTransform(100_000))
        table.append(batch(300))
        with table.update_schema() as schema:
            schema.update_column("id", LongType()).rename_column("text", "words")
            schema.delete_column("blob").add_column("extra", DoubleType())
        expected = by_id(table.scan().to_arrow())

        lake.amoro("optimize", "lake.db.t", "--full", "--verify")
        assert_all_read(lake, "t", expected)
        table.refresh()
        for file in data_files(lake, "t"):
            assert file.spec_id == table.spec().spec_id
            rows = pq.ParquetFile(file.file_path.removeprefix("file://")).read()
            # PyIceberg escapes the names in its own files.
            names = [name.replace("_x20", " ") for name in rows.column_names]
            for at, field in enumerate(table.spec().fields):
                source = table.schema().find_field(field.source_id)
                transform = field.transform.transform(source.field_type)
                assert {transform(v) for v in rows[names.index(source.name)].to_pylist()} == {
                    file.partition[at]
                }
        assert len(table.scan(row_filter="id = 77").to_arrow()) == 1


@pytest.mark.parametrize("path", ["merge", "copy"])
def test_metrics_are_true_and_follow_the_tables_modes(lake, path):
    properties = {
        "write.metadata.metrics.column.flag": "none",
        "write.metadata.metrics.column.ts": "counts",
        "write.metadata.metrics.column.blob": "full",
        "write.parquet.bloom-filter-enabled.column.id": "true",
    }
    table = lake.catalog.create_table("db.t", batch(0).schema, properties=properties)
    table.append(batch(0).set_column(3, "score", pa.array([math.nan, 2.5, None] * 100)))
    table.append(batch(300))
    report = lake.amoro(
        "optimize", "lake.db.t", f"--set={COPY_FROM}={'1' if path == 'copy' else '1g'}"
    )
    assert (report["bytes_copied"] > 0) == (path == "copy")

    [file] = data_files(lake, "t")
    local = file.file_path.removeprefix("file://")
    rows = pq.ParquetFile(local, page_checksum_verification=True).read()

    def metrics(name):
        field = table.schema().find_field(name)
        raw = [found.get(field.field_id) for found in (file.lower_bounds, file.upper_bounds)]
        bounds = [bound and from_bytes(field.field_type, bound) for bound in raw]
        return [
            file.value_counts.get(field.field_id),
            file.null_value_counts.get(field.field_id),
            *bounds,
        ]

    for name in ["id", "a region", "score", "price", "wide", "blob"]:
        found = pc.min_max(rows[name]).as_py()
        assert metrics(name) == [600, rows[name].null_count, found["min"], found["max"]], name
    assert file.nan_value_counts[table.schema().find_field("score").field_id] == 100
    assert metrics("text")[2:] == [("0 é" * 9)[:16], ("9 é" * 9)[:15] + ":"]
    assert metrics("ts") == [600, rows["ts"].null_count, None, None]
    assert metrics("flag") == [None] * 4
    probe = f"SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe('{local}', 'id', ?)"
    assert [duck().execute(probe, [key]).fetchone()[0] for key in (77, 777)] == [False, True]


def test_upserts_are_read_as_equality_deletes_and_then_as_position_deletes(lake):
    source = lake.folder / "in.parquet"

    def write(rows, *flags):
        pq.write_table(rows, source)
        lake.amoro("write", "lake.db.t", source, *flags)

    pq.write_table(batch(0), source)
    lake.amoro(
        "create",
        "lake.db.t",
        "--format=iceberg",
        "--like",
        source,
        "--key=id",
        "--partition-by=flag",
    )
    changed = batch(100, 20).set_column(6, "flag", pa.array([True] * 20))
    write(batch(0))
    write(changed, "--upsert")
    write(batch(0, 5), "--delete")
    expected = by_id(pa.concat_tables([batch(5, 95), changed, batch(120, 180)]))
    assert (
        by_id(duck().execute(f"FROM iceberg_scan('{lake.metadata('t')}')").to_arrow_table())
        == expected
    )

    lake.amoro("optimize", "lake.db.t", "--minor", "--set=self-optimizing.target-size=1kb")
    assert {file["kind"] for file in lake.amoro("files", "lake.db.t")} == {
        "data",
        "position-deletes",
    }
    assert_all_read(lake, "t", expected)


def test_imported_files_without_ids_and_with_old_timestamps(lake):
    rows = pa.table(
        {
            "id": [1, 2],
            "ts": [dt.datetime(1, 1, 1), dt.datetime(9999, 12, 31)],
            "s": [{"a": 1, "l": [1, 2]}, None],
        }
    )
    table = lake.catalog.create_table(
        "db.t", rows.schema, properties={"write.metadata.metrics.default": "none"}
    )
    paths = [lake.folder / f"{name}.parquet" for name in "ab"]
    for path, row in zip(paths, (rows[:1], rows[1:]), strict=True):
        pq.write_table(row, path)
    table.add_files([f"file://{path}" for path in paths])
    # PyIceberg imports neither reordered columns nor INT96, though Spark does.
    pq.write_table(
        rows[1:].select(["s", "ts", "id"]), paths[1], use_deprecated_int96_timestamps=True
    )
    table.update_schema().rename_column("s.a", "b").commit()

    lake.amoro("optimize", "lake.db.t", "--verify")
    assert_all_read(
        lake, "t", [{**rows.to_pylist()[0], "s": {"b": 1, "l": [1, 2]}}, rows.to_pylist()[1]]
    )


def test_uuid_columns_and_partitions(lake):
    ids = [uuid.UUID(int=i << 125) for i in range(8)]
    source = lake.folder / "in.parquet"
    pq.write_table(
        pa.table({"id": range(8), "u": pa.array([u.bytes for u in ids], pa.uuid())}), source
    )
    lake.amoro("create", "lake.db.t", "--format=iceberg", "--like", source, "--partition-by=u")
    for _ in range(2):
        lake.amoro("write", "lake.db.t", source)
    assert lake.amoro("optimize", "lake.db.t")["files_added"] == 8
    found = (
        duck().execute(f"SELECT u FROM iceberg_scan('{lake.metadata('t')}') ORDER BY id").fetchall()
    )
    assert [u for (u,) in found[::2]] == ids
    assert len(lake.amoro("scan", "lake.db.t", f"--where=u = '{ids[5]}'")) == 2


def test_h05_peak_memory_stays_near_the_budget(lake):
    source, peak = lake.folder / "in.parquet", lake.folder / "peak"

    def keys(numbers):
        pq.write_table(
            pa.table({"id": pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 200, "0")}), source
        )
        return source

    lake.amoro("create", "lake.db.t", "--format=iceberg", "--like", keys([1]), "--key=id")
    lake.amoro("write", "lake.db.t", keys(np.arange(0, 2_000_000, 101)))
    lake.amoro("write", "lake.db.t", keys(np.arange(0, 2_000_000, 2)), "--delete")
    measured = ["/usr/bin/time", "-f", "%M", "-o", peak, *lake.command]

    def peak_mebibytes(*flags):
        subprocess.run([*measured, "optimize", "lake.db.t", "--memory=32MiB", *flags], check=True)
        return int(peak.read_text()) / 1024

    # A dry run shows what the program itself takes. The keys alone are 190 MiB.
    program = peak_mebibytes("--dry-run")
    assert peak_mebibytes() - program < 32 * 1.25 + 24
    found = lake.catalog.load_table("db.t").scan().to_arrow()["id"].cast(pa.int64())
    assert found.to_pylist() == list(range(101, 2_000_000, 202))


def test_a_locked_sqlite_catalog_is_waited_for(lake):
    table = lake.catalog.create_table("db.t", batch(0).schema)
    for first in (0, 300):
        table.append(batch(first))
    database = sqlite3.connect(lake.folder / "catalog.db", check_same_thread=False)
    database.execute("BEGIN IMMEDIATE")
    threading.Timer(7, database.close).start()
    assert lake.amoro("optimize", "lake.db.t")["outcome"] == "committed"
