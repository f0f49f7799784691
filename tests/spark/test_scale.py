"""Compactions on a real standalone cluster, beside local ones on twin tables."""

import json
import shutil
import signal
import threading

import pytest
from keyed_tables import FORMATS, contents, fragmented, rows

import amoro
from amoro.spark import _executor, _scale, distribute, submit
from harness.lake import Client, Lake
from harness.proxy import Answer, proxy
from harness.servers import aws, minio
from harness.service import eventually, serve


@pytest.fixture(scope="module")
def spark(cluster):
    with cluster.session() as session:
        yield session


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
    table = distribute(spark, amoro.Amoro(lake.config).open("lake.db.t"), commit_every=1)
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


def test_each_executor_gets_vended_credentials_of_its_own(spark, tmp_path):
    vended, writers = [], set()

    def vend(call):
        answer = call.forward()
        if call.method != "GET" or "/tables/" not in call.path:
            return answer
        role = aws("sts", s3).assume_role(
            RoleArn="arn:minio:iam:::role/any", RoleSessionName="test"
        )
        vended.append(role["Credentials"]["AccessKeyId"])
        config = {
            "s3.access-key-id": role["Credentials"]["AccessKeyId"],
            "s3.secret-access-key": role["Credentials"]["SecretAccessKey"],
            "s3.session-token": role["Credentials"]["SessionToken"],
        }
        return Answer.of(json.loads(answer.body) | {"config": config})

    def watch(call):
        if call.method == "PUT" and call.path.endswith(".parquet"):
            writers.add(call.headers["Authorization"].split("Credential=")[1].split("/")[0])
        return call.forward()

    with minio(tmp_path / "minio") as s3:
        stored = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": "s3://lake/w"}
        owner = Client(tmp_path, {"type": "sql", "s3.endpoint": s3} | stored)
        table = amoro.Amoro(owner.config).create(
            "lake.db.t",
            rows([0], 0),
            format="iceberg",
            partition_by="part",
            properties={"self-optimizing.enabled": False},
        )
        for tick in range(2):
            table.write(rows(list(range(12 * tick, 12 * tick + 12)), tick))
        expected = contents(table)
        with (
            serve(owner) as service,
            proxy(service.url, vend) as catalog,
            proxy(s3, watch) as store,
        ):
            keys = {"s3.access-key-id": "own", "s3.secret-access-key": "wrong"}
            entry = {"type": "rest", "uri": f"{catalog}/catalogs/lake", "s3.endpoint": store}
            opened = amoro.Amoro(Client(tmp_path, entry | keys).config).open("lake.db.t")
            of_driver = set(vended)
            assert distribute(spark, opened).optimize().files_added == 6
        assert len(writers) > 1 and writers <= set(vended) - of_driver
        assert contents(table) == expected


def test_a_clustering_is_refused_where_spark_speculates(spark, tmp_path, monkeypatch):
    settings = spark.sparkContext.getConf().set("spark.speculation", "true")
    monkeypatch.setattr(spark.sparkContext, "getConf", lambda: settings)
    table = fragmented(tmp_path / "t", "hudi")
    expected = contents(table)
    with pytest.raises(amoro.errors.UnsupportedError, match="spark.speculation=false"):
        distribute(spark, table).optimize(sort="tick")
    assert table.optimize(sort="tick").outcome == "committed" and contents(table) == expected


def test_a_stopped_run_reports_what_it_had_committed(spark, tmp_path, monkeypatch, capsys):
    def two_and_then_a_stop(*arguments, dispatch=_scale._dispatch):
        answers = dispatch(*arguments)
        yield from [one for one in answers if json.loads(one[1])["output"]["work"]["rows_written"]][
            :2
        ]
        raise KeyboardInterrupt

    table = fragmented(tmp_path / "t", "iceberg")
    before = len(table.files())
    monkeypatch.setattr(_scale, "_dispatch", two_and_then_a_stop)
    monkeypatch.setattr("sys.argv", ["submit", str(tmp_path / "t"), "--mode=full"])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(spark, "stop", lambda: None)
    assert submit.main() == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["outcome"], report["files_added"]) == ("partial", 2)
    assert len(table.files()) == before - report["files_removed"] + 2
