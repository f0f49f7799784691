"""The tables and files that the manual's examples name."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq

# Enough small files for `inspect` to advise a compaction, and for `maintain` to make one.
FRAGMENTS = 12
ROWS = 2 * FRAGMENTS


def orders(ids, total=1.0):
    start = dt.datetime(2024, 5, 1, tzinfo=dt.UTC)
    return pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "ts": [start + dt.timedelta(hours=id) for id in ids],
            "total": [total] * len(ids),
            "address": [{"country": "de" if id % 2 else "us"} for id in ids],
        }
    )


def fill(reader):
    lake, work = reader.lake, reader.work
    for folder in ("orders", "updates"):
        (lake / "landing" / folder).mkdir(parents=True)
    (lake / "landing/orders/1.csv").write_text("id,ts,total\n100,2024-06-01T00:00:00Z,5.5\n")
    # One known key and one new one.
    for file in (work / "new.parquet", lake / "landing/updates/1.parquet"):
        pq.write_table(orders([0, 100], total=2.0), file)
    pq.write_table(orders([0, 1]), work / "orders.parquet")

    def table(name, format, writes, *flags):
        reader.amoro("create", name, "--format", format, "--like=orders.parquet", "--key=id")
        for write in range(writes):
            pq.write_table(orders([2 * write, 2 * write + 1]), work / "part.parquet")
            reader.amoro("write", name, "part.parquet", *flags)

    table("prod.db.orders", "iceberg", FRAGMENTS)
    reader.amoro("tag", "create", "prod.db.orders", "v1")
    table("prod.sales.orders", "iceberg", 1)
    table("prod.sales.orders_tmp", "iceberg", 1)
    table(lake / "db/orders", "iceberg", 2)
    table(lake / "db.db/orders", "paimon", 2, "--upsert")
    table(lake / "trips", "hudi", 2, "--upsert")
