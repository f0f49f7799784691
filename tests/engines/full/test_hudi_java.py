"""Java Hudi 0.13.1 reads our version 6 tables, and we maintain those that its classes write.

It has no decoder for the delete blocks of version 6, so it meets our deletes once compacted.
"""

import json
import subprocess
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from hive_metastore.ttypes import Database, FieldSchema, SerDeInfo, StorageDescriptor, Table
from hudi_tables import COLUMNS, DROP_INDEXES, KINDS, Model, create, fill, rows, typed_rows
from pyiceberg.catalog import load_catalog

from harness.hudi import HudiClient, contents, data_files, rust
from harness.hudi.corpus import needs_corpus, samples
from harness.hudi.java import COMMIT_TIME, EVENT_TIME, JavaTable
from harness.jvm import metastore
from harness.peers import ordered, plain
from harness.servers import aws, download, keys, upload

STORAGE_LOCK = "--set=hudi.lock=storage"


def taking_turns(folder, catalog):
    """Java has always just written, and is not writing now."""
    client = HudiClient(folder, catalog)
    client.command.append("--writers-stopped")
    return client


@pytest.fixture
def client(tmp_path):
    return taking_turns(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})


@pytest.fixture
def table(tmp_path):
    return tmp_path / "t"


@pytest.fixture
def java(hudi_peer, table):
    return JavaTable(hudi_peer, table)


def they_fill(java, **options):
    model = Model()
    java.create(rows([]), "id", "part", "ts", **options)
    for ids in (range(20), range(10, 30), range(5, 25)):
        java.write("upsert", model.upsert(ids))
    return model


def last(java, action, state="completed"):
    """The newest instant with this action, as Java parses its file."""
    return [one for one in java("timeline") if (one["action"], one["state"]) == (action, state)][-1]


def assert_reads(java, expected):
    assert java.rows() == expected
    as_text = [[None if value is None else str(value) for value in row] for row in expected]
    assert ordered(java("read-as-hive")) == ordered(as_text)


def assert_footers_hold_the_keys(java):
    files = java("keys")
    assert files and all(file["stated"] == file["range"] for file in files), files
    assert not any(file["missed"] or file["strangers"] for file in files), files


def assert_metadata_table_lists_storage(java):
    listed = java("listing", indexed=True)
    assert listed == java("listing", indexed=False) and set(listed) == data_files(java.folder)


def stats_of(commit, table):
    """A commit's write statistics, which must name its files and their sizes."""
    stats = [stat for some in commit["content"]["partitionToWriteStats"].values() for stat in some]
    sizes = [(table / stat["path"]).stat().st_size for stat in stats]
    assert stats and sizes == [stat["fileSizeInBytes"] for stat in stats]
    assert [
        one["name"] for one in json.loads(commit["content"]["extraMetadata"]["schema"])["fields"]
    ] == COLUMNS
    return stats


