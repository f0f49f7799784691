"""What each page shows while it loads, when that fails, and when there is nothing."""

import re

import pytest
from browsing import button, card, link, row, table_path
from playwright.sync_api import expect
from sample_lake import ORDERS, catalog

from harness.lake import Client
from harness.service import serve

# Each page, the request that it waits for, and a text that only the answer brings.
PAGES = [
    ("/", "tables", ORDERS),
    (table_path(ORDERS), "tables/[^/]+", "region=eu"),
    (table_path(ORDERS, "partitions"), "tables/.+/partitions", "region=eu"),
    (table_path(ORDERS, "files"), "tables/.+/files", ".parquet"),
    (table_path(ORDERS, "snapshots"), "tables/.+/snapshots", "append"),
    (table_path(ORDERS, "refs"), "tables/.+/refs", "audited"),
    (table_path(ORDERS, "history"), "tables/.+/history", "add column coupon"),
    (table_path(ORDERS, "compact"), "schedules", "No schedules"),
    ("/jobs", "jobs", "lake.raw.clicks"),
    ("/jobs/JOB", r"jobs/\d+", "Records inserted"),
    ("/jobs/new", "sources", "Ordering field"),
    ("/templates", "templates", "tidy"),
    ("/groups", "groups", "default"),
    ("/catalogs", "catalogs", "mixed-iceberg"),
    ("/lineage", "lineage", "clicks-*.parquet"),
    ("/events", "events", "lake."),
    ("/sql", "status", "No results yet"),
]


@pytest.mark.parametrize(("path", "asked", "text"), PAGES, ids=[path for path, *_ in PAGES])
def test_a_page_loads_fails_and_recovers(page, visit, path, asked, text):
    held, main = [], page.get_by_role("main")
    pattern = re.compile(rf"/api/v1/{asked}(\?|$)")
    page.route(pattern, lambda route: held.append(route))
    with page.expect_request(pattern):
        visit(path)
    expect(page.get_by_role("status").first).to_have_text("Loading…")
    expect(main).not_to_contain_text(text)

    problem = {"kind": "storage", "message": "the <b>store</b> is down"}
    while not held:
        page.wait_for_timeout(10)
    held[0].fulfill(status=502, json=problem)
    expect(page.get_by_role("alert").first).to_contain_text(problem["message"])

    for route in held[1:]:
        route.continue_()
    page.unroute(pattern)
    button(page, "Try again").first.click()
    expect(main).to_contain_text(text)
    expect(page.get_by_role("alert")).to_have_count(0)

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_failed_refresh_keeps_the_last_answer(page, visit):
    visit("/")
    expect(row(page, ORDERS)).to_be_visible()
    page.route("**/api/v1/**", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("out of date. The service does not answer")
    expect(row(page, ORDERS)).to_be_visible()


def test_what_does_not_exist_is_named(page, visit):
    for path, message in [(table_path("lake.sales.nothing"), "nothing"), ("/jobs/9999", "9999")]:
        visit(path)
        expect(page.get_by_role("alert")).to_contain_text(message)
    visit("/nowhere")
    expect(page.get_by_text("There is no such page")).to_be_visible()


def test_an_empty_table(page, visit):
    visit(table_path("lake.sales.empty"))
    expect(card(page, "File sizes")).to_contain_text("No data files")
    expect(card(page, "Partition skew")).to_contain_text("Not partitioned")
    for tab in ["Partitions", "Files", "Snapshots", "Refs"]:
        link(page, tab).click()
        expect(card(page, tab)).to_contain_text(f"No {tab.lower()}")
    link(page, "History").click()
    expect(card(page, "Optimizing history")).to_contain_text("The table records none")
    expect(card(page, "Jobs")).to_contain_text("No jobs yet")
    link(page, "Compact").click()
    button(page, "Preview").click()
    expect(card(page, "Preview")).to_contain_text("Nothing to do")


def test_an_empty_lake(page, tmp_path):
    with serve(Client(tmp_path, catalog(tmp_path, "lake"))) as service:
        service.call("PUT", "/groups/default", {"name": "default", "threads": 1, "stopped": True})
        service.call("DELETE", "/groups/default", status=204)
        page.goto(service.url)
        for section, text in {
            "Jobs": "No jobs yet",
            "Templates": "No templates yet",
            "Groups": "No groups",
            "Catalogs": "No sources",
            "Lineage": "No lineage yet",
            "Events": "No events yet",
            "SQL": "No results yet",
            "Lake": "No tables yet",
        }.items():
            link(page, section).click()
            expect(page.get_by_text(text)).to_be_visible()
