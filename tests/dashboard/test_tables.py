import pyarrow as pa
from browsing import button, card, confirm, fact, field, link, row, table_path
from playwright.sync_api import expect
from sample_lake import FAILING, MARKUP, ORDERS, SKIPPING

from harness.lake import Lake
from harness.service import eventually, serve


def test_the_lake_is_worst_first_and_can_be_searched(page, visit):
    visit("/")
    names = page.locator("tbody a")
    expect(names.first).to_have_text(FAILING)
    expect(fact(page, "Failing")).to_have_text("1")
    scores = [int(score) for score in page.locator("tbody strong").all_inner_texts()[1:]]
    assert scores == sorted(scores) and scores[0] < scores[-1]

    field(page, "Catalog").select_option("fleet")
    expect(names).to_have_text(["fleet.rides.trips"])
    expect(row(page, "trips")).to_contain_text("hudi")
    field(page, "Search tables").fill("ORDERS")
    expect(page.get_by_text("No table matches")).to_be_visible()
    field(page, "Catalog").select_option("")
    expect(names).to_have_text([ORDERS])

    names.click()
    expect(page).to_have_title(f"{ORDERS} · amoro")
    page.go_back()
    expect(field(page, "Search tables")).to_have_value("ORDERS")


def test_a_long_list_has_pages(page, tmp_path):
    client = Lake(tmp_path)
    for number in range(52):
        client.catalog.create_table(f"db.t{number:02}", pa.schema([("id", pa.int64())]))
    with serve(client, {"refresh-interval": "1min"}) as service:
        eventually(lambda: service.get("/tables")["total"] == 52)
        page.goto(service.url)
        expect(page.locator("tbody a")).to_have_count(50)
        button(page, "Next").click()
        expect(page.locator("tbody a")).to_have_count(2)
        expect(button(page, "Next")).to_be_disabled()
        field(page, "Search tables").fill("t07")
        expect(page.locator("tbody a")).to_have_text(["lake.db.t07"])


def test_the_parts_of_a_table(page, visit):
    visit(table_path(ORDERS))
    expect(fact(page, "Data files").first).to_have_text("20")
    expect(card(page, "File sizes").get_by_role("listitem").first).to_contain_text("20")
    expect(card(page, "Partition skew")).to_contain_text("2.5 times the mean")

    link(page, "region=eu").click()
    expect(page.locator("tbody tr")).to_have_count(4)
    button(page, "Show all partitions").click()
    expect(page.locator("tbody tr")).to_have_count(20)

    link(page, "Snapshots").click()
    expect(row(page, "append")).to_have_count(4)
    expect(row(page, "append").first).to_contain_text("current")
    row(page, "append").last.get_by_role("link").click()
    expect(row(page, ".parquet")).to_have_count(5)

    link(page, "Schema").click()
    expect(row(page, "coupon")).to_contain_text("allowed")
    link(page, "Settings").click()
    settings = card(page, "Settings")
    expect(row(settings, "self-optimizing.target-size")).to_contain_text("256 MiBtable")
    expect(row(settings, "self-optimizing.enabled")).to_contain_text("falsecatalog")
    expect(row(settings, "self-optimizing.fragment-ratio")).to_contain_text("8default")


def test_tables_of_the_other_formats(page, visit):
    for table in ["stream.shop.carts", "fleet.rides.trips", "cdc.crm.accounts"]:
        visit(table_path(table))
        expect(page.get_by_role("heading", level=1)).to_have_text(table)
        expect(fact(page, "Key")).to_have_text("id")
        for tab in ["Partitions", "Files", "Snapshots"]:
            link(page, tab).click()
            expect(card(page, tab).get_by_role("cell").first).to_be_visible()
        link(page, "History").click()
        expect(card(page, "Recent events")).to_contain_text("found a table")
        expect(page.get_by_role("status")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_table_says_why_it_is_not_maintained(page, visit):
    visit(table_path(FAILING))
    expect(page.get_by_role("alert")).to_contain_text("no optimizer group `finance`")
    visit(table_path(SKIPPING))
    expect(page.get_by_role("note").filter(has_text="expire-snapshots")).to_contain_text("gc.")


def test_a_name_with_markup_is_only_text_and_can_be_compacted(page, visit):
    visit("/")
    field(page, "Search tables").fill("100%25 #1?a=b&c")
    expect(page.locator("tbody a")).to_have_text([MARKUP])
    link(page, MARKUP).click()
    link(page, "Files").click()
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(row(page, ".parquet")).to_have_count(10)

    link(page, "Compact").click()
    button(page, "Compact now").click()
    expect(fact(page, "Outcome")).to_have_text("committed")
    expect(fact(page, "Files removed")).to_have_text("10")
    link(page, MARKUP).click()
    expect(row(page, "minor compaction").get_by_role("cell").nth(1)).to_have_text("1")
    link(page, "History").click()
    expect(row(card(page, "Jobs"), "optimize")).to_contain_text("completed")
    expect(row(card(page, "Recent events"), "submitted optimize")).to_be_visible()
    expect(card(page, "Optimizing history").locator("tbody tr")).to_have_count(1)
    for section in ["Jobs", "Events"]:
        link(page, section).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(section)
        expect(link(page, MARKUP).first).to_be_visible()
        expect(page.locator("img")).to_have_count(0)


def test_a_strategy_is_previewed_and_run(page, visit, lake, service):
    lake.add("lake.scratch.sorted", "--partition-by", "region", writes=2)
    visit(table_path("lake.scratch.sorted", "compact"))
    field(page, "Full").check()
    field(page, "Z-order").check()
    field(page, "Columns").fill("id, nope")
    button(page, "Preview").click()
    expect(card(page, "Preview").get_by_role("alert")).to_contain_text("nope")

    field(page, "Sort").check()
    field(page, "Columns").fill("bucket(4, id), ts DESC")
    field(page, "Filter").fill("region = 'eu'")
    expect(card(page, "Preview")).to_contain_text("No preview yet")
    button(page, "Preview").click()
    expect(card(page, "Preview").locator("tbody tr")).to_contain_text(["region=eu"])
    assert service.get("/tables/lake.scratch.sorted/snapshots")["total"] == 2

    button(page, "Compact now").click()
    expect(fact(page, "Outcome")).to_have_text("committed")
    expect(fact(page, "Files removed")).to_have_text("2")
    spec = service.get("/jobs?table=lake.scratch.sorted")["items"][-1]["spec"]
    assert (spec["mode"], spec["sort"]) == ("full", ["bucket(4, id)", "ts DESC"])


def test_a_schedule_is_added_and_removed_and_refreshes_keep_what_is_typed(page, visit):
    visit(table_path(SKIPPING, "compact"))
    field(page, "Major").check()
    field(page, "On a schedule").check()
    field(page, "Every").fill("6")
    with page.expect_response("**/api/v1/schedules*"):
        pass
    page.keyboard.type("h")
    page.keyboard.press("Enter")
    expect(row(card(page, "Schedules"), "optimize · major")).to_contain_text("in 6 h")
    button(page, "Remove").click()
    confirm(page, "Remove")
    expect(card(page, "Schedules")).to_contain_text("No schedules")
