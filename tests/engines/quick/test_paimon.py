"""pypaimon reads the Paimon tables that we make, and we compact those that it makes."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.paimon import PaimonClient, PeerTable, pypaimon
from harness.paimon.rest import TOKEN, WAREHOUSE, rest_catalog
from harness.peers import ordered, plain

BATCHES = [range(0, 60), range(40, 100), range(20, 70)]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    with pypaimon(tmp_path_factory.mktemp("pypaimon")) as peer:
        yield peer


@pytest.fixture
def client(tmp_path):
    return PaimonClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})


@pytest.fixture
def table(python, tmp_path):
    return PeerTable(python, {"warehouse": str(tmp_path)}, "t")


def rows(ids, tick=0):
    columns = {"id": pa.int64(), "part": pa.string(), "tick": pa.int32(), "note": pa.string()}
    records = [[id, f"p{id % 2}", tick, f"note {id}" if id % 3 else None] for id in ids]
    return pa.Table.from_pylist(
        [dict(zip(columns, row, strict=True)) for row in records], pa.schema(columns)
    )


def expected(batches, keyed):
    written = [row for tick, ids in enumerate(batches) for row in plain(rows(ids, tick))]
    return ordered({row[0]: row for row in written}.values() if keyed else written)


def they_write(table, folder, data):
    pq.write_table(data, folder / "theirs.parquet")
    table("write", file=str(folder / "theirs.parquet"))


def they_create(table, folder, **arguments):
    pq.write_table(rows([]), folder / "theirs.parquet")
    table("create", like=str(folder / "theirs.parquet"), **arguments)


@pytest.mark.parametrize("keyed", [False, True], ids=["append", "keyed"])
def test_it_reads_what_we_write_compact_and_tag(client, table, keyed):
    key = ["--key=id,part", "--property=bucket=3"] if keyed else []
    client.create("lake.db.t", rows([]), "--partition-by=part", *key)
    for tick, ids in enumerate(BATCHES):
        client.write("lake.db.t", rows(ids, tick), *(["--upsert"] if keyed else []))
        client.amoro("tag", "create", "lake.db.t", f"tick{tick}")
    assert table.rows() == expected(BATCHES, keyed)

    client.commits("optimize", "lake.db.t", "--full", "--verify")
    client.amoro("tag", "drop", "lake.db.t", "tick2")
    client.clean_up("lake.db.t")
    assert table.rows() == expected(BATCHES, keyed)
    assert table.rows(between=["id", 98, 200]) == plain(rows([98, 99], 1))
    tagged = table.rows(options={"scan.tag-name": "tick1"})
    assert tagged == client.rows("lake.db.t", "--snapshot=tick1") == expected(BATCHES[:2], keyed)

    they_write(table, client.folder, rows(range(100), 3))
    assert table.rows() == client.rows("lake.db.t") == expected([*BATCHES, range(100)], keyed)


def test_it_applies_our_deletion_vectors(client, table):
    client.create("lake.db.t", rows([]), "--key=id", "--property=deletion-vectors.enabled=true")
    client.write("lake.db.t", rows(range(5000)), "--upsert")
    client.amoro("optimize", "lake.db.t", "--full")
    for tick, ids in enumerate(BATCHES, 1):
        client.write("lake.db.t", rows(ids, tick), "--upsert")
        client.amoro("optimize", "lake.db.t", "--minor", "--verify")
    client.write("lake.db.t", rows([0, 4999]).select(["id"]), "--delete")
    client.amoro("optimize", "lake.db.t", "--minor", "--verify")
    client.clean_up("lake.db.t")
    left = [row for row in expected([range(5000), *BATCHES], True) if row[0] not in (0, 4999)]
    assert list(table.folder.glob("index/*"))
    assert table.rows() == client.rows("lake.db.t") == left

    client.commits("optimize", "lake.db.t", "--full", "--verify")
    client.clean_up("lake.db.t")
    assert table.rows() == left and not list(table.folder.glob("index/*"))


def test_rows_keep_their_ids(client, table):
    client.create("lake.db.t", rows([]), "--property=row-tracking.enabled=true")
    lineage, known = ["id", "tick", "_ROW_ID", "_SEQUENCE_NUMBER"], []
    for turn in (0, 1):
        client.write("lake.db.t", rows(range(10), turn))
        they_write(table, client.folder, rows(range(10, 20), turn))
        client.write("lake.db.t", rows(range(20, 30), turn))
        # pypaimon does not read the lineage that a compaction stores, so the file must show it.
        known += [row for row in table.rows(columns=lineage) if row[1] == turn]
        assert sorted(row[2] for row in known) == list(range(30 * turn + 30))
        client.commits("optimize", "lake.db.t", "--full", "--verify")
        client.clean_up("lake.db.t")
        [file] = table.folder.rglob("data-*")
        assert ordered(plain(pq.read_table(file, columns=lineage))) == ordered(known)
        assert table.rows() == expected([range(30)] * (turn + 1), False)


@pytest.mark.parametrize("format", ["parquet", "orc", "avro"])
@pytest.mark.parametrize("keyed", [False, True], ids=["append", "keyed"])
def test_we_compact_what_it_writes(client, table, keyed, format):
    options = {"file.format": format, "bucket": "2" if keyed else "-1"}
    they_create(
        table,
        client.folder,
        key=["id", "part"] if keyed else [],
        partition=["part"],
        options=options,
    )
    for tick, ids in enumerate(BATCHES):
        they_write(table, client.folder, rows(ids, tick))
    assert client.rows("lake.db.t") == expected(BATCHES, keyed)
    flags = [] if format == "parquet" else ["--to-parquet"]
    client.commits("optimize", "lake.db.t", "--full", "--verify", *flags)
    client.clean_up("lake.db.t")
    assert len(list(table.folder.rglob("data-*"))) == (4 if keyed else 2)
    assert table.rows() == client.rows("lake.db.t") == expected(BATCHES, keyed)


@pytest.mark.parametrize("creator", ["amoro", "pypaimon"])
def test_a_rest_catalog_takes_commits_from_both(python, tmp_path, creator):
    with rest_catalog(tmp_path / "served") as server:
        both = {"uri": server.url, "warehouse": WAREHOUSE, "token": TOKEN}
        client = PaimonClient(tmp_path, both | {"type": "rest"})
        table = PeerTable(python, both | {"metastore": "rest", "token.provider": "bear"}, "t")
        if creator == "amoro":
            client.create("lake.db.t", rows([]), "--key=id")
            client.write("lake.db.t", rows(BATCHES[0]), "--upsert")
        else:
            they_create(table, tmp_path, key=["id"], options={"bucket": "1"})
            they_write(table, tmp_path, rows(BATCHES[0]))
        client.write("lake.db.t", rows(BATCHES[1], 1), "--upsert")
        client.commits("optimize", "lake.db.t", "--full", "--verify")
        they_write(table, tmp_path, rows(BATCHES[2], 2))
        assert table.rows() == client.rows("lake.db.t") == expected(BATCHES, True)
        kinds = [snapshot["commitKind"] for snapshot in server.databases["db"]["t"].snapshots]
        assert kinds == ["APPEND", "APPEND", "COMPACT", "APPEND"]

        client.create("lake.db.u", rows([]))
        assert table("tables") == ["t", "u"]
        assert [name.rpartition(".")[2] for name in client.amoro("tables", "lake")] == ["t", "u"]
        assert "--purge" in client.amoro("drop", "lake.db.u", succeeds=False)["error"]
        client.amoro("drop", "lake.db.u", "--purge")
        assert table("tables") == ["t"]
        stranger = PaimonClient(tmp_path, both | {"type": "rest", "token": "wrong"})
        stranger.amoro("tables", "lake", succeeds=False)
