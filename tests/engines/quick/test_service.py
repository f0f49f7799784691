"""The service as a process: killed, stood in for, scraped, and loading from PostgreSQL."""

import datetime as dt
import json
import os
import random
import signal
import subprocess
import threading
import time
from decimal import Decimal

import psycopg2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import CommitFailedException

from harness import ROOT, TOOLS
from harness.hudi import rust
from harness.lake import postgres
from harness.mixed import store
from harness.paimon import PeerTable, pypaimon
from harness.proxy import Answer, proxy
from harness.service import eventually, serve

FORMATS = ["iceberg", "paimon", "hudi", "mixed-iceberg", "jsonlog"]
JSONLOG = os.environ.get(
    "AMORO_JSONLOG", ROOT / "target" / "debug" / "deps" / "libamoro_jsonlog.so"
)
EAGER = {"self-optimizing.minor.trigger.file-count": "3", "self-optimizing.min-plan-interval": "0"}
SCHEMA = pa.schema({"id": pa.int64()})


@pytest.fixture(scope="module")
def database():
    with postgres() as port:
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"


def run_sql(database, sql):
    connection = psycopg2.connect(database)
    connection.autocommit = True
    connection.cursor().execute(sql)
    connection.close()


def ids(*values):
    return pa.table({"id": list(values)}, SCHEMA)


def landing(lake):
    (lake.folder / "landing").mkdir()
    return f'[service.sources.landing]\ntype = "files"\nlocation = "{lake.folder}/landing"\n'


def land(lake, number):
    pq.write_table(ids(number), lake.folder / "staged")
    (lake.folder / "staged").rename(lake.folder / "landing" / f"{number}.parquet")


def ids_in(lake, name):
    return sorted(lake.catalog.load_table(f"db.{name}").scan().to_arrow()["id"].to_pylist())


def test_killed_at_random_it_loses_no_job_and_no_row_and_compacts_every_format(lake):
    """The loaded tables have no key, so a step that landed twice would show."""
    dice, folder = random.Random(9), lake.folder
    more = landing(lake)
    for format in FORMATS:
        (folder / format).mkdir()
        more += f'[catalogs.{format}]\nformat = "{format}"\ntype = "filesystem"\n'
        more += f'warehouse = "{folder / format}"\n'
    lake.command += ["--plugin", str(JSONLOG)]
    theirs, stop, written = lake.catalog.create_table("db.t", SCHEMA, properties=EAGER), False, 0

    def write():
        nonlocal written
        while not stop:
            try:
                theirs.refresh().append(ids(written))
            except CommitFailedException:
                continue
            land(lake, written)
            written += 1
            time.sleep(0.2)

    load = {"kind": "ingestion", "source": "landing", "from": "*", "properties": EAGER}
    load |= {"continuous": True, "interval": "100ms"}
    with serve(lake, more=more) as service:
        loads = [service.post("/jobs", load | {"table": f"{name}.db.t"})["id"] for name in FORMATS]
        writer, asked = threading.Thread(target=write), []
        writer.start()
        try:
            for _ in range(8):
                time.sleep(dice.uniform(0.2, 2))
                job = {"kind": "maintenance", "table": "lake.db.t", "action": "rewrite-manifests"}
                asked.append(service.post("/jobs", job)["id"])
                time.sleep(dice.uniform(0, 0.05))
                service.kill()
                service.start()
        finally:
            stop = True
            writer.join()
        for job in asked:
            service.ended(job)
        for job in loads:
            path = f"/jobs/{job}"
            eventually(lambda p=path: service.get(p)["metrics"]["records_inserted"] >= written)
            assert service.get(path)["metrics"]["records_inserted"] == written
        for name in ["lake", *FORMATS]:
            path = f"/jobs?table={name}.db.t&limit=1000&state=completed"
            eventually(
                lambda p=path: any(
                    (job["origin"], job["outcome"]) == ("trigger", "committed")
                    for job in service.get(p)["items"]
                )
            )
        events = service.get("/events?after=0&limit=1000")
        assert [event["id"] for event in events] == list(range(1, len(events) + 1))
        assert any(event["operation"] == "interrupted" for event in events)

    expected = list(range(written))
    assert ids_in(lake, "t") == expected
    assert sorted(store(folder / "iceberg/db/t").scan().to_arrow()["id"].to_pylist()) == expected
    assert sorted(row[0] for row in rust.read(folder / "hudi/db.db/t", ["id"])) == expected
    with pypaimon(folder) as peer:
        table = PeerTable(peer, {"warehouse": str(folder / "paimon")}, "t")
        assert sorted(row[0] for row in table.rows()) == expected
    for format in ["mixed-iceberg", "jsonlog"]:
        assert sorted(row["id"] for row in lake.amoro("scan", folder / format / "db/t")) == expected


