"""The package as its users call it. PyIceberg, Polars and DuckDB are on the other side."""

import contextlib
import datetime as dt
import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import time

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import amoro
from amoro import errors
from harness import ROOT
from harness.lake import Lake

FORMATS = ["iceberg", "paimon", "hudi", "mixed-iceberg"]
JSONLOG = ROOT / "target" / "debug" / "deps" / "libamoro_jsonlog.so"


def rows(ids, value="a"):
    return pa.table({"id": pa.array(ids, pa.int64()), "v": [value] * len(ids)})


def pairs(found):
    return sorted((row["id"], row["v"]) for row in pa.table(found).to_pylist())


@pytest.fixture(scope="module")
def sdk():
    return amoro.Amoro(plugins=JSONLOG)


@pytest.fixture
def table(sdk, tmp_path):
    table = sdk.create(tmp_path / "t", rows([0]).schema, format="iceberg")
    for id in range(3):
        table.write(rows([id]))
    return table


def test_a_pyiceberg_table_is_compacted_through_its_own_catalog(tmp_path):
    theirs = Lake(tmp_path).catalog.create_table("db.t", rows([0]).schema)
    for id in range(4):
        theirs.append(rows([id]))
    ours = amoro.open(theirs)
    assert (ours.inspect().health.advice, ours.optimize(dry_run=True).outcome) == (
        "minor",
        "planned",
    )
    report = ours.optimize()
    assert (report.outcome, report.files_removed, report.files_added) == ("committed", 4, 1)
    assert len(list(theirs.refresh().scan().plan_files())) == 1
    assert pairs(theirs.scan().to_arrow()) == pairs(rows(range(4)))
    assert json.loads(json.dumps(report.to_dict()))["tasks"][0]["data_files"] == 4


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_takes_writes_and_gives_rows_parts_and_changes(sdk, tmp_path, format):
    table = sdk.create(tmp_path / "t", rows([0]), format=format, key="id", partition_by=())
    table.write(rows(range(40)), "upsert", checkpoint=("me", 1))
    first = table.changes()
    assert len(pa.table(first)) == 40
    assert table.write(rows([99]), "upsert", checkpoint=("me", 1)).outcome == "nothing-to-do"
    table.write(pl.from_arrow(rows(range(30, 50), "b")), "upsert")
    table.write(rows([0]).select(["id"]), "delete")
    expected = pairs(rows(range(1, 30))) + pairs(rows(range(30, 50), "b"))
    assert pairs(table.scan()) == expected
    assert sorted(pair for n in range(3) for pair in pairs(table.scan(split=(n, 3)))) == expected
    changed = pa.table(table.changes(first.position))
    assert set(changed["id"].to_pylist()) == {0, *range(30, 50)}
    assert pa.table(table.changes(until=first.position)).num_rows == 40
    assert table.optimize("full", verify=True).outcome == "committed"
    assert pairs(table.scan(where="id >= 48")) == expected[-2:]


def test_a_plugin_s_format_works_alike(sdk, tmp_path):
    table = sdk.create(tmp_path / "t", rows([0]), format="jsonlog")
    for id in range(3):
        table.write(rows([id]))
    assert [len(pa.table(table.scan(split=(n, 3)))) for n in range(3)] == [1, 1, 1]
    assert table.optimize().files_removed == 3
    assert sdk.formats()[-1].source == str(JSONLOG.resolve())


def test_rows_cross_to_other_libraries_and_can_be_read_again(table):
    scanned = table.scan("id", where="id > 0")
    assert sorted(pl.DataFrame(scanned)["id"]) == [1, 2]
    assert duckdb.sql("SELECT sum(id) FROM scanned").fetchall() == [(3,)]
    table.write(duckdb.sql("SELECT 7::bigint AS id, 'd' AS v"))
    table.write(table.scan(where="id = 7"))
    assert pairs(table.scan(where="id = 7")) == [(7, "d")] * 2
    assert pairs(table.scan(snapshot=table.snapshots()[0].id)) == [(0, "a")]
    assert len(pa.table(table.scan(as_of=dt.datetime.now(dt.UTC)))) == 5
    assert pa.schema(table).names == ["id", "v"]


