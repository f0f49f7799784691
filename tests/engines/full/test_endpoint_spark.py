"""Spark, and so Java's REST client, with the service as its catalog."""

import pytest
import scenarios

from harness.lake import Lake
from harness.service import serve

QUIET = "'self-optimizing.enabled' = 'false'"


@pytest.fixture(scope="module")
def behind(tmp_path_factory, spark):
    """The lake behind Spark's catalog `served`."""
    lake = Lake(tmp_path_factory.mktemp("served"))
    with serve(lake) as service:
        for key, value in {
            "": "org.apache.iceberg.spark.SparkCatalog",
            ".type": "rest",
            ".uri": f"{service.url}/catalogs/lake",
            ".cache-enabled": "false",
        }.items():
            spark(f"SET `spark.sql.catalog.served{key}` = {value}")
        yield lake


@pytest.mark.parametrize("version", [1, 3])
def test_spark_writes_evolves_and_maintains_a_table(spark, behind, version):
    name = f"db.v{version}"
    table = f"served.{name}"
    mode = "copy-on-write" if version == 1 else "merge-on-read"
    spark(
        f"CREATE TABLE {table} (id int, tick bigint, at timestamp, tags map<string, array<int>>)"
        " USING iceberg PARTITIONED BY (bucket(2, id), days(at)) TBLPROPERTIES"
        f" ('format-version' = '{version}', 'write.delete.mode' = '{mode}', {QUIET})"
    )
    spark(f"INSERT INTO {table} SELECT id, 0, now(), map('a', array(1)) FROM range(6)")
    for change in [
        "CREATE TAG first RETAIN 9 DAYS",
        "CREATE BRANCH audit WITH SNAPSHOT RETENTION 2 SNAPSHOTS",
        "DROP PARTITION FIELD days(at)",
        "ALTER COLUMN id TYPE bigint",
        "DROP COLUMN tags",
        "WRITE ORDERED BY tick DESC",
    ]:
        spark(f"ALTER TABLE {table} {change}")
    spark(f"DELETE FROM {table} WHERE id < 2")
    spark(f"INSERT INTO {table}.branch_audit VALUES (9, 0, now())")
    assert behind.amoro("optimize", f"lake.{name}", "--full", "--verify")["outcome"] == "committed"
    spark(f"UPDATE {table} SET tick = 1 WHERE id = 5")
    for procedure in ["rewrite_manifests", "compute_table_stats"]:
        spark(f"CALL served.system.{procedure}('{name}')")
    spark(
        f"CALL served.system.expire_snapshots(table => '{name}',"
        " older_than => TIMESTAMP '2100-01-01', clean_expired_metadata => true)"
    )

    expected = [(2, 0), (3, 0), (4, 0), (5, 1)]
    assert spark(f"SELECT id, tick FROM {table} ORDER BY id") == expected
    assert scenarios.scan(behind, f"lake.{name}") == expected
    assert spark(f"SELECT count(*) FROM {table} VERSION AS OF 'first'") == [(6,)]
    assert spark(f"SELECT count(*) FROM {table}.branch_audit") == [(7,)]
    assert len(spark(f"SELECT * FROM {table}.snapshots")) == 3


def test_spark_creates_replaces_renames_and_drops(spark, behind):
    spark("CREATE NAMESPACE served.a")
    spark("CREATE NAMESPACE served.a.`b c`")
    assert spark("SHOW NAMESPACES IN served.a") == [("a.`b c`",)]
    table = "served.a.`b c`.t"
    spark(f"CREATE TABLE {table} USING iceberg PARTITIONED BY (id) AS SELECT id FROM range(2)")
    assert scenarios.ids(behind.catalog.load_table("a.b c.t")) == [0, 1]
    spark(f"REPLACE TABLE {table} USING iceberg AS SELECT 'x' AS id, 1 AS n")
    spark(f"ALTER TABLE {table} RENAME TO a.u")
    assert spark("SELECT * FROM served.a.u") == [("x", 1)]
    spark("DROP TABLE served.a.u PURGE")
    spark("DROP NAMESPACE served.a.`b c`")
    spark("DROP NAMESPACE served.a")
    assert behind.catalog.list_namespaces() == [("db",)]
