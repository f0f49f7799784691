"""Spark, Trino and PyIceberg write, amoro compacts, and all of them and DuckDB read and write on."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

from harness import pages
from harness.lake import duck

COPY = "--set=self-optimizing.rewrite.use-parquet-row-group-merge.min-avg-row-group-size-bytes=1"
NO_FRAGMENTS = "--set=self-optimizing.fragment-ratio=100000000"
MERGE_ON_READ = ", ".join(f"'write.{kind}.mode' = 'merge-on-read'" for kind in ("delete", "update"))
ROWS = """SELECT id, concat('r', id % 3) AS region, timestamp_seconds(id * 400) AS ts,
    CAST(id / 7 AS decimal(20, 4)) AS price, if(id % 5 = 0, null, id / 4) AS score, id % 2 = 0 AS flag,
    named_struct('a', id, 'b', array(CAST(id AS string), null)) AS s, map('k', id) AS m FROM range({}, {})"""
# Each engine's spelling of the same flat columns.
COLUMNS = "id, region, price, score, flag, s.a"
NESTED = {"spark": "s.b[0], m['k']", "trino": "s.b[1], m['k']"}


def everyone_reads(lake, spark, trino, name):
    """The rows, after checking that all engines agree on them."""
    metadata = lake.metadata(name)
    rows = sorted(
        spark(f"SELECT {COLUMNS}, {NESTED['spark']}, unix_seconds(ts) FROM lake.db.{name}")
    )
    assert (
        sorted(trino(f"SELECT {COLUMNS}, {NESTED['trino']}, to_unixtime(ts) FROM lake.db.{name}"))
        == rows
    )
    lake.amoro("scan", f"lake.db.{name}", "--output", lake.folder / "out.parquet")
    connection = duck()
    connection.register("pyiceberg", StaticTable.from_metadata(metadata).scan().to_arrow())
    for source in (f"iceberg_scan('{metadata}')", "pyiceberg", f"'{lake.folder}/out.parquet'"):
        query = f"SELECT {COLUMNS}, {NESTED['trino']}, epoch(ts) FROM {source}"
        assert sorted(connection.execute(query).fetchall()) == rows, source
    return rows


@pytest.mark.parametrize(
    ("name", "version", "flags"),
    [
        ("rewritten", 2, ["--full"]),
        ("folded", 2, ["--minor", NO_FRAGMENTS]),
        ("copied", 1, [COPY]),
        ("upgraded", 1, []),
    ],
)
def test_a_spark_table(shared_lake, spark, trino, name, version, flags):
    lake, table = shared_lake, f"lake.db.{name}"
    properties = f"'format-version' = '{version}'" + (f", {MERGE_ON_READ}" if version == 2 else "")
    spark(
        f"CREATE TABLE {table} USING iceberg PARTITIONED BY (region) TBLPROPERTIES ({properties}) AS {ROWS.format(0, 300)}"
    )
    spark(f"INSERT INTO {table} {ROWS.format(300, 600)}")
    if name == "upgraded":
        spark(f"ALTER TABLE {table} SET TBLPROPERTIES ('format-version' = '2', {MERGE_ON_READ})")
    spark(f"DELETE FROM {table} WHERE id % 11 = 0")
    spark(f"UPDATE {table} SET score = -1 WHERE id % 13 = 0")
    if version == 2:
        trino(f"DELETE FROM {table} WHERE id % 17 = 0")
        spark(f"ALTER TABLE {table} ADD PARTITION FIELD days(ts)")
    spark(f"INSERT INTO {table} {ROWS.format(600, 700)}")
    expected, before = (
        everyone_reads(lake, spark, trino, name),
        lake.amoro("inspect", table)["current_snapshot"],
    )

    # A filter leaves part of each manifest, so that entries are carried over.
    for scope in (["--where=region = 'r1'"], []):
        report = lake.amoro("optimize", table, "--verify", *flags, *scope)
        assert report["outcome"] == "committed"
        assert name != "copied" or report["bytes_copied"] > 0
        assert everyone_reads(lake, spark, trino, name) == expected
    for engine in (spark, trino):
        assert engine(f"SELECT count(*) FROM {table} FOR VERSION AS OF {before}") == [
            (len(expected),)
        ]
        assert engine(
            f"SELECT id FROM {table} WHERE id = 604 AND price > 86 AND region = 'r1'"
        ) == [(604,)]
    summary = lake.amoro("snapshots", table)[-1]["summary"]
    assert spark(f"SELECT count(*) FROM {table}.data_files") == [
        (int(summary["total-data-files"]),)
    ]

    spark(f"DELETE FROM {table} WHERE id = 1")
    trino(
        f"INSERT INTO {table} SELECT id + 1000, region, ts, price, score, flag, s, m FROM {table} WHERE id = 2"
    )
    spark(f"CALL lake.system.rewrite_manifests('db.{name}')")
    spark(f"CALL lake.system.expire_snapshots('db.{name}', TIMESTAMP '2100-01-01 00:00:00')")
    ids = [row[0] for row in everyone_reads(lake, spark, trino, name)]
    assert ids == [row[0] for row in expected if row[0] != 1] + [1002]


def test_a_pyiceberg_table_with_our_upserts(shared_lake, spark, trino):
    lake, table = shared_lake, "lake.db.upserted"
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("part", pa.string())])

    def rows(ids, part):
        return pa.table({"id": ids, "part": [part] * len(ids)}, schema)

    written = lake.catalog.create_table("db.upserted", schema)
    with written.update_schema() as update:
        update.set_identifier_fields("id")
    written.update_spec().add_identity("part").commit()
    for ids in ([1, 2], [3, 4]):
        written.append(rows(ids, "old"))
    pq.write_table(rows([2, 5], "new"), lake.folder / "in.parquet")
    lake.amoro("write", table, lake.folder / "in.parquet", "--upsert")
    expected = [(1, "old"), (2, "new"), (3, "old"), (4, "old"), (5, "new")]
    for flags in (["--dry-run"], ["--minor", NO_FRAGMENTS], ["--full"]):
        lake.amoro("optimize", table, *flags)
        assert (
            sorted(spark(f"SELECT * FROM {table}"))
            == sorted(trino(f"SELECT * FROM {table}"))
            == expected
        )
    written.refresh().append(rows([6], "new"))
    assert len(written.scan().to_arrow()) == 6


def test_filesystem_tables_in_both_directions(shared_lake, spark):
    lake, folder = shared_lake, shared_lake.folder / "folder" / "db"
    spark("CREATE TABLE folder.db.theirs (id bigint) USING iceberg")
    pq.write_table(pa.table({"id": [1]}), lake.folder / "in.parquet")
    lake.amoro("create", folder / "ours", "--format=iceberg", "--like", lake.folder / "in.parquet")
    lake.amoro("create", "lake.db.ours", "--format=iceberg", "--like", lake.folder / "in.parquet")
    for name, target in [
        ("folder.db.theirs", folder / "theirs"),
        ("folder.db.ours", folder / "ours"),
        ("lake.db.ours", "lake.db.ours"),
    ]:
        for value in (2, 3):
            spark(f"INSERT INTO {name} VALUES ({value})")
            lake.amoro("write", target, lake.folder / "in.parquet")
            assert lake.amoro("optimize", target)["files_added"] == 1
        assert sorted(spark(f"SELECT id FROM {name}")) == [(1,), (1,), (2,), (3,)]


@pytest.mark.parametrize("codec", ["zstd", "snappy", "gzip", "uncompressed", "lz4"])
def test_odd_names_bloom_filters_and_page_skipping(shared_lake, spark, trino, codec):
    table = f"lake.db.odd_{codec}"
    properties = "'write.parquet.bloom-filter-enabled.column.id' = 'true'"
    spark(
        f"CREATE TABLE {table} (id bigint, `a.b` string, `C d` int, nan double) USING iceberg PARTITIONED BY (`C d`) TBLPROPERTIES ({properties})"
    )
    for first in (0, 30_000):
        spark(
            f"INSERT INTO {table} SELECT id, concat('v', id % 5000), 1, if(id = 7, double('NaN'), id) FROM range({first}, {first + 30_000})"
        )
        settings = [
            f"--set=write.parquet.compression-codec={codec}",
            "--set=write.parquet.dict-size-bytes=100kb",
        ]
    assert shared_lake.amoro("optimize", table, *settings)["files_added"] == 1

    for condition, count in [
        ("id = 45678", 1),
        ("id > 59990", 9),
        ("`a.b` = 'v77'", 12),
        ("`C d` = 1 AND nan < 3", 3),
    ]:
        query = f"SELECT count(id) FROM {table} WHERE {condition}"
        assert spark(query) == [(count,)], condition
        assert trino(query.replace("`", '"')) == [(count,)], condition
    assert spark(f"SELECT id FROM {table} WHERE isnan(nan)") == [(7,)]

    # The added column starts with pages of nulls, and goes on with a dictionary.
    spark(f"ALTER TABLE {table} ADD COLUMN added string")
    spark(f"INSERT INTO {table} SELECT id, '', 1, 0, concat('a', id % 3) FROM range(9000)")
    assert shared_lake.amoro("optimize", table, *settings)["files_added"] == 1
    query = f"SELECT count(added), count(*) FROM {table} WHERE added = 'a1' OR id >= 50000"
    assert spark(query) == trino(query) == [(3000, 13000)]


def test_kept_pages_of_pyarrow_duckdb_and_java(shared_lake, spark, trino):
    table, rows = "lake.db.kept", pages.create(shared_lake, "kept")
    more = pages.file_rows(10)
    spark(
        f"INSERT INTO {table} SELECT id, format_string('row %07d', id), -id "
        f"FROM range({len(rows)}, {len(rows) + len(more)}, 1, 1)"
    )
    report = shared_lake.amoro("optimize", table, "--verify")
    assert report["bytes_copied"] > report["bytes_written"] * 0.8
    for condition in pages.CONDITIONS:
        query = f"SELECT * FROM t WHERE {condition} ORDER BY id"
        expected = pages.expected(pa.concat_tables([rows, more]), query)
        query = query.replace("FROM t", f"FROM {table}")
        assert spark(query) == trino(query) == expected, condition
