import json
import re

from browsing import button, card, confirm, fact, field, link, row
from playwright.sync_api import expect
from sample_lake import load


def test_an_ingestion_is_submitted_followed_killed_and_restarted(page, visit, lake):
    lake.file("live-1.parquet", 10)
    visit("/jobs")
    link(page, "New job").click()
    field(page, "Table").fill("nowhere.raw.live")
    field(page, "Source").select_option(label="landing (files)")
    field(page, "From").fill("live-*.parquet")
    field(page, "Key").fill("id")
    page.get_by_label("Continuous").check()
    field(page, "Time between commits").fill("200ms")
    button(page, "Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("no catalog `nowhere`")
    field(page, "Table").fill("lake.raw.live")
    button(page, "Submit").click()
    expect(fact(page, "Records inserted")).to_have_text("10")

    lake.file("live.tmp", 5, first=10).rename(lake.landing / "live-2.parquet")
    expect(page.get_by_role("log")).to_contain_text("live-2.parquet")
    expect(page.get_by_role("log").get_by_text("live-1.parquet")).to_have_count(1)
    button(page, "Kill").click()
    confirm(page, "Kill")
    button(page, "Restart").click()
    confirm(page, "Restart")
    expect(fact(page, "Attempts")).to_have_text("2")
    expect(fact(page, "Records inserted")).to_have_text("15")
    button(page, "Kill").click()
    confirm(page, "Kill")

    link(page, "Jobs").click()
    field(page, "State").select_option("failed")
    expect(page.locator("tbody tr")).to_contain_text(["killed"])
    field(page, "Kind").select_option("maintenance")
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_a_wipe_needs_the_tables_name(page, visit, service):
    table = "lake.raw.wiped"
    job = load(service, table, "landing", "clicks-1.parquet")
    old = service.get(f"/tables/{table}/snapshots")["items"][-1]["id"]
    visit(f"/jobs/{job}")
    button(page, "Wipe and restart").click()
    typed = field(page, "Type the table's name to confirm")
    typed.fill("lake.raw.wipe")
    expect(button(page.get_by_role("dialog"), "Wipe and restart")).to_be_disabled()
    page.keyboard.press("Escape")
    expect(button(page, "Wipe and restart")).to_be_focused()

    page.keyboard.press("Enter")
    expect(typed).to_be_empty()
    typed.fill(table)
    confirm(page, "Wipe and restart")
    expect(fact(page, "Attempts")).to_have_text("2")
    service.ended(job)
    assert old not in [one["id"] for one in service.get(f"/tables/{table}/snapshots")["items"]]


def test_a_clone_shows_in_the_lineage(page, visit):
    visit("/jobs/JOB")
    button(page, "Clone").click()
    field(page, "Table").fill("lake.raw.<i>twin")
    confirm(page, "Clone")
    expect(link(page, "lake.raw.<i>twin")).to_be_visible()
    expect(fact(page, "Records inserted")).to_have_text("30")

    link(page, "Lineage").click()
    graph = page.get_by_role("figure")
    expect(link(graph, "lake.raw.<i>twin")).to_be_visible()
    chain = ["clicks-*.parquet", "lake.raw.clicks", "lake.web.clicks"]
    lefts = [graph.get_by_text(name, exact=True).bounding_box()["x"] for name in chain]
    assert lefts[0] < lefts[1] < lefts[2]
    link(graph, "lake.web.clicks").click()
    expect(page).to_have_title("lake.web.clicks · amoro")


def test_a_template_is_saved_exported_imported_run_and_removed(page, visit, tmp_path):
    visit("/jobs/new")
    field(page, "Maintenance").check()
    field(page, "Table").fill("lake.sales.customers")
    field(page, "Filter").fill("id > 0")
    field(page, "Action").select_option("expire-snapshots")
    field(page, "Older than").fill("7d")
    field(page, "Snapshots to keep").fill("5")
    button(page, "Preview").click()
    expect(card(page, "Preview")).to_contain_text("Nothing to do")
    button(page, "Save as template").click()
    field(page, "Name").fill("weekly expiry")
    confirm(page, "Save")

    with page.expect_download() as started:
        button(row(page, "weekly expiry"), "Export").click()
    file = tmp_path / started.value.suggested_filename
    started.value.save_as(file)
    assert json.loads(file.read_text())["job"] == {
        "kind": "maintenance",
        "table": "lake.sales.customers",
        "action": "expire-snapshots",
        "older_than": "7d",
        "retain_last": 5,
    }
    button(row(page, "weekly expiry"), "Remove").click()
    confirm(page, "Remove")
    expect(row(page, "weekly expiry")).to_have_count(0)

    button(page, "Import").click()
    field(page, "File").set_input_files({"name": "a.json", "mimeType": "", "buffer": b"<"})
    button(page.get_by_role("dialog"), "Import").click()
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    field(page, "Name").clear()
    field(page, "File").set_input_files(file)
    confirm(page, "Import")
    button(row(page, "weekly expiry"), "Run").click()
    confirm(page, "Run")
    expect(page).to_have_url(re.compile(r"/jobs/\d+$"))
    expect(fact(page, "Outcome")).to_have_text("nothing to do")
