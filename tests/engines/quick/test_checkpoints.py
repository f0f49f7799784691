"""Other engines read tables that hold our checkpoints, one of which came with no rows."""

import pyarrow.parquet as pq
import pytest
from hudi_tables import COLUMNS, create, rows

from harness.hudi import HudiClient, rust
from harness.paimon import PaimonClient, PeerTable, pypaimon
from harness.peers import FormatClient, ordered, plain

EXPECTED = ordered(plain(rows(range(20))))


class IcebergClient(FormatClient):
    format = "iceberg"


def ingest(client, table):
    steps = [(1, range(10)), (1, range(10)), (2, range(10, 20)), (3, [])]
    reports = [client.write(table, rows(ids), f"--checkpoint=w:{id}") for id, ids in steps]
    outcomes = [report["outcome"] for report in reports]
    assert outcomes == ["committed", "nothing-to-do", "committed", "committed"]


def test_pyiceberg(lake):
    client = IcebergClient(
        lake.folder, {"type": "sql", "uri": lake.uri, "warehouse": lake.warehouse}
    )
    client.create("lake.db.t", rows([]))
    ingest(client, "lake.db.t")
    assert ordered(plain(lake.catalog.load_table("db.t").scan().to_arrow())) == EXPECTED


def test_pypaimon(tmp_path):
    client = PaimonClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})
    client.create("lake.db.t", rows([]))
    ingest(client, "lake.db.t")
    pq.write_table(rows([20]), tmp_path / "theirs.parquet")
    with pypaimon(tmp_path) as python:
        table = PeerTable(python, {"warehouse": str(tmp_path)}, "t")
        assert table.rows() == EXPECTED
        table("write", file=str(tmp_path / "theirs.parquet"))
    assert client.amoro("inspect", "lake.db.t")["profile"]["checkpoints"] == {"w": 3}


@pytest.mark.parametrize(("version", "kind"), [(6, "cow"), (9, "mor")])
def test_hudi_rs(tmp_path, version, kind):
    client = HudiClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})
    create(client, tmp_path / "t", version, kind)
    ingest(client, tmp_path / "t")
    assert rust.read(tmp_path / "t", COLUMNS) == EXPECTED
