"""Compactions on a real standalone cluster, beside local ones on twin tables."""

import json
import shutil
import signal
import threading

import pyarrow as pa
import pytest

import amoro
from amoro.spark import _executor, _scale, distribute
from harness.lake import Lake
from harness.service import eventually

FORMATS = ["iceberg", "paimon", "hudi", "mixed-iceberg"]


@pytest.fixture(scope="module")
def spark(cluster):
    with cluster.session() as session:
        yield session


def rows(ids, tick):
    return pa.table({"id": ids, "part": [id % 6 for id in ids], "tick": [tick] * len(ids)})


def fragmented(folder, format):
    table = amoro.Amoro().create(
        folder, rows([0], 0), format=format, key=["id", "part"], partition_by="part"
    )
    for tick in range(3):
        table.write(rows(list(range(200 * tick, 200 * tick + 600)), tick), "upsert")
    table.write(rows(list(range(0, 1000, 7)), 0), "delete")
    return table


def contents(table):
    return pa.table(table.scan()).sort_by("id").to_pylist()


@pytest.mark.parametrize("format", FORMATS)
def test_the_cluster_gives_the_rows_of_a_local_run_also_when_a_worker_dies(
    cluster, spark, tmp_path, format
):
    local, steady, shaken = (fragmented(tmp_path / name, format) for name in "abc")
    expected = local.optimize("full")
    report = distribute(spark, steady).optimize("full", verify=True)
    assert (report.outcome, report.files_added) == ("committed", expected.files_added)

    tracker = spark.sparkContext.statusTracker()

    def kill_midway():
        def is_midway():
            stages = map(tracker.getStageInfo, tracker.getActiveStageIds())
            return any(
                stage and stage.numActiveTasks and stage.numCompletedTasks for stage in stages
            )

        eventually(is_midway)
        cluster.kill_last()

    # It is given a task and holds it, so the job cannot end before the kill.
    cluster.signal_last(signal.SIGSTOP)
    killer = threading.Thread(target=kill_midway)
    killer.start()
    assert distribute(spark, shaken).optimize("full").outcome == "committed"
    killer.join()
    assert len(cluster.processes) == 2
    cluster.add_worker()
    eventually(lambda: spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3)
    assert contents(steady) == contents(shaken) == contents(local)
    assert len(shaken.files()) == len(local.files())
    assert shaken.optimize("full").outcome == "nothing-to-do"


def test_one_partition_makes_many_tasks_and_partial_commits_keep_what_is_done(spark, tmp_path):
    lake = Lake(tmp_path)
    sizes = {"self-optimizing.max-file-count": "2"}
    theirs = lake.catalog.create_table("db.t", rows([0], 0).schema, properties=sizes)
    for id in range(20):
        theirs.append(rows([id], 0))
    config = lake.command[lake.command.index("--config") + 1]
    table = distribute(spark, amoro.Amoro(config).open("lake.db.t"), commit_every=1)
    broken = table.files()[0].path.removeprefix("file://")
    shutil.move(broken, tmp_path / "away")
    with pytest.raises(amoro.AmoroError) as raised:
        table.optimize()
    report = raised.value.report
    assert (report.outcome, len(report.tasks), report.commits) == ("partial", 10, 9)
    shutil.move(tmp_path / "away", broken)
    table.optimize()
    assert sorted(theirs.refresh().scan().to_arrow()["id"].to_pylist()) == list(range(20))


def test_no_secret_is_sent_and_another_version_is_refused(spark, tmp_path, monkeypatch):
    entry = {"format": "iceberg", "type": "filesystem", "warehouse": tmp_path}
    sdk = amoro.Amoro(catalogs={"lake": entry | {"s3.secret-access-key": "hunter2"}})
    table, sent = sdk.create("lake.db.t", rows([0], 0), format="iceberg"), []
    for id in range(2):
        table.write(rows([id], 0))
    dispatch = _scale._dispatch
    monkeypatch.setattr(_scale, "_dispatch", lambda *all: sent.append(all[1:]) or dispatch(*all))
    with pytest.raises(amoro.errors.NotFoundError, match="an executor needs"):
        distribute(spark, table).optimize()
    assert ".parquet" in json.dumps(sent, default=vars) and "hunter2" not in repr(sent)

    monkeypatch.setattr(_executor, "__version__", "99.0.0")
    with pytest.raises(amoro.errors.UnsupportedError, match=r"executor on \S+ has amoro 0.*99"):
        distribute(spark, tmp_path / "db" / "t").optimize()
    assert len(table.snapshots()) == 2
