"""Java Paimon's streaming writer and catalogs, and tables on MinIO."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pyarrow as pa
import pytest
import scenarios

from harness.jvm import metastore
from harness.lake import postgres
from harness.paimon import PaimonClient, PeerTable
from harness.peers import ordered, plain
from harness.servers import download, keys, upload

SECONDS = 25
LOCKED = {"lock.enabled": "true"}


@pytest.fixture(scope="module")
def jdbc(tmp_path_factory):
    """Our options for the catalog, and Java's."""
    with postgres() as port:
        uri = f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=postgres"
        both = {"warehouse": str(tmp_path_factory.mktemp("jdbc")), "catalog-key": "shared"} | LOCKED
        # PaimonPeer.java says why Java is told of SQLite.
        yield (
            both | {"type": "jdbc", "uri": uri},
            both | {"metastore": "jdbc", "uri": f"jdbc:sqlite:{uri}"},
        )


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hive")
    with metastore(folder) as uri:
        both = {"uri": uri, "warehouse": f"file://{folder}/warehouse"} | LOCKED
        yield both | {"type": "hive"}, both | {"metastore": "hive"}


def create_counters(table, **options):
    """Its sums show every record that is lost or doubled."""
    sums = {"merge-engine": "aggregation", "fields.total.aggregate-function": "sum"}
    table(
        "create",
        columns={"id": "BIGINT", "total": "BIGINT"},
        key=["id"],
        options={"bucket": 2, "write-only": True} | sums | options,
    )


def sorted_runs(files):
    runs = {(file["group"], file["level"] or file["path"]) for file in files}
    return max(Counter(bucket for bucket, _ in runs).values(), default=0)


@pytest.mark.parametrize("command", ["maintain", "optimize"])
@pytest.mark.parametrize("catalog", ["jdbc", "hive"])
def test_compactions_land_beside_a_streaming_writer(
    request, paimon_peer, tmp_path, catalog, command
):
    ours, theirs = request.getfixturevalue(catalog)
    client, table = PaimonClient(tmp_path, ours), PeerTable(paimon_peer, theirs, command)
    name, totals, random = f"lake.db.{command}", Counter(), Random(5)
    options = {"snapshot.time-retained": "5 s", "snapshot.num-retained.min": 3}
    create_counters(
        table, **options, **({"changelog-producer": "lookup"} if command == "optimize" else {})
    )

    def stream():
        for checkpoint in range(SECONDS):
            due = time.monotonic() + 1
            rows = [[random.randrange(500), random.randrange(1, 1000)] for _ in range(100)]
            table("stream", rows=rows, checkpoint=checkpoint)
            for id, amount in rows:
                totals[id] += amount
            time.sleep(max(0, due - time.monotonic()))

    landed, most_runs = Counter(), 0
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(stream)
        while not writer.done():
            if command == "maintain":
                reports = client.amoro("maintain", "lake", "--include=db.maintain")
            else:
                reports = [client.amoro("optimize", name, "--minor") | {"action": "optimize"}]
            landed.update(
                report["action"] for report in reports if report["outcome"] == "committed"
            )
            most_runs = max(most_runs, sorted_runs(client.amoro("files", name)))
            time.sleep(0.1)
        writer.result()

    assert landed["optimize"] >= 3 and most_runs <= 8, (landed, most_runs)
    expected = ordered([list(pair) for pair in totals.items()])
    assert table.rows() == client.rows(name) == expected
    if command == "maintain":
        assert landed["expire-snapshots"]
    else:
        client.amoro("optimize", name, "--full")
        streamed = Counter()
        for (id, total), kind in table("changes", since=0):
            streamed[id] += total if kind.startswith("+") else -total
        assert streamed == totals


@pytest.mark.parametrize("catalog", ["jdbc", "hive"])
def test_racing_commits_lose_nothing(request, paimon_peer, tmp_path, catalog):
    """Java opens a table that we made, and both sides commit as fast as they can."""
    ours, theirs = request.getfixturevalue(catalog)
    client, table = PaimonClient(tmp_path, ours), PeerTable(paimon_peer, theirs, "raced")
    client.create("lake.db.raced", pa.table({"id": [0]}), "--property=write-only=true")
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(
            lambda: [table("stream", rows=[[id]], checkpoint=id) for id in range(40)]
        )
        for id in range(40, 55):
            client.write("lake.db.raced", pa.table({"id": [id]}))
        writer.result()
    assert sorted(table.rows()) == [[id] for id in range(55)]


