"""A driver that dies when half of its tasks have come back."""

import signal
import subprocess
import sys

import pytest
from keyed_tables import FORMATS, contents, fragmented

DRIVER = """
import os, signal, sys, time
from pyspark.sql import SparkSession
from amoro.spark import _scale, distribute

def half_and_then_death(*arguments, dispatch=_scale._dispatch):
    answers = list(dispatch(*arguments))
    yield from answers[: len(answers) // 2]
    time.sleep(2)
    os.killpg(0, signal.SIGKILL)

_scale._dispatch = half_and_then_death
spark = SparkSession.builder.master(sys.argv[1]).getOrCreate()
distribute(spark, sys.argv[2], commit_every=1).optimize("full")
"""


@pytest.mark.parametrize("format", FORMATS)
def test_the_table_is_whole_and_another_run_finishes_the_job(cluster, tmp_path, format):
    table = fragmented(tmp_path / "t", format)
    expected, files, stored = contents(table), len(table.files()), set(tmp_path.rglob("*.parquet"))
    command = [sys.executable, "-c", DRIVER, cluster.url, tmp_path / "t"]
    assert subprocess.run(command, start_new_session=True).returncode == -signal.SIGKILL
    assert set(tmp_path.rglob("*.parquet")) > stored and contents(table) == expected
    # The other two commit a plan whole.
    assert (len(table.files()) < files) == (format in ("iceberg", "paimon"))

    assert table.optimize("full").outcome == "committed"
    table.remove_orphans(older_than="0s", force=True)
    assert contents(table) == expected
    assert table.optimize("full").outcome == "nothing-to-do"
