"""A table's life in SQL, after each step of which PyIceberg reads the same rows."""

from datetime import datetime

from pyiceberg.table import StaticTable

from harness.lake import Client
from harness.servers import aws, moto

COLUMNS = "id, ts, region, CAST(amount AS VARCHAR) AS amount"


def lives_in_sql(client, load):
    def sql(statement):
        return client.amoro("sql", statement)

    def agreed(version="", snapshot=None):
        """The ids that both read."""
        ours = sql(f"SELECT {COLUMNS} FROM shop.orders {version} ORDER BY id")
        theirs = load().scan(snapshot_id=snapshot).to_arrow().sort_by("id").to_pylist()
        assert [{**row, "ts": datetime.fromisoformat(row["ts"])} for row in ours] == [
            {**row, "amount": str(row["amount"])} for row in theirs
        ]
        return [row["id"] for row in ours]

    sql("""
        CREATE DATABASE shop;
        CREATE TABLE shop.orders (id BIGINT, ts TIMESTAMPTZ, region STRING, amount DECIMAL(9, 2))
        PARTITIONED BY (day(ts), region);
        INSERT INTO shop.orders VALUES
            (1, '2024-05-01 10:00:00', 'eu', 1.10), (2, '2024-05-02 00:30:00+02:00', 'us', 2);
        INSERT INTO shop.orders SELECT id + 2, ts, region, amount * 3 FROM shop.orders
    """)
    assert [str(field.transform) for field in load().spec().fields] == ["day", "identity"]
    assert agreed() == [1, 2, 3, 4]

    first, second = sql('SELECT id, committed_at FROM shop."orders$snapshots"')
    assert [int(first["id"]), int(second["id"])] == [one.snapshot_id for one in load().snapshots()]
    assert agreed(f"FOR VERSION AS OF {first['id']}", int(first["id"])) == [1, 2]
    assert agreed(f"FOR TIMESTAMP AS OF '{first['committed_at']}'", int(first["id"])) == [1, 2]

    sql(f"""
        ALTER TABLE shop.orders CREATE TAG v1 AS OF VERSION {first["id"]};
        ALTER TABLE shop.orders CREATE BRANCH audit;
        INSERT INTO shop."orders$branch_audit" VALUES (5, '2024-05-03', 'eu', 0.05)
    """)
    [done] = sql("CALL optimize('shop.orders', verify => true)")
    assert (done["outcome"], done["files_removed"], done["files_added"]) == ("committed", 4, 2)
    assert sorted(row["path"] for row in sql('FROM shop."orders$files"')) == sorted(
        task.file.file_path.removeprefix("file://") for task in load().scan().plan_files()
    )
    refs = load().refs()
    assert agreed() == [1, 2, 3, 4]
    assert agreed("FOR VERSION AS OF 'v1'", refs["v1"].snapshot_id) == [1, 2]
    assert agreed("FOR VERSION AS OF 'audit'", refs["audit"].snapshot_id) == [1, 2, 3, 4, 5]


def test_sql_catalog(lake):
    lives_in_sql(lake, lambda: lake.catalog.load_table("shop.orders"))


def test_s3_tables(tmp_path):
    with moto(tmp_path) as cloud:
        service = aws("s3tables", cloud)
        arn = service.create_table_bucket(name="tables")["arn"]
        endpoints = {"s3tables.endpoint": cloud, "s3.endpoint": cloud}

        def load():
            found = service.get_table_metadata_location(
                tableBucketARN=arn, namespace="shop", name="orders"
            )
            return StaticTable.from_metadata(
                found["metadataLocation"], {"s3.endpoint": cloud, "s3.region": "us-east-1"}
            )

        lives_in_sql(Client(tmp_path, {"type": "s3tables", "warehouse": arn, **endpoints}), load)
