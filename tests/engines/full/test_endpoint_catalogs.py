"""All that a catalog must do, through the service's endpoint, with amoro itself as a client."""

import pytest
import scenarios
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import RESTError

from harness.jvm import metastore
from harness.lake import Client, Lake, postgres
from harness.service import serve


def everything(behind):
    with serve(behind) as service:
        options = {"type": "rest", "uri": f"{service.url}/catalogs/lake"}
        client = Client(behind.folder, options)
        scenarios.everything(client, load_catalog("lake", **options), scenarios.on_disk)


def test_postgres(tmp_path):
    with postgres() as port:
        everything(Lake(tmp_path, port))


def test_hive(tmp_path):
    with metastore(tmp_path) as uri:
        warehouse = f"file://{tmp_path}/warehouse"
        everything(Client(tmp_path, {"type": "hive", "uri": uri, "warehouse": warehouse}))


def test_a_rest_catalog_is_not_served_again(tmp_path):
    with serve(Lake(tmp_path)) as first:
        (tmp_path / "second").mkdir()
        client = Client(tmp_path / "second", {"type": "rest", "uri": f"{first.url}/catalogs/lake"})
        with serve(client) as second, pytest.raises(RESTError, match="type `rest`"):
            load_catalog("lake", type="rest", uri=f"{second.url}/catalogs/lake")
