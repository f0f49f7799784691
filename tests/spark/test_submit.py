"""spark-submit, by hand and from the service."""

import json
import subprocess
import sys

import pyarrow as pa

from harness.cluster import SUBMIT
from harness.lake import Lake
from harness.service import eventually, serve


def fragmented(lake, **properties):
    table = lake.catalog.create_table("db.t", pa.schema({"id": pa.int64()}), properties=properties)
    for id in range(4):
        table.append(pa.table({"id": [id]}))
    return table


def is_compacted(table):
    scan = table.refresh().scan()
    assert sorted(scan.to_arrow()["id"].to_pylist()) == [0, 1, 2, 3]
    return len(list(scan.plan_files())) == 1


def test_the_entry_point_compacts_and_prints_its_report(cluster, tmp_path):
    table = fragmented(lake := Lake(tmp_path))
    entry = subprocess.check_output([sys.executable, "-m", "amoro.spark"], text=True).strip()
    command = [SUBMIT, "--master", cluster.url, entry, "lake.db.t", "--config", lake.config]
    printed = subprocess.check_output(command, text=True)
    assert json.loads(printed.splitlines()[-1])["files_removed"] == 4 and is_compacted(table)


def test_a_spark_group_s_jobs_are_killed_logged_and_counted(cluster, tmp_path):
    table = fragmented(lake := Lake(tmp_path), **{"self-optimizing.group": "big"})
    settings = {"spark.submit": str(SUBMIT), "spark.masters": [cluster.url, "nonsense"]}
    job = {"kind": "maintenance", "table": "lake.db.t", "action": "optimize"}
    with serve(lake, settings) as service:
        group = {"name": "big", "kind": "spark", "threads": 1}
        service.post("/groups", group | {"spark": {"master": "spark://127.0.0.1:9"}}, status=403)
        service.post("/groups", group | {"spark": {"executors": 2, "memory": "256MiB"}})

        # No worker has that many cores, so it waits until it is killed.
        service.post("/jobs", job | {"spark": {"cores": 64}})
        eventually(lambda: "0% of" in str(service.get("/jobs/1/logs")))
        service.post("/jobs/1/kill")
        assert service.ended(1, "failed")["killed"] and not is_compacted(table)

        service.post("/jobs", job | {"spark": {"master": "nonsense"}})
        assert "without a report" in service.ended(2, "failed")["error"]
        assert "Master must" in str(service.get("/jobs/2/logs"))

        metrics = service.ended(service.post("/jobs", job)["id"])["metrics"]
        assert (metrics["files_removed"], metrics["files_added"]) == (4, 1) and is_compacted(table)
