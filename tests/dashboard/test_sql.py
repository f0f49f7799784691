from browsing import button, card, field
from playwright.sync_api import expect
from sample_lake import MARKUP, ORDERS


def run(page, sql):
    field(page, "Statements").fill(sql)
    page.keyboard.press("Control+Enter")


def test_values_are_shown_exactly(page, visit):
    cells = {
        "9007199254740993": "9007199254740993",
        "CAST('12345678901234567890.10' AS DECIMAL(30, 2))": "12345678901234567890.10",
        "[9223372036854775807, 1]": "[9223372036854775807,1]",
        """'<b>"rows":[1,{\\'""": '<b>"rows":[1,{\\',
        "'null'": "null",
        "CAST(NULL AS INT)": "NULL",
    }
    visit("/sql")
    # Names that JavaScript would put in another order.
    run(page, "SELECT " + ", ".join(f'{sql} AS "{9 - at}"' for at, sql in enumerate(cells)))
    expect(page.get_by_role("cell")).to_have_text(list(cells.values()))


def test_each_statement_has_its_result(page, visit):
    quoted = MARKUP.removeprefix("lake.sales.").replace('"', '""')
    visit("/sql")
    run(page, f'SELECT count(*) FROM lake.sales."{quoted}"; SELECT * FROM {ORDERS}; SELECT nope')
    expect(card(page, "Result 1").get_by_role("cell")).to_have_text(["400"])
    expect(card(page, "Result 1")).not_to_contain_text("Truncated")
    expect(card(page, "Result 2")).to_contain_text("Truncated")
    button(page, "Next").click()
    expect(card(page, "Result 2").locator("tbody tr")).to_have_count(50)
    expect(page.get_by_role("alert")).to_contain_text("Statement 3 failed")


def test_a_query_waits_fails_and_stays_in_the_history(page, visit):
    held = []
    page.route("**/api/v1/sql", lambda route: held.append(route), times=1)
    visit("/sql")
    run(page, "SELECT nope")
    expect(page.get_by_role("status")).to_have_text("Loading…")
    expect(button(page, "Run")).to_be_disabled()
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text("nope")

    run(page, "SELECT 1")
    expect(page.get_by_role("cell")).to_have_text(["1"])
    page.reload()
    button(card(page, "History"), "SELECT nope").click()
    expect(field(page, "Statements")).to_have_value("SELECT nope")
