"""Each of our actions on one table, and Spark's own procedure on its twin."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FUTURE = "TIMESTAMP '2100-01-01 00:00:00'"
ALL = "options => map('rewrite-all', 'true')"
SORT = "table => 'db.{}', strategy => 'sort', sort_order =>"
MERGE_ON_READ = ", ".join(f"'write.{kind}.mode' = 'merge-on-read'" for kind in ("delete", "update"))
ROWS = """SELECT /*+ COALESCE(1) */ id, date_add(DATE '2020-01-01', {}) AS day, CAST(id * 37 % 101 AS int) AS n,
    concat('v', id % 7) AS text FROM range({}, {})"""

ACTIONS = {
    "manifests": (["rewrite-manifests"], "CALL lake.system.rewrite_manifests('db.{}')"),
    "positions": (
        ["optimize", "--minor", "--set=self-optimizing.fragment-ratio=100000000"],
        f"CALL lake.system.rewrite_position_delete_files(table => 'db.{{}}', {ALL})",
    ),
    "tags": (["tag", "create", "{}", "kept"], "ALTER TABLE lake.db.{} CREATE TAG kept"),
    "data": (
        ["expire-data", "--column=day", "--older-than=2020-01-02"],
        "DELETE FROM lake.db.{} WHERE day < DATE '2020-01-02'",
    ),
    "compact": (
        ["optimize", "--verify"],
        f"CALL lake.system.rewrite_data_files(table => 'db.{{}}', {ALL})",
    ),
    "sort": (
        ["optimize", "--sort=text DESC, n"],
        f"CALL lake.system.rewrite_data_files({SORT} 'text DESC, n', {ALL})",
    ),
    "zorder": (
        ["optimize", "--zorder=n,text"],
        f"CALL lake.system.rewrite_data_files({SORT} 'zorder(n, text)', {ALL})",
    ),
    "expire": (
        ["expire-snapshots", "--older-than=0s"],
        f"CALL lake.system.expire_snapshots('db.{{}}', {FUTURE})",
    ),
    "orphans": (["remove-orphans"], "CALL lake.system.remove_orphan_files('db.{}')"),
}


def build(spark, name, versions):
    """With two versions, half of the files are from before an upgrade."""
    table = f"lake.db.{name}"
    properties = f"'format-version' = '{versions[0]}', 'write.delete.granularity' = 'partition', {MERGE_ON_READ}"
    spark(
        f"CREATE TABLE {table} USING iceberg PARTITIONED BY (day) TBLPROPERTIES ({properties}) AS {ROWS.format(0, 0, 50)}"
    )
    for half, version in enumerate([versions[0], versions[-1]]):
        spark(f"ALTER TABLE {table} SET TBLPROPERTIES ('format-version' = '{version}')")
        for day in (0, 1, 1):
            first = spark(f"SELECT max(id) + 1 FROM {table}")[0][0]
            spark(f"INSERT INTO {table} {ROWS.format(day, first, first + 50)}")
        spark(f"DELETE FROM {table} WHERE id % 11 = {half} AND id < 150")
    spark(f"UPDATE {table} SET n = -1 WHERE day = '2020-01-02' AND id % 13 = 0 AND id > 300")


@pytest.mark.parametrize("versions", ["2", "3", "23"])
def test_every_action_gives_what_sparks_procedure_gives(shared_lake, spark, versions):
    lake, ours, theirs = shared_lake, f"ours{versions}", f"theirs{versions}"
    columns = "*" if versions == "2" else "*, _row_id, _last_updated_sequence_number"

    def read(name, version=""):
        return sorted(spark(f"SELECT {columns} FROM lake.db.{name} {version}"))

    orphans = [
        lake.folder / "warehouse" / "db" / name / "data" / "orphan.parquet"
        for name in (ours, theirs)
    ]
    for name, orphan in zip((ours, theirs), orphans, strict=True):
        build(spark, name, versions)
        orphan.write_text("stray")
        os.utime(orphan, (1e9, 1e9))
    at_first = read(ours)
    assert at_first == read(theirs)
    their_start = lake.amoro("inspect", f"lake.db.{theirs}")["current_snapshot"]

    for action, (command, procedure) in ACTIONS.items():
        command = command if "{}" in command else [command[0], "{}", *command[1:]]
        report = lake.amoro(*(word.replace("{}", f"lake.db.{ours}") for word in command))
        # Spark's vectors are one to a file already.
        assert report["outcome"] == "committed" or (action, versions) == ("positions", "3"), action
        spark(procedure.format(theirs))
        if action == "manifests" and versions != "2":
            # Spark 3.5 with Iceberg 1.10 gives the rows new ids here, against the specification.
            assert [row[:-2] for row in read(theirs)] == [row[:-2] for row in at_first]
            spark(f"CALL lake.system.rollback_to_snapshot('db.{theirs}', {their_start})")
        assert read(ours) == read(theirs), action
        if action == "sort":
            (file,) = lake.amoro("files", f"lake.db.{ours}")
            stored = pq.read_table(file["path"], columns=["text", "n"], partitioning=None)
            assert stored == stored.sort_by([("text", "descending"), ("n", "ascending")])
    assert read(ours, "VERSION AS OF 'kept'") == at_first and not any(map(Path.exists, orphans))
    assert len(spark(f"FROM lake.db.{ours}.snapshots SELECT 1")) == len(
        spark(f"FROM lake.db.{theirs}.snapshots SELECT 1")
    )
    assert not spark(f"CALL lake.system.remove_orphan_files(table => 'db.{ours}', dry_run => true)")

    spark(f"INSERT INTO lake.db.{ours} {ROWS.format(5, 900, 910)}")
    spark(f"DELETE FROM lake.db.{ours} WHERE id = 320")
    after = read(ours)
    assert len(after) == len(read(theirs)) + 9 == len(lake.amoro("scan", f"lake.db.{ours}"))
    assert versions == "2" or len({row[-2] for row in after}) == len(after)


@pytest.mark.parametrize("version", [2, 3])
def test_dangling_deletes_and_folded_upserts(shared_lake, spark, version):
    lake, twins = shared_lake, [f"dangling_{side}{version}" for side in ("ours", "theirs")]
    columns = "*" if version == 2 else "*, _row_id, _last_updated_sequence_number"
    for name in twins:
        spark(
            f"CREATE TABLE lake.db.{name} (id bigint NOT NULL, part int) USING iceberg PARTITIONED BY (bucket(1, id)) TBLPROPERTIES ('format-version' = '{version}')"
        )
        spark(f"ALTER TABLE lake.db.{name} SET IDENTIFIER FIELDS id")
        pq.write_table(pa.table({"id": [2]}), lake.folder / "in.parquet")
        for _ in range(2):
            lake.amoro("write", f"lake.db.{name}", lake.folder / "in.parquet", "--delete")
            spark(f"INSERT INTO lake.db.{name} VALUES (1, 0), (2, 0), (3, 0)")
    assert lake.amoro("remove-dangling-deletes", f"lake.db.{twins[0]}")["files_removed"] == 1
    # Spark has no procedure for this alone.
    spark(
        f"CALL lake.system.rewrite_data_files(table => 'db.{twins[1]}', options => map('remove-dangling-deletes', 'true', 'rewrite-all', 'true'))"
    )
    expected = sorted(spark(f"SELECT {columns} FROM lake.db.{twins[1]}"))
    for flags in (["--dry-run"], ["--minor", "--set=self-optimizing.fragment-ratio=100000000"]):
        lake.amoro("optimize", f"lake.db.{twins[0]}", *flags)
        assert (
            sorted(spark(f"SELECT {columns} FROM lake.db.{twins[0]}")) == expected
            and len(expected) == 5
        )
    assert spark(f"SELECT file_format FROM lake.db.{twins[0]}.delete_files") == [
        ("PARQUET" if version == 2 else "PUFFIN",)
    ]


@pytest.mark.parametrize("file_format", ["orc", "avro"])
def test_other_formats_become_parquet_only_when_asked(shared_lake, spark, file_format):
    lake, table = shared_lake, f"lake.db.in_{file_format}"
    rows = """SELECT id, id % 2 = 0 AS flag, CAST(id / 7 AS decimal(20, 4)) AS price, CAST(id AS float) AS ratio,
        timestamp_micros(id * 987654321987 - 5000000000000) AS ts, CAST(timestamp_seconds(id) AS timestamp_ntz) AS local,
        date_add(DATE '1969-12-25', CAST(id AS int)) AS day, CAST(concat('b', id) AS binary) AS blob,
        if(id % 3 = 0, null, named_struct('a b', id, 'list', array(CAST(id AS string), null))) AS s,
        map('k', id) AS by_text, map(id, array(id)) AS by_number FROM range({}, {})"""
    spark(
        f"CREATE TABLE {table} USING iceberg TBLPROPERTIES ('write.format.default' = '{file_format}', {MERGE_ON_READ}) AS {rows.format(0, 5000)}"
    )
    spark(f"INSERT INTO {table} {rows.format(5000, 5100)}")
    spark(f"DELETE FROM {table} WHERE id % 11 = 0")
    spark(f"ALTER TABLE {table} RENAME COLUMN s.list TO renamed")
    expected = spark(f"SELECT * FROM {table} ORDER BY id")

    assert "--to-parquet" in lake.amoro("optimize", table, succeeds=False)["error"]
    lake.amoro("optimize", table, "--to-parquet", "--verify")
    assert spark(f"SELECT file_format FROM {table}.files") == [("PARQUET",)]
    assert spark(f"SELECT * FROM {table} ORDER BY id") == expected
