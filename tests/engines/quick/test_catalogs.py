"""The catalogs that need no JVM. Glue and S3 Tables are moto's stand-ins."""

import json
from functools import partial

import pytest
import scenarios
from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable

from harness.lake import Client, Lake, postgres
from harness.proxy import Answer, proxy
from harness.servers import aws, keys, moto


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with moto(tmp_path_factory.mktemp("moto")) as url:
        yield url


def glue_options(glue, s3):
    return {
        "type": "glue",
        "warehouse": "s3://lake",
        "glue.endpoint": glue,
        "s3.endpoint": s3,
        "s3.region": "us-east-1",
    }


def test_sqlite(lake):
    scenarios.everything(lake, lake.catalog, scenarios.on_disk)


def test_postgres(tmp_path):
    with postgres() as port:
        lake = Lake(tmp_path, port)
        scenarios.everything(lake, lake.catalog, scenarios.on_disk)


def test_glue(tmp_path, cloud):
    options = glue_options(cloud, cloud)
    scenarios.everything(
        Client(tmp_path, options), load_catalog("lake", **options), partial(keys, cloud)
    )


def test_glue_names_the_version_and_follows_pages_throttling_and_races(tmp_path, cloud):
    """moto has none of these, so a proxy adds them as the API's reference describes."""
    direct, failures = (
        Client(tmp_path, glue_options(cloud, cloud)),
        ["ConcurrentModification", "Throttling"],
    )
    for name in "ab":
        scenarios.fragmented(direct, f"lake.paged.{name}")

    def as_glue(call):
        operation, request = call.headers["X-Amz-Target"].split(".")[1], json.loads(call.body)
        if operation == "UpdateTable":
            current = aws("glue", cloud).get_table(
                DatabaseName="paged", Name=request["TableInput"]["Name"]
            )
            assert request["VersionId"] == current["Table"]["VersionId"]
            if failures:
                return Answer.of({"__type": f"{failures.pop()}Exception"}, 400)
        if operation != "GetTables":
            return call.forward()
        tables, page = (
            json.loads(call.forward().body)["TableList"],
            int(request.get("NextToken", 0)),
        )
        more = {"NextToken": str(page + 1)} if page + 1 < len(tables) else {}
        return Answer.of({"TableList": tables[page : page + 1], **more})

    with proxy(cloud, as_glue) as url:
        due = "--set=self-optimizing.minor.trigger.file-count=2"
        done = Client(tmp_path, glue_options(url, cloud)).amoro(
            "maintain", "lake", "--include=paged.*", due
        )
    assert [one["table"] for one in done if one["outcome"] == "committed"] == [
        "lake.paged.a",
        "lake.paged.b",
    ]
    assert not failures


def test_s3_tables(tmp_path, cloud):
    service = aws("s3tables", cloud)
    arn = service.create_table_bucket(name="tables")["arn"]
    client = Client(
        tmp_path,
        {"type": "s3tables", "warehouse": arn, "s3tables.endpoint": cloud, "s3.endpoint": cloud},
    )

    def load(name):
        namespace, table = name.split(".")
        found = service.get_table_metadata_location(
            tableBucketARN=arn, namespace=namespace, name=table
        )
        return StaticTable.from_metadata(
            found["metadataLocation"], {"s3.endpoint": cloud, "s3.region": "us-east-1"}
        )

    scenarios.our_table_is_altered(client, load)
    for command, *flags in scenarios.CLEAN_UP:
        assert (
            "S3 Tables expires"
            in client.amoro(command, "lake.ours.t", *flags, succeeds=False)["error"]
        )
    assert "the service compacts" in json.dumps(client.amoro("maintain", "lake"))
    client.amoro("rename", "lake.ours.t", "u")
    assert client.amoro("tables", "lake") == ["lake.ours.u"]
    assert "--purge" in client.amoro("drop", "lake.ours.u", succeeds=False)["error"]
    client.amoro("drop", "lake.ours.u", "--purge")
    client.amoro("namespace", "drop", "lake.ours")
    assert client.amoro("namespace", "list", "lake") == []
