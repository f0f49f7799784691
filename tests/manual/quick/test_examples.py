"""Runs the examples that need no server. Some pages also have their results checked."""

import pytest
import sample
from accounts import Account, blocks_of, pages_of

from harness.service import eventually

TOKEN = "PASTE-THE-TOKEN-HERE"


def follow(reader, page):
    return reader.follow(blocks_of(Account.QUICK, page))


def readme(reader, page):
    follow(reader, page)
    for table in (reader.lake / "db/orders", "prod.db.orders"):
        assert reader.amoro("inspect", table)["data_files"] == 1


def actions(reader, page):
    assert "in 1 table" in follow(reader, page)


def endpoint(reader, page):
    reader.serve(AMORO_ADMIN_TOKEN=TOKEN)
    assert follow(reader, page) == f"[({sample.ROWS},)]"
    assert len(reader.names["orders"]) == sample.ROWS


def jobs(reader, page):
    maintenance, *ingestion = blocks_of(Account.QUICK, page)
    reader.follow([maintenance])
    eventually(lambda: reader.amoro("inspect", "prod.db.orders")["data_files"] == 1)
    reader.follow(ingestion)
    eventually(lambda: reader.amoro("scan", "prod.db.orders", "--where=id = 100"), 60)
    assert "failed" not in {job["state"] for job in reader.get("jobs")["items"]}


def python(reader, page):
    follow(reader, page)
    assert reader.names["report"].files_removed == sample.FRAGMENTS
    assert reader.amoro("scan", "prod.db.orders", "--where=id = 1")[0]["total"] == 9.5


def sql(reader, page):
    follow(reader, page)
    assert len(reader.amoro("scan", "prod.shop.orders", "--branch=audit")) == 8


CHECKED = {
    "README.md": readme,
    "docs/actions.md": actions,
    "docs/catalog-endpoint.md": endpoint,
    "docs/jobs.md": jobs,
    "docs/python.md": python,
    "docs/sql.md": sql,
}


@pytest.mark.parametrize("page", sorted({*pages_of(Account.QUICK), *CHECKED}))
def test_a_page_s_examples_run_in_order(reader, page):
    CHECKED.get(page, follow)(reader, page)
