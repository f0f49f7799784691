import browsing
import pytest
from sample_lake import MARKUP, ORDERS, SampleLake, load, wait_until_read

from harness.service import eventually


@pytest.fixture(scope="session")
def browser():
    with browsing.chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A new tab. Its test fails on an exception, an alert, or a breach of the security policy."""
    page, problems = browsing.open_page(browser), []

    def on_console(message):
        # Chromium logs each refusal by the API, which the dashboard shows in its own way.
        is_refusal = "Failed to load" in message.text and "/api/v1/" in message.location["url"]
        if message.type in ("error", "warning") and not is_refusal:
            problems.append(message.text)

    page.on("console", on_console)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.context.close()
    assert problems == []


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    lake = SampleLake(tmp_path_factory.mktemp("lake"))
    lake.fill()
    lake.add(MARKUP, "--partition-by", "region", writes=2)
    lake.add("lake.sales.empty", writes=0)
    lake.file("clicks-1.parquet", 30)
    return lake


@pytest.fixture(scope="session")
def service(lake):
    """Tests share it, so each changes only what it has made itself."""
    with lake.served(**{"max-rows": 150}) as service:
        wait_until_read(service)
        load(service, "lake.raw.clicks", "landing", "clicks-*.parquet")
        load(service, "lake.web.clicks", "lake", "raw.clicks")
        job = {"kind": "maintenance", "table": ORDERS, "action": "expire-snapshots"}
        service.call("PUT", "/templates/tidy", {"version": 1, "job": job})
        eventually(lambda: service.get("/tables?search=clicks")["total"] == 2)
        yield service


@pytest.fixture
def visit(page, service):
    """Opens a path. `JOB` in it stands for the ingestion of lake.raw.clicks."""
    job = service.get("/jobs?table=lake.raw.clicks&kind=ingestion")["items"][0]["id"]
    return lambda path: page.goto(f"{service.url}/#{path.replace('JOB', str(job))}")
