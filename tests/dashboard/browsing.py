"""Headless Chromium, and ways to find things on the dashboard as a user would."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

PATIENCE_MS = 30_000
# Playwright itself turns off background networking, updates and sync.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    if not program:
        raise RuntimeError("there is no `chromium` on the PATH; install Debian's package")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


def open_page(browser: Browser, width: int = 1280, height: int = 800) -> Page:
    page = browser.new_page(viewport={"width": width, "height": height}, reduced_motion="reduce")
    page.set_default_timeout(PATIENCE_MS)
    return page


def table_path(table: str, tab: str = "") -> str:
    return f"/tables/{quote(table, safe='')}/{tab}".rstrip("/")


def card(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def row(within: Page | Locator, text: str) -> Locator:
    return within.get_by_role("row").filter(has_text=text)


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def link(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("link", name=name, exact=True)


def field(within: Page | Locator, label: str) -> Locator:
    return within.get_by_label(label, exact=True)


def fact(within: Page | Locator, label: str) -> Locator:
    return within.locator(f"dt:text-is('{label}') + dd")


def confirm(page: Page, name: str) -> None:
    """Sends the open dialog, which closes if the service agrees."""
    button(page.get_by_role("dialog"), name).click()
    expect(page.get_by_role("dialog")).to_have_count(0)
