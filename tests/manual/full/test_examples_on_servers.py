"""Runs the examples that need Hive, a REST catalog, S3, Spark 3.5, Airflow or npm."""

import json
import shutil
from urllib.parse import parse_qs

import pytest
import sample
from accounts import Account, blocks_of, pages_of
from pyiceberg.catalog.hive import HiveCatalog
from reader import BINARY

from harness import ROOT, TOOLS, jvm, servers
from harness.lake import Lake, postgres
from harness.proxy import Answer, proxy
from harness.service import eventually


@pytest.fixture(scope="module")
def metastore(tmp_path_factory):
    with jvm.metastore(tmp_path_factory.mktemp("hive")) as uri:
        yield uri


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


def upgrade(reader, blocks, metastore):
    with jvm.spark_on_hive(metastore, reader.folder) as sql:
        sql("CREATE DATABASE shop")
        sql(
            "CREATE TABLE shop.orders (id int, ts timestamp, total double,"
            " address struct<country: string>) STORED AS PARQUET"
        )
        sql("INSERT INTO shop.orders (id, total) VALUES (0, 1), (1, 1)")
        reader.follow(blocks)
        sql("REFRESH TABLE shop.orders")
        totals = {row["id"]: row["total"] for row in sql("SELECT id, total FROM shop.orders")}
    assert totals == {0: 2, 1: 1, 100: 2}


def listeners(reader, blocks, metastore):
    events = []

    def receive(call):
        events.append(json.loads(call.body))
        return Answer(204)

    # The rule forwards nothing.
    with proxy("", receive) as url:
        reader.places["https://example.com"] = url
        reader.follow(blocks)
        eventually(lambda: any(event["table"] == "prod.db.orders" for event in events))
    hive = HiveCatalog("hive", uri=metastore, **{"hive.hive2-compatible": "true"})
    with hive._client as client:
        eventually(lambda: "orders" in client.get_all_tables("lake_db"))


@pytest.mark.parametrize("page", pages_of(Account.HIVE))
def test_with_a_metastore(reader, metastore, page):
    reader.places["thrift://metastore:9083"] = metastore
    blocks = blocks_of(Account.HIVE, page)
    if checked := {"docs/mixed.md": upgrade, "docs/service-api.md": listeners}.get(page):
        checked(reader, blocks, metastore)
    else:
        reader.follow(blocks)


def test_with_a_rest_catalog_that_wants_a_login(reader, s3, tmp_path):
    def login(call):
        if call.path == "/v1/oauth/tokens":
            (secret,) = parse_qs(call.body.decode())["client_secret"]
            return Answer.of({"access_token": f"for-{secret}", "token_type": "bearer"})
        is_known = call.headers["Authorization"] == "Bearer for-client-secret"
        return call.forward() if is_known else Answer(401)

    with (
        postgres() as port,
        jvm.rest_server(Lake(tmp_path, port), s3) as rest,
        proxy(rest, login) as url,
    ):
        reader.places["https://catalog.example.com"] = url
        reader.environment["AWS_ENDPOINT_URL"] = s3
        reader.follow(blocks_of(Account.REST))


def test_with_an_object_store(reader, s3):
    reader.places["http://localhost:9000"] = s3
    reader.follow(blocks_of(Account.S3))
    reader.amoro("create", "s3://lake/by-url", "--format=iceberg", "--like=orders.parquet")
    assert servers.keys(s3, "s3://lake/by-url")


def test_spark_takes_the_service_as_its_catalog(reader, tmp_path):
    reader.serve(AMORO_ADMIN_TOKEN="PASTE-THE-TOKEN-HERE")
    (block,) = blocks_of(Account.ICEBERG_SPARK)
    lines = [line for line in reader.mapped(block.text).splitlines() if not line.startswith("#")]
    with jvm.spark(Lake(tmp_path)) as spark:
        for key, value in map(str.split, lines):
            spark.sql(f"SET `{key}` = {value}")
        assert spark.sql("SELECT count(DISTINCT id) FROM prod.db.orders") == [(sample.ROWS,)]


def test_airflow_runs_the_task(reader):
    (block,), home = blocks_of(Account.AIRFLOW), reader.folder / "airflow"
    (home / "dags").mkdir(parents=True)
    (home / "dags/lake.py").write_text(reader.mapped(block.text))
    reader.environment |= {
        "PYTHONPATH": str(ROOT / "amoro-python/python"),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
        "SCARF_ANALYTICS": "false",
        "OTEL_SDK_DISABLED": "true",
    }
    reader.run(TOOLS / "airflow/bin/airflow", "db", "migrate")
    reader.run(TOOLS / "airflow/bin/airflow", "dags", "test", "lake_maintenance")
    assert reader.amoro("inspect", "prod.db.orders")["data_files"] == 1


def test_the_dashboard_is_built_and_pictured_in_a_copy_of_the_checkout(reader):
    for folder in ("amoro-ams", "harness", "tests/dashboard"):
        ignore = shutil.ignore_patterns("node_modules")
        shutil.copytree(ROOT / folder, reader.work / folder, ignore=ignore)
    picture = reader.work / "docs/images/dashboard.png"
    picture.parent.mkdir(parents=True)
    reader.environment |= {
        "AMORO_BINARY": str(BINARY),
        "AMORO_TOOLS": str(TOOLS),
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
    }
    reader.follow(blocks_of(Account.DASHBOARD))
    assert picture.read_bytes().startswith(b"\x89PNG")
