"""The service loads from Kafka, Pulsar and Hive, and keeps a metastore in step."""

import datetime as dt
import json
import random
import threading
import time
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.transforms import DayTransform
from pyiceberg.types import StringType

from harness import brokers, jvm
from harness.service import eventually, serve


@pytest.fixture(scope="module", params=["kafka", "pulsar"])
def broker(request, tmp_path_factory):
    start = {"kafka": brokers.kafka, "pulsar": brokers.pulsar_lite}[request.param]
    with start(tmp_path_factory.mktemp(request.param)) as running:
        yield running


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hive")
    with jvm.metastore(folder) as uri:
        yield uri, folder


def source(broker):
    return f'[service.sources.bus]\ntype = "{broker.kind}"\naddress = "{broker.address}"'


def rows(lake, name):
    return lake.catalog.load_table(f"db.{name}").scan().to_arrow().sort_by("id").to_pylist()


def test_a_topic_resumes_exactly_where_it_committed(lake, broker):
    messages, dice = [{"id": id, "tags": ["a"]} for id in range(60)], random.Random(4)

    def produce():
        for message in messages[1:]:
            broker.send("orders", json.dumps(message).encode())
            time.sleep(0.1)

    broker.send("orders", json.dumps(messages[0]).encode())
    spec = {"kind": "ingestion", "table": "lake.db.t", "source": "bus", "from": "orders"}
    with serve(lake, more=source(broker)) as service:
        service.post("/jobs", spec | {"continuous": True, "interval": "100ms"})
        producer = threading.Thread(target=produce)
        producer.start()
        while producer.is_alive():
            time.sleep(dice.uniform(0.5, 1.5))
            service.kill()
            service.start()
        eventually(lambda: service.get("/jobs/1")["metrics"]["records_inserted"] >= 60)
    assert rows(lake, "t") == messages


def test_a_bad_message_stops_the_job_until_it_may_be_skipped(lake, broker):
    for message in [b'{"id": 1}', b"not json", b'{"id": "x"}', b'{"id": 2}{"id": 9}', b'{"id": 3}']:
        broker.send("littered", message)
    lake.catalog.create_table("db.t", pa.schema({"id": pa.int64()}))
    with serve(lake, more=source(broker)) as service:
        job = service.ingest("failed", table="lake.db.t", source="bus", **{"from": "littered"})
        assert "partition 0" in job["error"] and rows(lake, "t") == []
        service.post("/jobs/1/restart", {"skip_bad_messages": True})
        assert service.ended(1)["metrics"]["records_skipped"] == 3
    assert rows(lake, "t") == [{"id": 1}, {"id": 3}]


def test_a_hive_table_loads_with_its_partitions(lake, hive):
    uri, folder = hive
    more = f'[service.sources.dw]\ntype = "hive"\nuri = "{uri}"'
    with jvm.spark_on_hive(uri, folder) as sql, serve(lake, more=more) as service:
        sql("CREATE DATABASE dw")
        columns = "id bigint, Price decimal(9,2), at timestamp, tags array<string>"
        sql(f"CREATE TABLE dw.t ({columns}) PARTITIONED BY (day date) STORED AS PARQUET")
        sql("CREATE TABLE dw.text (id bigint) STORED AS TEXTFILE")
        values = "-1.5, TIMESTAMP '2024-05-01 12:00:00.25', array('a')"
        sql(f"INSERT INTO dw.t VALUES (1, {values}, DATE '2024-05-01')")
        job = service.ingest(table="lake.db.t", source="dw", **{"from": "dw.t"})
        sql(f"INSERT INTO dw.t VALUES (2, {values}, NULL)")
        service.ended(service.post(f"/jobs/{job['id']}/restart")["id"])
        refused = service.ingest("failed", table="lake.db.u", source="dw", **{"from": "dw.text"})
        assert "Parquet" in refused["error"]
    same = [Decimal("-1.50"), dt.datetime(2024, 5, 1, 12, 0, 0, 250_000), ["a"]]
    found = [
        [value.replace(tzinfo=None) if key == "at" else value for key, value in row.items()]
        for row in rows(lake, "t")
    ]
    assert found == [[1, *same, dt.date(2024, 5, 1)], [2, *same, None]]


def test_a_metastore_follows_schemas_and_partitions_and_keeps_its_own_tables(lake, hive):
    uri, _ = hive
    metastore = HiveCatalog("hive", uri=uri, **{"hive.hive2-compatible": "true"})
    schema = pa.schema({"id": pa.int64(), "at": pa.timestamp("us"), "region": pa.string()})
    metastore.create_namespace("m_db")
    theirs = metastore.create_table("m_db.taken", schema).metadata_location
    lake.catalog.create_table("db.taken", schema)
    table = lake.catalog.create_table("db.t", schema)
    table.update_spec().add_identity("region").add_field("at", DayTransform()).commit()

    def mirror():
        with metastore._client as client:
            if "t" not in client.get_all_tables("m_db"):
                return None
            entry = client.get_table("m_db", "t")
            columns = [
                [f"{c.name} {c.type}" for c in some]
                for some in (entry.sd.cols, entry.partitionKeys)
            ]
            return *columns, sorted(one.values for one in client.get_partitions("m_db", "t", -1))

    more = f'[service.listeners.hms]\ntype = "hive-sync"\nuri = "{uri}"\ndatabase-prefix = "m_"'
    columns, keys = ["id bigint", "at timestamp"], ["region string", "at_day string"]
    with serve(lake, more=more) as service:
        eventually(lambda: mirror() == (columns, keys, []))
        at = dt.datetime(2024, 5, 1)
        table.append(pa.table({"id": [1, 2], "at": [at, at], "region": ["a/b", "us"]}, schema))
        eventually(lambda: mirror()[2] == [["a/b", "2024-05-01"], ["us", "2024-05-01"]])
        table.update_schema().add_column("note", StringType()).commit()
        table.delete("region = 'us'")
        eventually(lambda: mirror() == ([*columns, "note string"], keys, [["a/b", "2024-05-01"]]))
        assert len(rows(lake, "t")) == 1
        lake.catalog.drop_table("db.t")
        eventually(lambda: mirror() is None)
        assert "no mirror of lake.db.taken" in str(service.get("/events"))
    assert metastore.load_table("m_db.taken").metadata_location == theirs
    assert len(table.scan().to_arrow()) == 1
