"""Tables that Spark makes in Hive 2.3's metastore are upgraded, and Spark goes on using them."""

import datetime as dt
import subprocess
import time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from harness import jvm
from harness.hudi import contents
from harness.mixed import MixedClient, in_order, store

COLUMNS = "id bigint, Note string, at timestamp, price decimal(9,2), tags array<string>, n smallint"
AT = dt.datetime(2024, 5, 1, 12, 30, 0, 123456)


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed-hive")
    with jvm.metastore(folder) as uri, jvm.spark_on_hive(uri, folder) as sql:
        sql("CREATE DATABASE db")
        yield MixedClient(folder, {"format": "mixed-hive", "type": "hive", "uri": uri}), sql


def row(id, note, day):
    values = {"id": id, "note": note, "at": AT, "price": Decimal("-1.50"), "tags": ["a", None]}
    return values | {"n": 7, "day": dt.date(2024, 5, day)}


def insert(sql, table, *rows, verb="INTO"):
    common = f"TIMESTAMP '{AT}', -1.5, array('a', NULL), 7"
    values = (f"({id}, '{note}', {common}, DATE '2024-05-0{day}')" for id, note, day in rows)
    sql(f"INSERT {verb} {table} VALUES {', '.join(values)}")


def in_spark(sql, table):
    sql(f"REFRESH TABLE {table}")
    return in_order(sql(f"SELECT * FROM {table}"))


def location(sql, table):
    (found,) = [one for one in sql(f"DESC FORMATTED {table}") if one["col_name"] == "Location"]
    return Path(found["data_type"].removeprefix("file:"))


@pytest.mark.parametrize(
    ("name", "definition"),
    [
        ("partitioned", f"({COLUMNS}) PARTITIONED BY (day date) STORED AS PARQUET"),
        ("whole", f"({COLUMNS}, day date) STORED AS PARQUET"),
        ("sparks", f"({COLUMNS}, day date) USING parquet PARTITIONED BY (day)"),
        ("sparks_whole", f"({COLUMNS}, day date) USING parquet"),
    ],
)
def test_an_upgrade_touches_no_file_and_spark_sees_our_upserts(hive, name, definition):
    (client, sql), table = hive, f"db.{name}"
    ours = f"lake.{table}"
    sql(f"CREATE TABLE {table} {definition}")
    insert(sql, table, (1, "spark", 1), (2, "spark", 1), (3, "spark", 2))
    folder, before = location(sql, table), in_spark(sql, table)
    files = contents(folder)
    assert client.amoro("upgrade", ours, "--key=id", "--dry-run")["outcome"] == "planned"
    assert client.amoro("upgrade", ours, "--key=id")["outcome"] == "committed"
    assert client.amoro("upgrade", ours, "--key=id")["outcome"] == "nothing-to-do"
    assert contents(folder) == files
    assert client.rows(ours) == in_spark(sql, table) == before

    changed = [row(2, "moved", 3), row(4, "new", 1)]
    client.write(ours, pa.Table.from_pylist(changed), "--upsert")
    client.write(ours, pa.table({"id": [3]}), "--delete")
    client.amoro("optimize", ours, "--verify")
    assert in_spark(sql, table) == before
    client.amoro("upgrade", ours, "--undo", succeeds=False)
    insert(sql, table, (5, "later", 1), (6, "later", 4))
    expected = [row(1, "spark", 1), *changed, row(5, "later", 1), row(6, "later", 4)]
    assert client.rows(ours) == expected
    client.amoro("optimize", ours, "--full", "--verify")
    assert client.rows(ours) == in_spark(sql, table) == expected
    base = store(folder.with_name(f"_mixed.{name}") / "base")
    read = base.scan(selected_fields=("id", "at", "price", "day")).to_arrow().to_pylist()
    assert in_order(read) == [{key: one[key] for key in read[0]} for one in expected]

    sql(f"ALTER TABLE {table} ADD COLUMNS (extra int)")
    client.write(ours, pa.Table.from_pylist([row(1, "wider", 1) | {"extra": 9}]), "--upsert")
    client.amoro("optimize", ours, "--full")
    client.amoro("expire-snapshots", ours, "--retain-last=1")
    client.amoro("remove-orphans", ours, "--older-than=0s", "--force")
    expected = [row(1, "wider", 1) | {"extra": 9}, *(one | {"extra": None} for one in expected[1:])]
    assert client.rows(ours) == in_spark(sql, table) == expected
    assert files.items() <= contents(folder).items()

    client.amoro("upgrade", ours, "--undo")
    client.amoro("scan", ours, succeeds=False)
    assert in_spark(sql, table) == expected
    # Its files now have the names and the field ids of the table that it was.
    client.amoro("upgrade", ours, "--key=id")
    client.write(ours, pa.table({"id": [1]}), "--delete")
    assert client.rows(ours) == expected[1:]


