"""Makes docs/images/dashboard.png. Run it with the repository's root as PYTHONPATH."""

import tempfile
from pathlib import Path

from browsing import chromium, open_page, row
from playwright.sync_api import expect
from sample_lake import ORDERS, SampleLake, wait_until_read

from harness import ROOT

with tempfile.TemporaryDirectory() as folder:
    lake = SampleLake(Path(folder), rows=300_000)
    lake.fill()
    lake.add("stream.shop.inventory", "--key", "id", writes=1, size=0.3)
    with lake.served() as service, chromium() as browser:
        wait_until_read(service)
        # A job that waits.
        group = {"name": "default", "threads": 4, "stopped": True}
        service.call("PUT", "/groups/default", group)
        service.post("/jobs", {"kind": "maintenance", "table": ORDERS, "action": "optimize"})

        page = open_page(browser, width=1280, height=680)
        page.goto(service.url)
        expect(row(page, ORDERS)).to_contain_text("pending")
        page.screenshot(path=ROOT / "docs/images/dashboard.png")
