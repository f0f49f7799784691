"""Hive 2.3's own metastore."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import scenarios
from hive_metastore.ttypes import LockComponent, LockLevel, LockRequest, LockType, UnlockRequest
from pyiceberg.catalog import load_catalog

from harness.jvm import metastore
from harness.lake import Client


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hive")
    with metastore(folder) as uri:
        # The first address is dead, as when one of several metastores is down.
        client = Client(folder, {"type": "hive", "uri": f"thrift://127.0.0.1:9,{uri}"})
        yield (
            client,
            load_catalog("lake", type="hive", uri=uri, **{"hive.hive2-compatible": "true"}),
        )


def test_all_scenarios(hive):
    scenarios.everything(*hive, scenarios.on_disk)


def test_a_commit_waits_for_another_writers_lock(hive):
    client, catalog = hive
    scenarios.fragmented(client, "lake.locked.t")
    component = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, "locked", "t")
    with catalog._client as thrift:
        lock = thrift.lock(LockRequest([component], user="other", hostname="localhost"))
        waiting = subprocess.Popen(
            [*client.command, "optimize", "lake.locked.t"], stdout=subprocess.DEVNULL
        )
        time.sleep(3)
        assert waiting.poll() is None and len(client.amoro("snapshots", "lake.locked.t")) == 3
        thrift.unlock(UnlockRequest(lock.lockid))
    assert waiting.wait(30) == 0 and len(client.amoro("snapshots", "lake.locked.t")) == 4


def test_racing_writers_lose_nothing(hive):
    client, catalog = hive
    scenarios.fragmented(client, "lake.raced.t")
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda _: client.amoro("write", "lake.raced.t", client.folder / "in.parquet"),
                range(9),
            )
        )
    assert scenarios.ids(catalog.load_table("raced.t")) == [1, 2] + [3] * 10