def test_a_streaming_writer_without_a_lock_is_not_raced(paimon_peer, tmp_path):
    client = PaimonClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})
    table = PeerTable(paimon_peer, {"warehouse": str(tmp_path)}, "t")
    create_counters(table)
    for checkpoint in range(3):
        table("stream", rows=[[1, 1]], checkpoint=checkpoint)
    before = set(table.folder.rglob("*"))
    client.amoro("optimize", "lake.db.t", "--full", succeeds=False)
    assert "--writers-stopped" in client.printed and set(table.folder.rglob("*")) == before
    client.commits("optimize", "lake.db.t", "--full", "--writers-stopped")
    assert table.rows() == [[1, 3]]


def test_one_run_maintains_both_formats_of_a_metastore(paimon_peer, tmp_path, hive):
    ours, theirs = hive
    shared = {"paimon." * (key in LOCKED) + key: value for key, value in ours.items()}
    client = PaimonClient(tmp_path, shared | {"formats": ["iceberg", "paimon"]})
    table = PeerTable(paimon_peer, theirs, "mixed_paimon")
    create_counters(table)
    scenarios.create(client, "lake.db.mixed_iceberg")
    for id in range(13):
        table("write", rows=[[1, 1]])
        scenarios.write(client, "lake.db.mixed_iceberg", [id])

    reports = client.amoro("maintain", "lake", "--include=db.mixed_*")
    compacted = [
        one["table"]
        for one in reports
        if (one["action"], one["outcome"]) == ("optimize", "committed")
    ]
    assert sorted(name.rpartition(".")[2] for name in compacted) == [
        "mixed_iceberg",
        "mixed_paimon",
    ]
    assert table.rows() == [[1, 13]]
    assert scenarios.scan(client, "lake.db.mixed_iceberg") == [(id, 0) for id in range(13)]


def test_an_object_store_without_a_lock_needs_stopped_writers(paimon_peer, tmp_path, s3):
    client = PaimonClient(
        tmp_path, {"type": "filesystem", "warehouse": "s3://lake/paimon", "s3.endpoint": s3}
    )
    table, url = (
        PeerTable(paimon_peer, {"warehouse": str(tmp_path)}, "t"),
        "s3://lake/paimon/db.db/t",
    )
    create_counters(table, **{"deletion-vectors.enabled": True})
    for _ in range(3):
        table("write", rows=[[id, id] for id in range(10)])
    (table.folder / "bucket-0" / "data-stray-0.parquet").write_text("stray")
    upload(s3, table.folder, url)

    before = keys(s3, url)
    client.amoro("optimize", "lake.db.t", "--full", succeeds=False)
    assert "--writers-stopped" in client.printed and keys(s3, url) == before
    client.commits("optimize", "lake.db.t", "--full", "--verify", "--writers-stopped")
    client.clean_up("lake.db.t", "--writers-stopped")
    assert sum("/bucket-" in key for key in keys(s3, url)) == 2
    download(s3, url, table.folder)
    assert table.rows() == client.rows("lake.db.t") == [[id, 3 * id] for id in range(10)]


def test_an_object_store_with_a_lock_needs_no_flag(paimon_peer, tmp_path, s3, jdbc):
    on_s3 = {"warehouse": "s3://lake/locked", "s3.endpoint": s3, "catalog-key": "s3"}
    client, data = PaimonClient(tmp_path, jdbc[0] | on_s3), pa.table({"id": range(10)})
    client.create("lake.db.t", data, "--key=id")
    for _ in range(2):
        client.write("lake.db.t", data, "--upsert")
    client.commits("optimize", "lake.db.t", "--full")
    client.clean_up("lake.db.t")
    table = PeerTable(paimon_peer, {"warehouse": str(tmp_path)}, "t")
    download(s3, "s3://lake/locked/db.db/t", table.folder)
    assert table.rows() == plain(data)