def test_every_action_has_a_dry_run(table, tmp_path):
    (tmp_path / "t" / "data" / "orphan.parquet").write_text("x")
    for action, arguments in [
        (table.rewrite_manifests, {}),
        (table.optimize, {"sort": "id DESC"}),
        (table.expire_snapshots, {"retain_last": 1}),
        (table.remove_orphans, {"older_than": dt.timedelta(0), "force": True}),
    ]:
        before = sorted(tmp_path.rglob("*"))
        assert action(**arguments, dry_run=True).outcome == "planned"
        assert sorted(tmp_path.rglob("*")) == before
        assert action(**arguments).outcome == "committed"
    assert table.remove_dangling_deletes(dry_run=True).outcome == "nothing-to-do"
    with pytest.raises(ValueError, match="months or minutes"):
        table.expire_data(column="id", older_than="6m")
    assert "as times" in table.expire_data(column="id", older_than="3d", dry_run=True).notes[0]
    assert (len(table.snapshots()), len(table.files()), table.partitions()[0].data_records) == (
        1,
        1,
        3,
    )


def test_catalogs_sql_and_maintain(tmp_path):
    defaults = {"self-optimizing.minor.trigger.file-count": 2}
    entry = {"format": "iceberg", "type": "filesystem", "warehouse": tmp_path}
    sdk = amoro.Amoro(catalogs={"lake": entry | {"table-defaults": defaults}}, memory="64MiB")
    for name in ["lake.db.bad", "lake.db.good"]:
        table = sdk.create(name, rows([0]), format="iceberg")
        table.write(rows([1]))
        sdk.sql(f"INSERT INTO {name} VALUES (2, 'b')")
    assert sdk.tables("lake") == ["lake.db.bad", "lake.db.good"]
    next((tmp_path / "db" / "bad" / "data").iterdir()).write_text("damaged")
    with pytest.raises(errors.CorruptError, match="lake.db.bad: optimize") as raised:
        sdk.maintain("lake")
    outcomes = [one.outcome for one in raised.value.results if one.action == "optimize"]
    assert outcomes == ["failed", "committed"]
    assert pa.table(sdk.sql("SELECT count(*) AS n FROM lake.db.good")).to_pylist() == [{"n": 2}]
    assert pickle.loads(pickle.dumps(raised.value)).report.outcome == "failed"


def test_results_display_in_a_notebook_with_markup_as_text(sdk, tmp_path):
    table = sdk.create(tmp_path / "t", rows([0]), format="iceberg", partition_by="v")
    table.write(rows([1], "<img src=x>"))
    for result in [table.inspect(), table.files(), table.partitions(), table.snapshots()]:
        assert "<table>" in result._repr_html_() and "<img" not in result._repr_html_()
    assert "&lt;img src=x&gt;" in table.files()._repr_html_()


