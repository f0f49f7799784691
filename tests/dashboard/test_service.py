"""Groups, catalogs, events, tokens and the standby."""

from browsing import button, card, confirm, fact, field, link, row, table_path
from playwright.sync_api import expect
from sample_lake import ORDERS, SampleLake, catalog, load

from harness.lake import Client, postgres
from harness.service import eventually, serve

ADMIN, READ = "admin-0123456789abcdef", "read-0123456789abcdef"


def test_a_group_is_added_edited_stopped_and_removed(page, visit, service):
    visit("/groups")
    button(page, "Add group").click()
    field(page, "Name").fill("night shift")
    confirm(page, "Save")
    group = row(page, "night shift")
    button(group, "Edit").click()
    field(page, "Threads").fill("7")
    field(page, "Balanced").check()
    confirm(page, "Save")
    expect(group).to_contain_text("0 of 7balanced")

    button(group, "Remove").click()
    button(page.get_by_role("dialog"), "Remove").click()
    expect(page.get_by_role("alert")).to_contain_text("its optimizer runs; stop it first")
    confirm(page, "Cancel")
    for name, state in [("Stop", "stopped"), ("Start", "active"), ("Stop", "stopped")]:
        button(group, name).click()
        expect(group).to_contain_text(state)
    button(group, "Remove").click()
    confirm(page, "Remove")
    expect(group).to_have_count(0)


def test_a_catalog_is_refreshed_and_the_events_tell_of_it(page, visit, lake, service):
    visit("/catalogs")
    expect(fact(card(page, "lake"), "Endpoint")).to_contain_text(f"{service.url}/catalogs/lake")
    expect(card(page, "fleet")).not_to_contain_text("Endpoint")
    expect(row(card(page, "Sources"), "landing")).to_contain_text(str(lake.landing))
    lake.add("stream.shop.stock", "--key", "id", writes=0)
    with page.expect_response("**/catalogs/stream/refresh"):
        button(card(page, "stream"), "Refresh").click()
    link(card(page, "stream"), "2 tables").click()
    expect(page.locator("tbody a")).to_have_count(2)

    link(page, "Events").click()
    field(page, "Kind").select_option("ddl")
    expect(row(page, "stream.shop.stock")).to_contain_text("paimon")
    field(page, "Kind").select_option("failure")
    expect(row(page, "stream.shop.stock")).to_have_count(0)


def sign_in(page, token):
    field(page, "Token").fill(token)
    page.keyboard.press("Enter")


def test_tokens(page, tmp_path):
    lake = SampleLake(tmp_path)
    lake.file("orders.parquet", 10)
    with lake.served(**{"admin-token": ADMIN, "read-token": READ}) as service:
        job = load(service, ORDERS, "landing", "orders.parquet")
        page.goto(f"{service.url}/#/groups")
        expect(field(page, "Token")).to_be_focused()
        expect(page.get_by_role("alert")).to_have_count(0)
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_have_text("The service refused that token.")

        sign_in(page, READ)
        expect(page.get_by_text("read only")).to_be_visible()
        for path, text, buttons in [
            ("/groups", "default", []),
            ("/catalogs", "paimon", ["Copy"]),
            ("/templates", "No templates yet", []),
            (f"/jobs/{job}", "Records inserted", []),
            ("/jobs/new", "needs the admin token", []),
            (table_path(ORDERS, "compact"), "No schedules", ["Preview"]),
        ]:
            page.goto(f"{service.url}/#{path}")
            main = page.get_by_role("main")
            expect(main).to_contain_text(text)
            assert set(main.get_by_role("button").all_inner_texts()) == set(buttons)

        button(page, "Sign out").click()
        assert page.evaluate("sessionStorage.length") == 0
        sign_in(page, ADMIN)
        expect(button(page, "Compact now")).to_be_visible()
        page.reload()
        expect(button(page, "Compact now")).to_be_visible()
        assert page.evaluate("localStorage.length") == 0 and not page.context.cookies()


def test_a_standby_says_so_until_it_takes_over(page, tmp_path):
    client = Client(tmp_path, catalog(tmp_path, "lake"))
    with postgres() as port:
        settings = {"database": f"postgresql://postgres@127.0.0.1:{port}/postgres"}
        with serve(client, settings) as leader:
            eventually(lambda: leader.health() == 200)
            with serve(client, settings) as standby:
                page.goto(standby.url)
                expect(page.get_by_text("This process is a standby")).to_be_visible()
                leader.kill()
                expect(page.get_by_text("No tables yet")).to_be_visible()