def test_an_overwrite_by_spark_replaces_its_rows_and_keeps_ours(hive):
    client, sql = hive
    sql(f"CREATE TABLE db.over ({COLUMNS}) PARTITIONED BY (day date) STORED AS PARQUET")
    insert(sql, "db.over", (1, "old", 1), (2, "old", 2))
    client.amoro("upgrade", "lake.db.over", "--key=id")
    client.write("lake.db.over", pa.Table.from_pylist([row(3, "ours", 1)]))
    insert(sql, "db.over", (4, "new", 1), verb="OVERWRITE")
    sql("ALTER TABLE db.over DROP IF EXISTS PARTITION (day = '2024-05-02')")
    client.amoro("optimize", "lake.db.over", "--full")
    expected = [row(3, "ours", 1), row(4, "new", 1)]
    assert client.rows("lake.db.over") == in_spark(sql, "db.over") == expected


def test_orc_as_far_as_it_can_be_written(hive):
    client, sql = hive
    columns = "id bigint, s string, f float, d double, b boolean, y binary, i int"
    sql(f"CREATE TABLE db.orc ({columns}) PARTITIONED BY (day date) STORED AS ORC")
    sql("INSERT INTO db.orc VALUES (1, 'é', 0.5, -2.5, true, X'00ff', -3, DATE '2024-05-01')")
    client.amoro("upgrade", "lake.db.orc", "--key=id")
    (first,) = client.rows("lake.db.orc")
    expected = [first, dict.fromkeys(first) | {"id": 2, "day": first["day"]}]
    expected.append(first | {"id": 3, "day": None})
    client.write("lake.db.orc", pa.Table.from_pylist(expected[1:]))
    client.amoro("optimize", "lake.db.orc", "--full", "--verify")
    assert client.rows("lake.db.orc") == in_spark(sql, "db.orc") == expected


def test_spark_reads_and_writes_a_table_that_we_create(hive):
    client, sql = hive
    rows = pa.Table.from_pylist([row(1, "ours", 1)])
    options = ["--format=mixed-hive", "--key=id", "--partition-by=day"]
    client.amoro("create", "lake.db.made", "--like", client.put(rows), *options)
    client.write("lake.db.made", rows)
    insert(sql, "db.made", (2, "spark", 1))
    client.amoro("optimize", "lake.db.made", "--full")
    expected = [row(1, "ours", 1), row(2, "spark", 1)]
    assert client.rows("lake.db.made") == in_spark(sql, "db.made") == expected


@pytest.mark.parametrize(
    ("name", "definition", "values", "words"),
    [
        ("twice", "(id int) STORED AS PARQUET", "(1), (7), (7), (7)", "2 rows repeat"),
        ("nulls", "(id int) STORED AS PARQUET", "(1), (NULL)", "`id` has nulls"),
        ("text", "(id int) STORED AS TEXTFILE", "(1)", "neither Parquet nor ORC"),
        ("dated", "(id int, at timestamp) STORED AS ORC", "(1, NULL)", "ORC column `at`"),
        ("buckets", "(id int) USING parquet CLUSTERED BY (id) INTO 2 BUCKETS", "(1)", "bucketed"),
    ],
)
def test_a_table_that_cannot_be_upgraded_is_left_as_it_is(hive, name, definition, values, words):
    client, sql = hive
    sql(f"CREATE TABLE db.{name} {definition}")
    sql(f"INSERT INTO db.{name} VALUES {values}")
    client.amoro("upgrade", f"lake.db.{name}", "--key=id", succeeds=False)
    assert words in client.printed
    assert not location(sql, f"db.{name}").with_name(f"_mixed.{name}").exists()
    assert f"db.{name}" not in str(client.amoro("tables", "lake"))