@pytest.mark.parametrize(
    ("call", "exception"),
    [
        (lambda table: table.optimize("fast"), errors.InvalidInputError),
        (lambda table: table.optimize(where=3), errors.InvalidInputError),
        (lambda table: table.optimize(sort="id", zorder="v"), ValueError),
        (lambda table: table.optimize(dry_run="no"), ValueError),
        (lambda table: table.optimize(commit_every=-1), ValueError),
        (lambda table: table.optimize(full=True), TypeError),
        (lambda table: table.expire_snapshots(older_than=3), TypeError),
        (lambda table: table.expire_snapshots(older_than=dt.timedelta(-1)), ValueError),
        (lambda table: table.remove_orphans(older_than="1h"), amoro.AmoroError),
        (lambda table: table.expire_snapshots(snapshots=[]), ValueError),
        (lambda table: table.write(pa.chunked_array([[{"id": 1}, None]])), ValueError),
        (lambda table: table.scan("nope"), amoro.AmoroError),
        (lambda table: table.scan(split=(3, 3)), ValueError),
        (lambda table: table.write([{"id": 1}]), TypeError),
        (lambda table: table.write(pa.table({"id": ["x"]})), errors.InvalidInputError),
        (lambda table: table.run("polish"), errors.UnsupportedError),
        (lambda table: amoro.open("/no/such/table"), errors.NotFoundError),
        (lambda table: amoro.open(None), TypeError),
        (lambda table: amoro.Amoro(threads=0), ValueError),
        (lambda table: amoro.Amoro(catalogs={"c": {"type": "sql"}}), ValueError),
    ],
)
def test_a_mistake_is_an_ordinary_exception_and_changes_nothing(table, call, exception):
    with pytest.raises(exception):
        call(table)
    assert len(table.snapshots()) == 3


@pytest.fixture
def on_signal():
    """A job in the background starts with Ctrl-C ignored."""
    before = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, before)


def test_a_signal_s_exception_stops_a_read(sdk, on_signal):
    def time_out(*_):
        raise TimeoutError

    on_signal(time_out)
    counting = "SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 1000000"
    slow = sdk.sql(f"WITH RECURSIVE n AS ({counting}) SELECT max(i) FROM n")
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(TimeoutError):
        with contextlib.suppress(pa.ArrowException):
            pa.table(slow)
        time.sleep(0.1)


def test_a_write_lets_other_threads_run_and_stops_on_ctrl_c(table, tmp_path, on_signal):
    on_signal(signal.default_int_handler)

    def endless():
        yield from rows([5]).to_batches()
        signal.raise_signal(signal.SIGINT)
        for _ in range(3000):
            time.sleep(0.01)
            yield from rows([6]).to_batches()

    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        table.write(pa.RecordBatchReader.from_batches(rows([0]).schema, endless()))
    assert sorted(tmp_path.rglob("*")) == before
    assert table.optimize().outcome == "committed"


def test_a_compaction_tells_its_progress_and_stops_when_that_raises(tmp_path):
    heard = []

    def stop(done, planned):
        heard.append((threading.current_thread(), 0 <= done <= planned))
        raise KeyboardInterrupt

    table = amoro.Amoro(progress=stop, threads=1).create(tmp_path, rows([0]), format="iceberg")
    for start in range(3):
        table.write(rows(range(start, 900_000, 3)))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        table.optimize(sort="id DESC")
    assert heard == [(threading.main_thread(), True)] and sorted(tmp_path.rglob("*")) == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_a_table_is_refused_and_can_be_opened_again(table, tmp_path):
    amoro.open(tmp_path / "t")

    def child():
        with pytest.raises(ValueError, match="forked"):
            table.snapshots()
        assert amoro.open(tmp_path / "t").optimize().outcome == "committed"

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert (process.exitcode, len(table.files())) == (0, 1)


def test_the_package_has_the_command(table, tmp_path):
    command = [sys.executable, "-m", "amoro", "--json", "optimize"]
    where = {"cwd": ROOT / "amoro-python" / "python", "capture_output": True}
    done = subprocess.run([*command, tmp_path / "t"], **where)
    assert (done.returncode, json.loads(done.stdout)["files_removed"]) == (0, 3)
    assert subprocess.run(command, **where).returncode == 2


def test_a_dry_run_shows_its_plan(tmp_path):
    table = amoro.Amoro().create(tmp_path / "t", pa.table({"n": [0]}), format="iceberg")
    for n in range(3):
        table.write(pa.table({"n": [n]}))
    assert "tasks=<1 on 3 files" in repr(table.optimize(dry_run=True))
    assert repr(table.optimize()).startswith("Report(outcome='committed', files_removed=3,")
