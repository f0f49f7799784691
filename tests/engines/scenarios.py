"""What every catalog must do. PyIceberg is on the other side of it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

from harness.lake import reachable

CLEAN_UP = [
    ["expire-snapshots", "--retain-last=1"],
    ["remove-orphans", "--older-than=2100-01-01", "--force"],
]


def rows(ids, tick=0):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("tick", pa.int64())])
    return pa.table({"id": ids, "tick": [tick] * len(ids)}, schema)


def write(client, table, ids, *flags, tick=0):
    pq.write_table(rows(ids, tick), client.folder / "in.parquet")
    return client.amoro("write", table, client.folder / "in.parquet", *flags)


def create(client, table, *flags):
    pq.write_table(rows([]), client.folder / "in.parquet")
    client.amoro(
        "create",
        table,
        "--format=iceberg",
        "--key=id",
        "--like",
        client.folder / "in.parquet",
        *flags,
    )


def fragmented(client, table, *flags):
    create(client, table, *flags)
    for id in (1, 2, 3):
        write(client, table, [id])


def scan(client, table):
    return sorted((row["id"], row["tick"]) for row in client.amoro("scan", table))


def ids(table):
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def their_table_is_maintained(client, catalog, stored_below):
    catalog.create_namespace("theirs")
    table = catalog.create_table("theirs.t", rows([]).schema)
    for id in range(3):
        table.append(rows([id]))
    with table.io.new_output(f"{table.location()}/data/stray file.parquet").create() as orphan:
        orphan.write(b"stray")
    for command, *flags in [["rewrite-manifests"], ["optimize", "--verify"], *CLEAN_UP]:
        assert client.amoro(command, "lake.theirs.t", *flags)["outcome"] == "committed"
    assert stored_below(table.location()) == reachable(table.refresh())
    table.append(rows([3]))
    assert ids(table) == [0, 1, 2, 3] and len(table.snapshots()) == 2
    assert {done["outcome"] for done in client.amoro("maintain", "lake", "--include=theirs.*")} == {
        "nothing-to-do"
    }


def our_table_is_altered(client, load):
    fragmented(client, "lake.ours.t", "--partition-by=bucket(2, id)")
    client.amoro("tag", "create", "lake.ours.t", "before", "--max-age=9d")
    client.amoro("branch", "create", "lake.ours.t", "audit", "--retain-last=2")
    write(client, "lake.ours.t", [8], "--branch=audit")
    write(client, "lake.ours.t", [9])
    client.amoro("rollback", "lake.ours.t", "--ref=before")
    client.amoro("tag", "drop", "lake.ours.t", "before")
    changes = [
        "--add-column=tags=map<string, list<decimal(9,2)>>",
        "--rename-column=tick=beat",
        "--partition-by=",
    ]
    client.amoro("alter", "lake.ours.t", *changes, "--sort=beat desc, id", "--property=owner=us")
    assert client.amoro("optimize", "lake.ours.t", "--full")["outcome"] == "committed"

    table = load("ours.t")
    assert table.schema().column_names[:2] == ["id", "beat"] and table.spec().is_unpartitioned()
    assert (ids(table), table.properties["owner"]) == ([1, 2, 3], "us")
    assert (
        set(table.inspect.data_files()["sort_order_id"].to_pylist())
        == {table.sort_order().order_id}
        != {0}
    )
    assert (
        set(table.refs()) == {"main", "audit"} and table.refs()["audit"].min_snapshots_to_keep == 2
    )
    assert len(table.scan().use_ref("audit").to_arrow()) == 4


def names_are_managed(client, catalog, stored_below):
    client.amoro("namespace", "create", "lake.names", "--property=a=1", "--property=b=2")
    client.amoro("namespace", "alter", "lake.names", "--property=a=3", "--unset=b")
    for properties in (
        catalog.load_namespace_properties("names"),
        client.amoro("namespace", "show", "lake.names"),
    ):
        assert properties["a"] == "3" and "b" not in properties
    for name in "abcde":
        create(client, f"lake.names.{name}")
    write(client, "lake.names.a", [1])
    assert client.amoro("rename", "lake.names.a", "b", succeeds=False)["kind"] == "already-exists"
    client.amoro("rename", "lake.names.a", "z")
    listed = [name for name in client.amoro("tables", "lake") if ".names." in name]
    assert listed == [f"lake.names.{name}" for name in "bcdez"]
    assert (
        "did you mean `names.z`" in client.amoro("inspect", "lake.nams.z", succeeds=False)["error"]
    )

    table = catalog.load_table("names.z")
    client.amoro("drop", "lake.names.z")
    assert ids(StaticTable.from_metadata(table.metadata_location, table.io.properties)) == [1]
    client.amoro("register", "lake.names.a", table.metadata_location)
    assert ids(catalog.load_table("names.a")) == [1]
    assert "not empty" in client.amoro("namespace", "drop", "lake.names", succeeds=False)["error"]
    for name in "abcde":
        client.amoro("drop", f"lake.names.{name}", "--purge")
    client.amoro("namespace", "drop", "lake.names")
    assert not stored_below(table.location()) and ("names",) not in catalog.list_namespaces()


def everything(client, catalog, stored_below):
    their_table_is_maintained(client, catalog, stored_below)
    our_table_is_altered(client, catalog.load_table)
    names_are_managed(client, catalog, stored_below)


def on_disk(folder):
    path = "/" + folder.removeprefix("file:").lstrip("/")
    found = (file for file in Path(path).rglob("[!.]*") if file.is_file())
    return {f"{folder}/{file.relative_to(path)}" for file in found}
