"""Tables on MinIO."""

import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scenarios
from pyiceberg.catalog.sql import SqlCatalog
from scenarios import CLEAN_UP, fragmented, scan

from harness.jvm import java_command
from harness.lake import Client, reachable
from harness.proxy import Answer, proxy
from harness.servers import keys


def on_s3(folder, url, **more):
    return Client(
        folder, {"type": "filesystem", "warehouse": "s3://lake/folder", "s3.endpoint": url} | more
    )


@pytest.mark.parametrize("version", [2, 3])
def test_maintain_loops_beside_javas_upserts(tmp_path, shared_lake, s3, version):
    given = {
        "uri": shared_lake.uri,
        "warehouse": "s3://lake/sql",
        "s3.endpoint": s3,
        "s3.region": "us-east-1",
    }
    client, name, seconds = Client(tmp_path, {"type": "sql", **given}), f"live.v{version}", 60
    scenarios.create(client, f"lake.{name}", f"--property=format-version={version}")
    # Once the first rows are compacted, they count as a large file whose deletes are folded.
    properties = [
        "snapshot.keep.duration=5s",
        "self-optimizing.target-size=12kb",
        "commit.manifest.min-count-to-merge=6",
    ]
    client.amoro("alter", f"lake.{name}", *(f"--property={property}" for property in properties))
    arguments = ["Upserts", shared_lake.jdbc, s3, given["warehouse"], name, str(seconds)]
    done, most_files = [], 0
    with (tmp_path / "rows").open("w") as output:
        writer = subprocess.Popen([*java_command(), *arguments], stdout=output, stderr=output)
        while writer.poll() is None:
            done += client.amoro("maintain", "lake", f"--include={name}")
            most_files = max(most_files, len(client.amoro("files", f"lake.{name}")))
    printed = (tmp_path / "rows").read_text()
    assert writer.returncode == 0, printed[-3000:]

    landed = [one["action"] for one in done if one["outcome"] == "committed"]
    assert landed.count("optimize") >= 5 and {"expire-snapshots", "rewrite-manifests"} <= set(
        landed
    )
    assert most_files < 30
    expected = sorted(
        {
            id % 300: tick for tick in range(seconds) for id in range(tick * 13, tick * 13 + 20)
        }.items()
    )
    in_java = [
        tuple(map(int, line.split()[1:]))
        for line in printed.splitlines()
        if line.startswith("row ")
    ]
    assert sorted(in_java) == scan(client, f"lake.{name}") == expected

    for command, *flags in CLEAN_UP:
        client.amoro(command, f"lake.{name}", *flags)
    table = SqlCatalog("lake", **given).load_table(name)
    assert keys(s3, table.location()) == reachable(table)


def test_large_files_go_in_parts_and_deletes_in_bulk(tmp_path, s3):
    calls = []

    def watch(call):
        calls.append(
            (call.method, call.path.partition("?")[2].split("=")[0], call.headers["Range"])
        )
        return call.forward()

    pq.write_table(
        pa.table({"blob": [os.urandom(1 << 14) for _ in range(1200)]}), tmp_path / "in.parquet"
    )
    with proxy(s3, watch) as url:
        client = on_s3(tmp_path, url)
        client.amoro(
            "create", "lake.db.large", "--format=iceberg", "--like", tmp_path / "in.parquet"
        )
        for _ in range(2):
            client.amoro("write", "lake.db.large", tmp_path / "in.parquet")
        assert client.amoro("optimize", "lake.db.large", "--verify")["files_added"] == 1
        assert sum(query == "partNumber" for _, query, _ in calls) > 3
        assert sum(span is not None for *_, span in calls) > 6
        calls.clear()
        assert (
            client.amoro("expire-snapshots", "lake.db.large", "--retain-last=1")["files_deleted"]
            > 4
        )
    assert sum(call[:2] == ("POST", "delete") for call in calls) <= 2


def test_a_busy_store_is_waited_for_and_a_dead_token_deletes_nothing(tmp_path, s3):
    direct, seen = on_s3(tmp_path, s3), set()
    fragmented(direct, "lake.db.busy")

    def busy_at_first(call):
        is_new = (call.method, call.path) not in seen
        seen.add((call.method, call.path))
        return Answer(503, b"<Error><Code>SlowDown</Code></Error>") if is_new else call.forward()

    with proxy(s3, busy_at_first) as url:
        assert on_s3(tmp_path, url).amoro("optimize", "lake.db.busy")["outcome"] == "committed"

    def expired(call):
        refusal = Answer(400, b"<Error><Code>ExpiredToken</Code><Token-0>hunter2</Token-0></Error>")
        return refusal if "-m0.avro" in call.path else call.forward()

    before = keys(s3, "s3://lake/folder/db/busy")
    with proxy(s3, expired) as url:
        client = on_s3(tmp_path, url)
        for command, *flags in CLEAN_UP:
            error = client.amoro(command, "lake.db.busy", *flags, succeeds=False)
            assert error["kind"] == "denied" and "hunter2" not in client.printed
    assert keys(s3, "s3://lake/folder/db/busy") == before


def test_a_wrong_key_is_named_and_not_printed(tmp_path, s3):
    client = on_s3(tmp_path, s3, **{"s3.access-key-id": "test", "s3.secret-access-key": "hunter2"})
    error = client.amoro("inspect", "lake.db.any", "--verbose", succeeds=False)
    assert "refused the credentials" in error["error"] and "hunter2" not in client.printed


@pytest.fixture
def gcs(s3):
    """MinIO speaks enough of the protocol of GCS, but knows neither its tokens nor its conditions."""

    def unsigned(call):
        del call.headers["Authorization"]
        return call.forward()

    with proxy(s3, unsigned) as url:
        yield url


def test_a_store_that_ignores_conditions_takes_no_commit_by_path(tmp_path, s3, gcs):
    given = {
        "type": "filesystem",
        "warehouse": "gs://lake/gcs",
        "gcs.service.host": gcs,
        "gcs.no-auth": "true",
    }
    pq.write_table(scenarios.rows([]), tmp_path / "in.parquet")
    create = ["create", "lake.db.t", "--format=iceberg", "--like", tmp_path / "in.parquet"]
    assert "only if it is absent" in Client(tmp_path, given).amoro(*create, succeeds=False)["error"]
    assert not keys(s3, "s3://lake/gcs")

    client = Client(tmp_path, given | {"type": "sql", "uri": f"sqlite:///{tmp_path}/catalog.db"})
    fragmented(client, "lake.db.t")
    for command, *flags in [["optimize"], *CLEAN_UP]:
        client.amoro(command, "lake.db.t", *flags)
    assert scan(client, "lake.db.t") == [(1, 0), (2, 0), (3, 0)]
    assert len(keys(s3, "s3://lake/gcs/db/t/data")) == 1