@pytest.mark.parametrize("partition", [[], ["--partition-by=part"]], ids=["flat", "partitioned"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_reads_what_we_write_and_maintain(client, table, java, kind, partition):
    create(client, table, 6, kind, *partition)
    model = fill(client, table)
    assert_reads(java, model.rows())
    assert java.rows(optimized=True) == client.rows(table, "--view=read-optimized")
    stats = stats_of(last(java, "commit" if kind == "cow" else "deltacommit"), table)
    assert [sum(stat[name] for stat in stats) for name in ("numInserts", "numUpdateWrites")] == [
        10,
        10,
    ]
    assert_footers_hold_the_keys(java)

    earlier, then = model.rows(), client.latest(table)
    client.write(table, model.delete([0, 35]), "--delete")
    client.commits("optimize", table, "--full", "--verify")
    assert_reads(java, model.rows())
    assert java.rows(optimized=True) == model.rows()
    assert kind == "mor" or java.rows(instant=then) == earlier
    assert_footers_hold_the_keys(java)

    client.clean_up(table)
    assert_reads(java, model.rows())
    assert {str(Path(one["partition"], one["base"])) for one in java("slices")} == data_files(table)


def test_it_parses_our_compaction(client, table, java):
    create(client, table, 6, "mor", "--partition-by=part")
    model = fill(client, table)
    before, logged = java.rows(meta=True), [one for one in java("slices") if one["logs"]]
    client.amoro("optimize", table, "--minor", "--set=hudi.optimize.step=schedule")
    plan = last(java, "compaction", "requested")
    operations = plan["content"]["operations"]
    assert sorted(
        (one["partitionPath"], one["fileId"], one["dataFilePath"], one["deltaFilePaths"])
        for one in operations
    ) == sorted((one["partition"], one["group"], one["base"], one["logs"]) for one in logged)
    for one in operations:
        logs = [table / one["partitionPath"] / name for name in one["deltaFilePaths"]]
        assert one["metrics"]["TOTAL_LOG_FILES_SIZE"] == sum(log.stat().st_size for log in logs)
    assert_reads(java, model.rows())

    client.commits("optimize", table, "--minor", "--set=hudi.optimize.step=execute")
    commit = last(java, "commit")
    assert commit["time"] == plan["time"]
    assert commit["content"]["compacted"] and commit["content"]["operationType"] == "COMPACT"
    assert sorted((one["fileId"], one["prevCommit"]) for one in stats_of(commit, table)) == sorted(
        (one["fileId"], one["baseInstantTime"]) for one in operations
    )
    # Rows keep their commit time, sequence number, key and partition, and name their new file.
    after = java.rows(meta=True)
    assert [row[:4] for row in after] == [row[:4] for row in before]
    assert {row[4] for row in after} == {one["base"] for one in java("slices")}


def test_it_parses_our_clustering_and_cleaning(client, table, java):
    create(client, table, 6, "cow", "--partition-by=part")
    fill(client, table)
    old, stored = java("slices"), data_files(table)
    client.commits("optimize", table, "--sort=ts,id")
    plan, commit = last(java, "replacecommit", "requested"), last(java, "replacecommit")
    assert plan["content"]["operationType"] == commit["content"]["operationType"] == "CLUSTER"
    planned = [one for group in plan["clustering"]["inputGroups"] for one in group["slices"]]
    assert {one["dataFilePath"].removeprefix("file:").removeprefix("//") for one in planned} == {
        str(table / one["partition"] / one["base"]) for one in old
    }
    replaced = commit["content"]["partitionToReplaceFileIds"]
    assert {(partition, id) for partition, ids in replaced.items() for id in ids} == {
        (one["partition"], one["group"]) for one in old
    }
    assert {one["fileId"] for one in stats_of(commit, table)} == {
        one["group"] for one in java("slices")
    }

    client.clean_up(table)
    for state in ("requested", "inflight"):
        doomed = last(java, "clean", state)["content"]["filePathsToBeDeletedPerPartition"]
        paths = {file["filePath"] for files in doomed.values() for file in files}
        assert {path.partition(f"{table}/")[2] for path in paths} == stored
    cleaned = last(java, "clean")["content"]
    assert cleaned["totalFilesDeleted"] == len(stored)
    assert stored == {
        f"{partition}/{name}"
        for partition, one in cleaned["partitionMetadata"].items()
        for name in one["successDeleteFiles"]
    }


def test_its_bloom_index_finds_every_key_in_our_files(client, table, java):
    """The keys overflow one filter, and end in bytes that its hash takes as negative."""
    ids = [f"{id}{'é€😀～x'[id % 5]}" for id in range(70_000)] + ["😀", "～"]

    def keyed(ids, ts):
        return pa.table({"id": ids, "ts": [ts] * len(ids)})

    create(client, table, 6, like=keyed(ids, 0))
    client.write(table, keyed(ids, 0))
    for ts in (1, 2):
        assert_footers_hold_the_keys(java)
        java.write("upsert", keyed(ids[-1000:], ts))
        client.commits("optimize", table, "--minor")
    assert java.rows() == ordered(plain(keyed(ids[:-1000], 0)) + plain(keyed(ids[-1000:], 2)))


@pytest.mark.parametrize("creator", ["amoro", "java"])
def test_every_type_passes_between_us(client, table, java, creator):
    if creator == "amoro":
        create(client, table, 6, like=typed_rows(1))
        client.write(table, typed_rows(1))
    else:
        java.create(typed_rows(1), "id", ordering="ts")
        java.write("insert", typed_rows(1))
        java.write("upsert", typed_rows(2))
        assert client.rows(table) == plain(typed_rows(2))
    client.write(table, typed_rows(3), "--upsert")
    assert java.rows() == plain(typed_rows(3))
    client.commits("optimize", table, "--full", "--verify")
    assert java.rows(optimized=True) == client.rows(table) == plain(typed_rows(3))


@pytest.mark.parametrize("block", ["avro", "parquet"])
@pytest.mark.parametrize("payload", [EVENT_TIME, COMMIT_TIME], ids=["event-time", "commit-time"])
def test_we_merge_as_its_payloads_do(client, table, java, payload, block):
    def marked(ids, ts, deleted=False):
        return rows(ids, ts).append_column("_hoodie_is_deleted", pa.array([deleted] * len(ids)))

    java.create(marked([0], 0), "id", "part", "ts", payload)
    java.write("insert", marked(range(6), 5))
    java.write("upsert", marked([1], 4), block=block)
    java.write("upsert", marked([2, 3], 6), block=block)
    java.write("upsert", marked([3], 7, deleted=True), block=block)
    theirs = java.rows()
    late = 5 if payload == EVENT_TIME else 4
    assert {row[0]: row[2] for row in theirs} == {0: 5, 1: late, 2: 6, 4: 5, 5: 5}
    assert client.rows(table) == theirs
    client.commits("optimize", table, "--minor", "--verify")
    assert java.rows(optimized=True) == theirs


def test_we_run_its_plan_and_heed_its_rollback(client, table, java):
    model = they_fill(java)
    java("rollback", instant=java.write("upsert", rows([1, 2, 99], 50), unfinished=True))
    planned, instant = model.rows(), java("schedule")
    java.write("upsert", model.upsert([2, 3]))
    assert client.rows(table) == model.rows()

    client.commits("optimize", table, "--minor", "--set=hudi.optimize.step=execute")
    assert last(java, "commit")["time"] == instant
    assert java.rows(optimized=True) == planned
    client.clean_up(table)
    assert_reads(java, model.rows())


@pytest.mark.parametrize("metadata_table", [False, True], ids=["plain", "metadata-table"])
def test_it_heeds_our_rollback_of_its_dead_write(client, table, java, metadata_table):
    model = they_fill(java, metadata_table=metadata_table)
    dead = java.write("upsert", rows([1, 2, 99], 50), unfinished=True)
    [base] = table.rglob(f"*_{dead}.parquet")
    assert client.rows(table) == model.rows()

    client.commits("remove-orphans", table, "--older-than=0s", "--force")
    assert dead not in {one["time"] for one in java("timeline")} and not base.exists()
    assert last(java, "rollback", "requested")["content"]["instantToRollback"]["commitTime"] == dead
    assert last(java, "rollback")["content"]["commitsRollback"] == [dead]
    if metadata_table:
        assert_metadata_table_lists_storage(java)
    # Blocks older than the timeline count as committed, unless a command block voids them.
    java("archive", instant=java.write("upsert", model.upsert([3])))
    assert_reads(java, model.rows())
    assert client.rows(table) == model.rows()


def test_cleaning_keeps_its_savepoint(client, table, java):
    model = they_fill(java)
    saved, instant = model.rows(), java("savepoint", instant=client.latest(table))
    assert [ref["snapshot"] for ref in client.amoro("refs", table) if ref["kind"] != "branch"] == [
        instant
    ]
    for _ in range(2):
        java.write("upsert", model.upsert(range(30)))
        client.commits("optimize", table, "--minor")
    before = data_files(table)
    client.clean_up(table)
    assert data_files(table) < before
    assert java.rows(instant=instant) == client.rows(table, f"--snapshot={instant}") == saved
    assert_reads(java, model.rows())


def test_our_instants_can_be_archived_and_archived_changes_are_compacted(client, table, java):
    model = they_fill(java)
    client.commits("optimize", table, "--full")
    client.clean_up(table)
    client.write(table, model.upsert(range(10)), "--upsert")
    java("archive", instant=java.write("upsert", model.upsert([0, 40])))
    archived = {one["action"] for one in java("archived")}
    assert archived == {"deltacommit", "compaction", "commit", "replacecommit", "clean"}

    assert client.rows(table) == model.rows()
    client.commits("optimize", table, "--minor", "--verify")
    client.clean_up(table)
    assert java.rows(optimized=True) == model.rows()


def test_its_kryo_deletes_are_refused_by_name(client, table, java):
    java.write("delete", they_fill(java).delete([1]))
    before = contents(table)
    for command, flag in [
        ("scan", f"--output={client.folder}/out.parquet"),
        ("optimize", "--full"),
    ]:
        client.amoro(command, table, flag, succeeds=False)
        assert "Kryo" in client.printed
    assert contents(table) == before


def test_we_take_turns_on_a_metadata_table_that_has_only_files(client, table, java):
    model = they_fill(java, metadata_table=True)
    steps = [
        lambda: client.write(table, model.upsert([1, 50]), "--upsert"),
        lambda: client.commits("optimize", table, "--minor"),
        lambda: java.write("upsert", model.upsert([2, 51])),
        lambda: client.commits("optimize", table, "--full"),
        lambda: client.clean_up(table),
        lambda: java.write("upsert", model.upsert([3])),
    ]
    for step in steps:
        step()
        assert_metadata_table_lists_storage(java)
        assert java.rows() == model.rows()


def test_hbase_reads_a_metadata_block_of_many_partitions(client, table, java):
    java.create(rows([]), "id", "id", "ts", metadata_table=True)
    java.write("insert", rows([0]))
    client.write(table, rows(range(1, 300)))
    assert_metadata_table_lists_storage(java)
    assert len(data_files(table)) == 300


@needs_corpus
@pytest.mark.parametrize("sample", samples("table-version-6"), ids=lambda sample: sample.name)
def test_it_reads_sparks_tables_after_we_maintain_them(client, hudi_peer, sample):
    table, expected = sample.unpack(client.folder), sample.expected()
    java, is_indexed = JavaTable(hudi_peer, table), "metadata-table" in sample.features
    sort = f"--sort={expected.column_names[0]}"
    if "no-meta-fields" not in sample.features:
        client.commits("optimize", table, sort, *DROP_INDEXES[:1] * is_indexed)
        assert last(java, "replacecommit")["content"]["operationType"] == "CLUSTER"
        assert_footers_hold_the_keys(java)
    client.clean_up(table)
    assert java.rows() == java.rows(optimized=True) == ordered(plain(expected))
    if is_indexed:
        assert_metadata_table_lists_storage(java)


def on_minio(folder, s3):
    return HudiClient(
        folder, {"type": "filesystem", "warehouse": "s3://lake/hudi", "s3.endpoint": s3}
    )


def test_an_object_store_needs_the_storage_lock_or_stopped_writers(tmp_path, table, java, s3):
    client, model, url = on_minio(tmp_path, s3), they_fill(java), "s3://lake/hudi/db.db/held"
    upload(s3, table, url)
    before = keys(s3, url)
    client.amoro("optimize", "lake.db.held", "--full", succeeds=False)
    assert "--writers-stopped" in client.printed and keys(s3, url) == before

    lock = {"Bucket": "lake", "Key": "hudi/db.db/held/.hoodie/.locks/table_lock.json"}
    held = {"expired": False, "validUntil": int(time.time() + 300) * 1000, "owner": "other"}
    aws("s3", s3).put_object(**lock, Body=json.dumps(held))
    before = keys(s3, url)
    command = [*client.command, "optimize", "lake.db.held", "--minor", STORAGE_LOCK]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as waiting:
        time.sleep(3)
        has_waited = waiting.poll() is None and keys(s3, url) == before
        aws("s3", s3).put_object(**lock, Body=json.dumps(held | {"expired": True}))
    assert has_waited and waiting.returncode == 0
    released = json.load(aws("s3", s3).get_object(**lock)["Body"])
    assert released.keys() == held.keys() and released["expired"] and released["owner"] != "other"

    client.commits("optimize", "lake.db.held", "--full", "--writers-stopped")
    client.clean_up("lake.db.held", STORAGE_LOCK)
    download(s3, url, table)
    assert_reads(java, model.rows())
    assert len(data_files(table)) == 2


@pytest.mark.parametrize("version", [6, 9])
def test_writers_that_race_under_the_storage_lock_lose_nothing(tmp_path, table, s3, version):
    name = f"lake.db.raced{version}"
    create(on_minio(tmp_path, s3), name, version, "mor", "--property=hudi.lock=storage")

    def write(writer):
        (tmp_path / str(writer)).mkdir()
        client = on_minio(tmp_path / str(writer), s3)
        for id in range(writer, 9, 3):
            client.write(name, rows([id]))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    download(s3, f"s3://lake/hudi/db.db/raced{version}", table)
    assert rust.read(table, COLUMNS) == plain(rows(range(9)))


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    """The command with the metastore as its catalog, and a Thrift connection to it."""
    folder = tmp_path_factory.mktemp("hive")
    with metastore(folder) as uri:
        options = {"type": "hive", "uri": uri, "warehouse": f"file://{folder}/warehouse"}
        with load_catalog("lake", type="hive", uri=uri)._client as thrift:
            yield taking_turns(folder, options), thrift


def test_a_table_that_we_make_in_a_metastore_names_hudis_reader(hudi_peer, hive):
    client, thrift = hive
    create(client, "lake.ours.t", 6)
    model = fill(client, "lake.ours.t")
    client.commits("optimize", "lake.ours.t", "--full")
    stored = thrift.get_table("ours", "t").sd
    assert stored.inputFormat.startswith("org.apache.hudi.hadoop.")
    assert [column.name for column in stored.cols][-4:] == COLUMNS
    assert_reads(JavaTable(hudi_peer, Path(stored.location.removeprefix("file:"))), model.rows())


def test_we_maintain_a_table_that_hive_sync_registered(hive, table, java):
    """Hudi's Hive sync gives a merge-on-read table a name for each view."""
    client, thrift = hive
    model = they_fill(java)
    thrift.create_database(Database("synced", parameters={}))
    readers = {
        "t_ro": "HoodieParquetInputFormat",
        "t_rt": "realtime.HoodieParquetRealtimeInputFormat",
    }
    parquet = "org.apache.hadoop.hive.ql.io.parquet"
    for name, reader in readers.items():
        stored = StorageDescriptor(
            cols=[
                FieldSchema("id", "bigint"),
                FieldSchema("ts", "bigint"),
                FieldSchema("note", "string"),
            ],
            location=f"file:{table}",
            inputFormat=f"org.apache.hudi.hadoop.{reader}",
            outputFormat=f"{parquet}.MapredParquetOutputFormat",
            serdeInfo=SerDeInfo(serializationLib=f"{parquet}.serde.ParquetHiveSerDe"),
        )
        external = {"tableType": "EXTERNAL_TABLE", "parameters": {"EXTERNAL": "TRUE"}}
        partition = [FieldSchema("part", "string")]
        thrift.create_table(Table(name, "synced", sd=stored, partitionKeys=partition, **external))

    assert any(name.endswith("synced.t_rt") for name in client.amoro("tables", "lake"))
    assert client.rows("lake.synced.t_rt") == model.rows()
    client.commits("optimize", "lake.synced.t_rt", "--full")
    client.clean_up("lake.synced.t_rt")
    assert java.rows(optimized=True) == model.rows()

    client.amoro("drop", "lake.synced.t_rt")
    assert thrift.get_all_tables("synced") == [] and java.rows(optimized=True) == model.rows()


@pytest.mark.parametrize("format", ["hudi", "paimon"])
def test_a_purge_in_a_metastore_takes_the_entry_and_no_neighbour(hive, format):
    (hudi, thrift), rows = hive, pa.table({"id": [1]})
    config = tomllib.loads(hudi.config.read_text())
    client = HudiClient(hudi.folder, {**config["catalogs"]["lake"], "format": format})
    client.format = format
    for name in ("gone", "stays"):
        client.create(f"lake.{format}.{name}", rows)
        client.write(f"lake.{format}.{name}", rows, "--writers-stopped")
    folder = Path(client.amoro("inspect", f"lake.{format}.gone")["location"].removeprefix("file:"))
    client.amoro("drop", f"lake.{format}.gone", "--purge")
    assert thrift.get_all_tables(format) == ["stays"]
    assert not any(path.is_file() for path in folder.rglob("*"))
    assert client.rows(f"lake.{format}.stays") == [[1]]