def test_an_upgrade_that_is_killed_is_finished_by_the_next(hive):
    client, sql = hive
    sql(f"CREATE TABLE db.killed ({COLUMNS}) PARTITIONED BY (day date) STORED AS PARQUET")
    insert(sql, "db.killed", (1, "spark", 1), (2, "spark", 2))
    upgrade, before = ["upgrade", "lake.db.killed", "--key=id"], in_spark(sql, "db.killed")
    start = time.monotonic()
    client.amoro(*upgrade)
    usual = time.monotonic() - start
    for tenth in range(2, 11):
        client.amoro("upgrade", "lake.db.killed", "--undo")
        doomed = subprocess.Popen([*client.command, *upgrade], stdout=subprocess.DEVNULL)
        time.sleep(usual * tenth / 12)
        doomed.kill()
        doomed.wait()
        client.amoro(*upgrade)
        assert client.rows("lake.db.killed") == in_spark(sql, "db.killed") == before


def test_a_copied_entry_is_refused_and_a_renamed_one_is_not(hive):
    client, sql = hive
    sql(f"CREATE TABLE db.orig ({COLUMNS}) PARTITIONED BY (day date) STORED AS PARQUET")
    insert(sql, "db.orig", (1, "spark", 1))
    client.amoro("upgrade", "lake.db.orig", "--key=id")
    client.write("lake.db.orig", pa.Table.from_pylist([row(2, "ours", 1)]))
    client.amoro("optimize", "lake.db.orig", "--full")
    (definition,) = sql("SHOW CREATE TABLE db.orig")[0].values()
    sql(definition.replace("db.orig", "db.clone"))
    for command in ("optimize", "expire-snapshots", "scan"):
        client.amoro(command, "lake.db.clone", succeeds=False)
        assert "is a copy" in client.printed
    sql("ALTER TABLE db.orig RENAME TO db.renamed")
    client.amoro("maintain", "lake.db.renamed")
    client.amoro("optimize", "lake.db.clone", succeeds=False)
    expected = [row(1, "spark", 1), row(2, "ours", 1)]
    assert client.rows("lake.db.renamed") == in_spark(sql, "db.renamed") == expected


def test_spark_reads_every_value_that_we_take_as_it_was_written(hive):
    client, sql = hive
    sql(
        "CREATE TABLE db.edges (id int, n array<tinyint>, d date, at timestamp) PARTITIONED BY (p string) STORED AS PARQUET"
    )
    client.amoro("upgrade", "lake.db.edges", "--key=id")
    fits = {"id": 1, "n": [-128], "d": dt.date(1, 1, 1), "at": dt.datetime(1800, 1, 1), "p": "a"}
    for unfit, words in [({"n": [300]}, "tinyint"), ({"p": ""}, "empty text")]:
        client.amoro(
            "write",
            "lake.db.edges",
            client.put(pa.Table.from_pylist([fits | unfit])),
            succeeds=False,
        )
        assert words in client.printed
    client.write("lake.db.edges", pa.Table.from_pylist([fits]))
    client.amoro("optimize", "lake.db.edges", "--full", "--verify")
    assert client.rows("lake.db.edges") == in_spark(sql, "db.edges") == [fits]


def test_a_metastore_that_goes_away_fails_every_change_and_loses_no_row(tmp_path):
    rows = pa.table({"id": [1]})
    with jvm.metastore(tmp_path) as uri:
        client = MixedClient(tmp_path, {"format": "mixed-hive", "type": "hive", "uri": uri})
        client.amoro(
            "create", "lake.db.t", "--like", client.put(rows), "--format=mixed-hive", "--key=id"
        )
        client.write("lake.db.t", rows)
    for command in (["write", client.put(rows)], ["optimize", "--full"], ["remove-orphans"]):
        client.amoro(command[0], "lake.db.t", *command[1:], succeeds=False)
        assert uri.removeprefix("thrift://") in client.printed
    assert client.rows(tmp_path / "warehouse" / "db.db" / "t") == [{"id": 1}]
