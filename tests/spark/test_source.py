"""Spark reads and writes through the data source."""

import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest

import amoro
from amoro.spark import register
from harness.mixed import merged_rows, store

SCHEMA = pa.schema({"id": pa.int64(), "v": pa.string()})


@pytest.fixture(scope="module")
def spark(cluster):
    with cluster.session() as session:
        register(session)
        yield session


def pairs(frame):
    return sorted((row.id, row.v) for row in frame.collect())


@pytest.mark.parametrize("format", ["iceberg", "paimon", "hudi", "mixed-iceberg"])
def test_upserts_land_in_one_commit_and_splits_read_each_row_once(spark, tmp_path, format):
    table, path = amoro.Amoro().create(tmp_path, SCHEMA, format=format, key="id"), str(tmp_path)
    table.write(pa.table({"id": range(30), "v": ["old"] * 30}, SCHEMA), "upsert")
    (first,) = table.snapshots()
    new = spark.range(20, 50, numPartitions=3).selectExpr("id", "'new' AS v")
    new.write.format("amoro").mode("append").option("mode", "upsert").save(path)
    assert len(table.snapshots()) == 2 and not list(tmp_path.rglob("*.amoro-staged"))
    frame = spark.read.format("amoro").option("splits", 3).load(path)
    assert pairs(frame) == [(id, "old" if id < 20 else "new") for id in range(50)]
    earlier = spark.read.format("amoro").option("snapshot", first.id).load(path)
    assert pairs(earlier.where("id >= 28")) == [(28, "old"), (29, "old")]
    assert earlier.count() == 30


def test_types_cross_and_filters_leave_files_unread(spark, tmp_path):
    at = dt.datetime(2024, 5, 1, 12, 0, 0, 5)
    values = {"at": at, "utc": at.replace(tzinfo=dt.UTC), "day": at.date(), "it's": "o'k"}
    values |= {"price": Decimal("1.50"), "tags": ["a", None], "point": {"x": 1.5}}
    wanted = pa.Table.from_pylist([{"id": 1, **values}])
    table = amoro.Amoro().create(tmp_path, wanted, format="iceberg")
    table.write(pa.table({"id": [2]}))
    (other,) = table.files()
    table.write(wanted)
    (tmp_path / "data" / other.path.rpartition("/")[2]).write_text("damaged")
    frame = spark.read.format("amoro").option("pushdown", True).load(str(tmp_path))
    for condition in [
        "id IN (0, 1) AND `it's` = \"o'k\"",
        "utc > '2024-05-01 12:00:00' AND price = 1.5",
    ]:
        assert frame.where(condition).toArrow().to_pylist() == wanted.to_pylist()
    assert spark.read.format("amoro").option("where", "id < 2").load(str(tmp_path)).count() == 1
    with pytest.raises(Exception, match=other.path.rpartition("/")[2]):
        spark.read.format("amoro").load(str(tmp_path)).collect()


def test_a_stream_of_upserts_is_restarted_from_its_checkpoint(spark, tmp_path):
    folder, inbox, checkpoint = (tmp_path / name for name in ("t", "inbox", "checkpoint"))
    table = amoro.Amoro().create(folder, SCHEMA, format="mixed-iceberg", key="id")
    dice, model = random.Random(3), {}
    inbox.mkdir()

    def arrive(number):
        batch = {id: f"v{number}" for id in dice.sample(range(40), 15)}
        model.update(batch)
        lines = (json.dumps({"id": id, "v": v}) for id, v in batch.items())
        (inbox / f"{number}.json").write_text("\n".join(lines))

    def drain():
        source = spark.readStream.schema("id long, v string").json(str(inbox))
        sink = source.writeStream.format("amoro").option("mode", "upsert")
        sink = sink.option("checkpointLocation", str(checkpoint)).trigger(availableNow=True)
        sink.start(str(folder)).awaitTermination()

    for number in range(2):
        arrive(number)
        drain()
    # As if the driver had died between our commit and its own. Were the batch to land again, it
    # would undo this write.
    for name in ("1", ".1.crc"):
        (checkpoint / "commits" / name).unlink(missing_ok=True)
    newer = next(id for id, v in model.items() if v == "v1")
    table.write(pa.table({"id": [newer], "v": ["newer"]}, SCHEMA), "upsert")
    model[newer] = "newer"
    drain()
    assert (checkpoint / "commits" / "1").exists() and len(table.snapshots()) == 3
    arrive(2)
    drain()
    assert pairs(spark.read.format("amoro").load(str(folder))) == sorted(model.items())
    stored = merged_rows(store(folder), store(folder / "change"))
    assert {row["id"]: row["v"] for row in stored} == model


def test_a_stream_follows_a_table_s_changes(spark, tmp_path):
    table = amoro.Amoro().create(tmp_path / "t", SCHEMA, format="mixed-iceberg", key="id")
    table.write(pa.table({"id": [1, 2], "v": ["a", "a"]}, SCHEMA), "upsert")
    source = spark.readStream.format("amoro").option("changes", True).load(str(tmp_path / "t"))
    query = source.writeStream.format("memory").queryName("seen").start()
    query.processAllAvailable()
    table.write(pa.table({"id": [1]}), "delete")
    table.optimize("full")
    query.processAllAvailable()
    query.stop()
    seen = [(row.id, row["_change"]) for row in spark.table("seen").collect()]
    assert (sorted(seen[:2]), seen[2:]) == ([(1, "insert"), (2, "insert")], [(1, "delete")])
