"""PyIceberg reads the stores of our Mixed tables, and writes stores as Amoro lays them out."""

import datetime as dt
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from harness.lake import duck
from harness.mixed import MixedClient, in_order, merged_rows, node_of, store

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "region": pa.string(),
        "price": pa.decimal128(9, 2),
        "at": pa.timestamp("us"),
        "tags": pa.list_(pa.string()),
    }
)


def rows(ids, seed):
    dice = random.Random(seed)
    values = [
        {
            "id": id * 7_000_000_011,
            "region": dice.choice(["eu west", "a/b", "é"]),
            "price": Decimal(dice.randrange(-(10**6), 10**6)) / 100,
            "at": dt.datetime(2024, 1, 1) + dt.timedelta(microseconds=dice.randrange(10**11)),
            "tags": dice.choice([None, [], ["x", None]]),
        }
        for id in ids
    ]
    return pa.Table.from_pylist(values, SCHEMA)


@pytest.fixture
def client(lake):
    options = {"type": "sql", "uri": lake.uri, "warehouse": lake.warehouse}
    return MixedClient(lake.folder, {"format": "mixed-iceberg", **options})


def create(client, table, *options, format="mixed-iceberg"):
    client.amoro("create", table, "--format", format, "--like", client.put(rows([], 0)), *options)


@pytest.mark.parametrize("partitioning", [None, "region", "day(at)"])
def test_another_reader_merges_the_stores_to_our_rows(lake, client, partitioning):
    options = ["--partition-by", partitioning] if partitioning else []
    create(client, "lake.db.t", "--key=id", "--property=change.file-index.hash-bucket=8", *options)
    model = {}

    def check():
        stores = [lake.catalog.load_table(name) for name in ("db.t", "db.t_change_")]
        assert client.rows("lake.db.t") == merged_rows(*stores) == in_order([*model.values()])
        return stores[0]

    # With no file small enough to be a fragment, a minor optimize writes position deletes.
    folds = ["--minor", "--set=self-optimizing.fragment-ratio=10000000"]
    for step, how in enumerate([["--major"], folds, folds, ["--full"]]):
        changed, gone = rows(range(step * 40 - 100, step * 40), step), rows([step, -step - 9], 0)
        client.write("lake.db.t", changed, "--upsert")
        client.write("lake.db.t", gone.select(["id"]), "--delete")
        model |= {row["id"]: row for row in changed.to_pylist()}
        for id in gone["id"].to_pylist():
            model.pop(id, None)
        check()
        client.amoro("optimize", "lake.db.t", "--verify", *how)
        base = check()
        assert in_order(base.scan().to_arrow().to_pylist()) == client.rows("lake.db.t")
        assert (len(base.inspect.delete_files()) > 0) == (how is folds)
    for action in (["expire-snapshots", "--retain-last=1"], ["rewrite-manifests"]):
        client.amoro(action[0], "lake.db.t", *action[1:])
        base = check()
    counted = duck().execute("SELECT count(*) FROM iceberg_scan(?)", [base.metadata_location])
    assert counted.fetchone() == (len(model),)
    assert "db.t_change_" not in str(client.amoro("tables", "lake"))
    assert "mixed-iceberg" in lake.amoro("optimize", "lake.db.t", succeeds=False)["error"]


def test_pyiceberg_reads_what_is_published_for_hive(client, tmp_path):
    table = tmp_path / "t"
    create(client, table, "--key=id", "--partition-by=region", format="mixed-hive")
    client.write(table, rows(range(50), 1), "--upsert")
    client.amoro("optimize", table, "--full", "--verify")
    expected = rows(range(50), 1).to_pylist()
    assert in_order(store(table / "base").scan().to_arrow().to_pylist()) == expected
    columns = pq.ParquetFile(next((table / "hive").rglob("*.parquet"))).schema
    assert [columns[at].physical_type for at in (2, 3)] == ["FIXED_LEN_BYTE_ARRAY", "INT96"]


def test_stores_that_pyiceberg_wrote_in_amoros_layout(lake, client):
    schema = pa.schema([pa.field("id", pa.int64(), False), ("value", pa.string())])
    shared = {"table-format": "MIXED_ICEBERG", "mixed-format.primary-key-fields": "id"}
    base, change = [
        lake.catalog.create_table(
            name,
            schema,
            properties=shared
            | {"mixed-format.table-store": kind, "mixed-format.change.identifier": "db.other"},
        )
        for name, kind in [("db.t", "base"), ("db.other", "change")]
    ]
    offset = pa.field("_file_offset", pa.int64(), metadata={"PARQUET:field_id": "2147482645"})

    def commit(table, transaction, files):
        with table.transaction() as change, change.update_snapshot().fast_append() as append:
            for number, (kind, buckets, records) in enumerate(files):
                fields = [*schema_to_pyarrow(table.schema()), offset][: len(records[0])]
                name = f"{node_of(records[0][0], buckets)}-{kind}-{transaction}-00000-0-1"
                path = f"{table.location()}/{name}{len(table.snapshots())}-{number:05}.parquet"
                columns = list(zip(*records, strict=True))
                pq.write_table(pa.table(columns, pa.schema(fields)), path)
                append.append_data_file(data_file(table, path, len(records)))

    commit(base, 0, [("B", 1, [(1, "base"), (2, "base"), (3, "base")])])
    # Flink: an update's images share an offset, and a row is deleted after its insert.
    flink = [
        ("ED", 4, [(1, "base", 1), (5, "brief", 3)]),
        ("I", 4, [(1, "new", 1), (5, "brief", 2)]),
    ]
    commit(change, 0, flink)
    # Spark: it reserves an id with an empty commit, and has another number of buckets.
    with change.transaction() as reserving:
        reserving.update_snapshot({"tx.begin.signature": "job"}).fast_append().commit()
    commit(change, 2, [("ED", 8, [(2, None, 1)]), ("I", 8, [(2, "spark", 2)])])

    expected = [{"id": 1, "value": "new"}, {"id": 2, "value": "spark"}, {"id": 3, "value": "base"}]
    assert client.rows("lake.db.t") == expected
    read = client.amoro("changes", "lake.db.t", "--from=0-1")["changes"]
    assert [(row["id"], row["_change"]) for row in read] == [
        *[(1, "update-before"), (1, "update-after"), (5, "insert"), (5, "delete")],
        *[(2, "delete"), (2, "insert")],
    ]
    client.amoro("optimize", "lake.db.t", "--full", "--verify")
    assert merged_rows(base.refresh(), change.refresh()) == client.rows("lake.db.t") == expected


def data_file(table, path, records):
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=records,
        file_size_in_bytes=len(table.io.new_input(path)),
        spec_id=0,
    )
