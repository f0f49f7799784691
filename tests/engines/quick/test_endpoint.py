"""Engines that have the service as their catalog."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Barrier

import pytest
import scenarios
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import (
    CommitFailedException,
    ForbiddenError,
    NamespaceNotEmptyError,
    NoSuchTableError,
    RESTError,
    TableAlreadyExistsError,
    UnauthorizedError,
)
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import StringType
from scenarios import ids, rows

from harness.lake import Client, Lake, duck, reachable
from harness.servers import aws, keys, moto
from harness.service import serve

SCHEMA = rows([]).schema
# The tests count snapshots and files, so the service must leave the tables alone.
QUIET = {"self-optimizing.enabled": "false"}


@contextmanager
def endpoint(client, **options):
    with serve(client) as service:
        yield load_catalog("lake", type="rest", uri=f"{service.url}/catalogs/lake", **options)


@pytest.fixture(scope="module")
def on_sql(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("sql"))
    with endpoint(lake) as catalog:
        yield lake, catalog


@pytest.fixture(scope="module")
def on_filesystem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filesystem")
    client = Client(folder, {"type": "filesystem", "warehouse": f"{folder}/warehouse"})
    with endpoint(client) as catalog:
        catalog.create_namespace("db")
        yield client, catalog


@pytest.fixture(params=["on_sql", "on_filesystem"])
def served(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with moto(tmp_path_factory.mktemp("moto")) as url:
        yield url


@pytest.mark.parametrize("version", ["1", "2"])
def test_pyiceberg_writes_and_evolves_a_table(served, version):
    client, catalog = served
    name = f"db.life {version}"
    table = catalog.create_table(name, SCHEMA, properties={"format-version": version, **QUIET})
    table.append(rows([1, 2]))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "first").commit()
    table.overwrite(rows([3, 4]))
    with table.transaction() as transaction:
        with transaction.update_schema() as schema:
            schema.add_column("note", StringType())
        with transaction.update_spec() as spec:
            spec.add_field("id", BucketTransform(2))
        transaction.append(rows([5, 6]))
        transaction.set_properties(owner="us")
    with table.update_sort_order() as order:
        order.asc("tick", IdentityTransform())
    table.delete("id = 3")
    assert client.amoro("optimize", f"lake.{name}", "--full", "--verify")["outcome"] == "committed"
    table.refresh().transaction().upgrade_table_version(2).commit_transaction()
    table.append(rows([7]))

    table = catalog.load_table(name)
    assert ids(table) == [id for id, _ in scenarios.scan(client, f"lake.{name}")] == [4, 5, 6, 7]
    assert sorted(table.scan().use_ref("first").to_arrow()["id"].to_pylist()) == [1, 2]
    assert table.snapshot_as_of_timestamp(table.snapshots()[0].timestamp_ms).snapshot_id == first
    assert (table.schema().column_names[-1], table.properties["owner"]) == ("note", "us")
    table.manage_snapshots().remove_tag("first").commit()
    table.maintenance.expire_snapshots().by_id(first).commit()
    assert table.refresh().snapshot_by_id(first) is None
    named = reachable(table)
    catalog.purge_table(name)
    assert not catalog.table_exists(name) and not named & scenarios.on_disk(table.location())


def test_a_table_made_in_a_transaction_appears_with_its_rows(served):
    _, catalog = served
    winner, loser = (catalog.create_table_transaction("db.staged", SCHEMA) for _ in range(2))
    with winner.update_spec() as spec:
        spec.add_identity("tick")
    winner.append(rows([1]))
    loser.append(rows([2]))
    assert not catalog.table_exists("db.staged")
    winner.commit_transaction()
    with pytest.raises(CommitFailedException):
        loser.commit_transaction()
    table = catalog.load_table("db.staged")
    assert ids(table) == [1] and not table.spec().is_unpartitioned()


def test_of_racing_commits_one_is_refused_and_none_is_lost(served):
    _, catalog = served
    catalog.create_table("db.raced", SCHEMA, properties={"commit.retry.num-retries": "0", **QUIET})
    staged = Barrier(2, timeout=60)

    def append(id):
        own = load_catalog("lake", type="rest", uri=catalog.uri)
        transaction = own.load_table("db.raced").transaction()
        transaction.append(rows([id]))
        staged.wait()
        try:
            transaction.commit_transaction()
        except CommitFailedException:
            return []
        return [id]

    acknowledged = []
    with ThreadPoolExecutor(2) as pool:
        for round in range(5):
            winners = sum(pool.map(append, [2 * round, 2 * round + 1]), [])
            assert len(winners) == 1
            acknowledged += winners
    assert ids(catalog.load_table("db.raced")) == acknowledged


def test_pyiceberg_manages_names(on_sql):
    lake, catalog = on_sql
    catalog.create_namespace("outer", {"a": "1"})
    catalog.create_namespace("outer.inner")
    assert catalog.list_namespaces("outer") == [("outer", "inner")]
    assert catalog.update_namespace_properties("outer", {"a"}, {"b": "2"}).removed == ["a"]
    assert catalog.load_namespace_properties("outer") == {"b": "2"}
    table = catalog.create_table("outer.inner.a", SCHEMA, properties=QUIET)
    table.append(rows([1]))
    with pytest.raises(TableAlreadyExistsError):
        catalog.create_table("outer.inner.a", SCHEMA)
    with pytest.raises(ForbiddenError, match="not inside the catalog's warehouse"):
        catalog.create_table("outer.c", SCHEMA, location=f"file://{lake.folder}/outside")
    with pytest.raises(NamespaceNotEmptyError):
        catalog.drop_namespace("outer")

    catalog.rename_table("outer.inner.a", "outer.b")
    assert catalog.list_tables("outer") == [("outer", "b")]
    assert ids(lake.catalog.load_table("outer.b")) == [1]
    catalog.drop_table("outer.b")
    with pytest.raises(NoSuchTableError):
        catalog.load_table("outer.b")
    assert ids(catalog.register_table("outer.again", table.metadata_location)) == [1]


def test_duckdb_reads_and_writes(served):
    client, catalog = served
    catalog.create_table("db.theirs", SCHEMA, properties=QUIET).append(rows([1, 2]))
    sql = duck("httpfs").execute
    sql(
        f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{catalog.uri}',"
        " AUTHORIZATION_TYPE 'none', PURGE_REQUESTED true)"
    )
    assert sql("SELECT sum(id) FROM lake.db.theirs").fetchall() == [(3,)]
    sql("INSERT INTO lake.db.theirs VALUES (3, 0)")
    sql("DELETE FROM lake.db.theirs WHERE id = 1")
    sql("UPDATE lake.db.theirs SET tick = 9 WHERE id = 2")
    assert scenarios.scan(client, "lake.db.theirs") == [(2, 9), (3, 0)]

    sql("CREATE SCHEMA lake.ducks")
    sql("CREATE TABLE lake.ducks.t AS SELECT range AS id FROM range(3)")
    sql("INSERT INTO lake.ducks.t VALUES (7)")
    assert ids(catalog.load_table("ducks.t")) == [0, 1, 2, 7]
    sql("CREATE TABLE lake.ducks.empty (id int)")
    sql("INSERT INTO lake.ducks.empty VALUES (1)")
    assert sql("FROM lake.ducks.empty").fetchall() == [(1,)]
    sql("DROP TABLE lake.ducks.t")
    assert catalog.list_tables("ducks") == [("ducks", "empty")]


def test_tokens_say_who_may_write(lake):
    admin, reader = "a" * 16, "r" * 16
    with serve(lake, {"admin-token": admin, "read-token": reader}) as service:
        uri = f"{service.url}/catalogs/lake"
        connect = partial(load_catalog, "lake", type="rest", uri=uri)
        connect(token=admin).create_table("db.t", SCHEMA).append(rows([1]))
        with pytest.raises(UnauthorizedError):
            connect()
        table = connect(token=reader).load_table("db.t")
        with pytest.raises(ForbiddenError):
            table.append(rows([2]))
        sql = duck("httpfs").execute
        sql(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{uri}', TOKEN '{reader}')")
        assert sql("SELECT id FROM lake.db.t").fetchall() == [(1,)]


def test_glue_is_served(tmp_path, cloud):
    storage = {"s3.endpoint": cloud, "s3.region": "us-east-1"}
    options = {"type": "glue", "warehouse": "s3://lake", "glue.endpoint": cloud, **storage}
    with endpoint(Client(tmp_path, options), **storage) as catalog:
        catalog.create_namespace("db")
        with catalog.create_table_transaction("db.t", SCHEMA, properties=QUIET) as transaction:
            transaction.append(rows([1]))
        catalog.rename_table("db.t", "db.u").append(rows([2]))
        assert ids(load_catalog("lake", **options).load_table("db.u")) == [1, 2]
        catalog.purge_table("db.u")
        assert not keys(cloud, "s3://lake/db.db")


def test_s3_tables_takes_commits_and_no_new_tables(tmp_path, cloud):
    storage = {"s3.endpoint": cloud, "s3.region": "us-east-1"}
    arn = aws("s3tables", cloud).create_table_bucket(name="tables")["arn"]
    options = {"type": "s3tables", "warehouse": arn, "s3tables.endpoint": cloud, **storage}
    client = Client(tmp_path, options)
    scenarios.create(client, "lake.db.t")
    with endpoint(client, **storage) as catalog:
        catalog.load_table("db.t").append(rows([1]))
        with pytest.raises(RESTError, match="s3tables"):
            catalog.create_table("db.u", SCHEMA)
    assert scenarios.scan(client, "lake.db.t") == [(1, 0)]