def test_a_standby_takes_over_and_a_deposed_leader_steps_down(lake, database):
    settings, more = {"database": database}, landing(lake)
    load = {"kind": "ingestion", "table": "lake.db.t", "source": "landing", "from": "*"}

    def has_loaded(service, count):
        return service.health() == 200 and (
            service.get("/jobs/1")["metrics"]["records_inserted"] == count
        )

    with serve(lake, settings, more) as first, serve(lake, settings, more) as second:
        assert (first.health(), second.health()) == (200, 503)
        assert not second.get("/status")["leading"]
        second.post("/jobs", load, status=503)
        first.post("/jobs", load | {"continuous": True, "interval": "100ms"})
        land(lake, 0)
        eventually(lambda: has_loaded(first, 1))

        # As when the server gives up on a leader that hangs.
        first.process.send_signal(signal.SIGSTOP)
        holders = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
        run_sql(database, holders)
        land(lake, 1)
        eventually(lambda: has_loaded(second, 2))
        first.process.send_signal(signal.SIGCONT)
        eventually(lambda: first.health() == 503)

        second.kill()
        land(lake, 2)
        eventually(lambda: has_loaded(first, 3))
        assert first.get("/events?table=lake.db.t") and first.get("/jobs?state=running")["total"]
        first.process.terminate()
        assert first.process.wait(30) == 0
    assert ids_in(lake, "t") == [0, 1, 2]


def test_a_postgresql_table_loads_by_its_cursor(lake, database):
    run_sql(
        database,
        """CREATE TABLE "Or'ders" (id int, "Note" text, price numeric(9,2), at timestamptz,
            day date, paid bool, blob bytea, extra jsonb, ratio float8, version bigserial);
        INSERT INTO "Or'ders" VALUES (1, 'it''s', -1.5, '2024-05-01 02:00:00.5+02', '2024-05-01',
            true, '\\x00ff', '{"a": 1}', 0.1);
        INSERT INTO "Or'ders" (id) SELECT generate_series(2, 12)""",
    )
    more = f'[service.sources.shop]\ntype = "postgres"\nuri = "{database}"'
    spec = {"table": "lake.db.orders", "source": "shop", "from": '"Or\'ders"', "cursor": "version"}
    with serve(lake, more=more) as service:
        job = service.ingest(**spec, partitioning=["day"])
        rows = lake.catalog.load_table("db.orders").scan(row_filter="id = 1").to_arrow().to_pylist()
        at = dt.datetime(2024, 5, 1, 0, 0, 0, 500_000, dt.UTC)
        expected = [1, "it's", Decimal("-1.50"), at, at.date(), True, b"\0\xff", '{"a": 1}', 0.1, 1]
        assert [list(row.values()) for row in rows] == [expected]
        run_sql(database, """INSERT INTO "Or'ders" (id) VALUES (13)""")
        service.post(f"/jobs/{job['id']}/restart")
        assert service.ended(job["id"])["metrics"]["records_inserted"] == 13
        assert ids_in(lake, "orders") == list(range(1, 14))
        for hidden in ["pg_authid", "pg_catalog.pg_file_settings", "t; DROP TABLE t"]:
            service.ingest("failed", table="lake.db.x", source="shop", **{"from": hidden})
        assert not lake.catalog.table_exists("db.x")


def test_promtool_accepts_the_metrics_and_a_webhook_gets_every_event(lake):
    table, calls, heard = lake.catalog.create_table('db.a"b', SCHEMA, properties=EAGER), [], []
    for number in range(3):
        table.append(ids(number))

    def hook(call):
        calls.append((call.path, call.headers["Authorization"]))
        if len(calls) in (2, 3):
            return Answer(500)
        heard.append(json.loads(call.body))
        return Answer(204)

    with proxy("", hook) as url:
        more = f'[service.listeners.hook]\ntype = "webhook"\nurl = "{url}/in?k=1"\ntoken = "t0"'
        with serve(lake, more=more) as service:
            eventually(lambda: any(event["operation"] == "replace" for event in heard))
            assert heard == service.get("/events?after=0")[: len(heard)]
            assert set(calls) == {("/in?k=1", "Bearer t0")}
            text = service.http.get(f"{service.url}/metrics").text
    promtool = [TOOLS / "promtool" / "usr" / "bin" / "promtool", "check", "metrics"]
    checked = subprocess.run(promtool, input=text, text=True, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    labels = r'catalog="lake",database="db",table="a\"b"'
    assert f"amoro_table_summary_data_files{{{labels}}} 1\n" in text
    assert f'amoro_table_optimizing_process_total_count{{{labels},group="default"}} 1\n' in text
