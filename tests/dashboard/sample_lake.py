"""A small lake with tables of several formats, in several states of health."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.lake import Client
from harness.service import Service, eventually, serve

ORDERS = "lake.sales.orders"
FAILING = "lake.finance.refunds"
SKIPPING = "lake.finance.ledger"
MARKUP = 'lake.sales.<img src=x onerror=alert(1)> "it\'s" 100%25 #1?a=b&c'
FORMATS = {"stream": "paimon", "fleet": "hudi", "cdc": "mixed-iceberg"}
REGIONS = ["eu", "us", "apac", "latam", "mea"]
# So that tables stay as they were written, unless they say otherwise.
QUIET = ['"self-optimizing.enabled" = "false"', '"clean-dangling-delete-files.enabled" = "false"']


def catalog(folder: Path, name: str) -> dict[str, str]:
    (folder / name).mkdir(exist_ok=True)
    return {"type": "filesystem", "warehouse": str(folder / name)}


def properties(*pairs: str) -> list[str]:
    return [f"--property={pair}" for pair in pairs]


class SampleLake(Client):
    """The Iceberg catalog `lake`, a catalog for each other format, and the source `landing`."""

    def __init__(self, folder: Path, rows: int = 200) -> None:
        super().__init__(folder, catalog(folder, "lake"))
        self.rows, self.landing = rows, folder / "landing"
        self.random = np.random.default_rng(1)
        self.landing.mkdir()
        lines = ["", "[catalogs.lake.table-defaults]", *QUIET]
        for name, kind in FORMATS.items():
            options = {"format": kind, **catalog(folder, name)}
            lines += [f"[catalogs.{name}]", *(f'{k} = "{v}"' for k, v in options.items())]
            lines += [f"[catalogs.{name}.table-defaults]", QUIET[0]]
        with self.config.open("a") as config:
            config.write("\n".join(lines))

    def file(self, name: str, rows: int, first: int = 0) -> Path:
        ids, path = np.arange(first, first + rows), self.landing / name
        seconds = self.random.integers(0, 14 * 86_400, rows).astype("timedelta64[s]")
        columns = {
            "id": ids,
            "ts": np.datetime64("2026-03-01", "us") + seconds,
            "region": np.array(REGIONS)[np.searchsorted([50, 75, 90, 97], ids % 100, "right")],
            "amount": self.random.random(rows),
        }
        pq.write_table(pa.table(columns), path)
        return path

    def add(
        self, table: str, *options: str, writes: int = 3, size: float = 1, churn: float = 0
    ) -> None:
        """With `churn`, each later write replaces that share of the first one's rows."""
        rows, kind = int(self.rows * size), FORMATS.get(table.split(".")[0], "iceberg")
        self.amoro("create", table, "--format", kind, "--like", self.file("rows.tmp", 1), *options)
        for write in range(writes):
            if churn and write:
                self.amoro("write", table, self.file("rows.tmp", int(rows * churn)), "--upsert")
            else:
                self.amoro("write", table, self.file("rows.tmp", rows, write * rows))

    def fill(self) -> None:
        by_region, by_day = ("--partition-by", "region"), ("--partition-by", "day(ts)")
        self.add(ORDERS, *by_region, writes=4)
        self.amoro("tag", "create", ORDERS, "audited")
        self.amoro("alter", ORDERS, "--add-column", "coupon=string")
        self.amoro("alter", ORDERS, "--property", "self-optimizing.target-size=256MiB")
        self.add("lake.web.page_views", *by_day, writes=4, size=2)
        self.add("lake.sales.customers", "--key", "id", churn=0.2, size=0.4)
        kept = properties("snapshot.keep.duration=3d", "gc.enabled=false")
        self.add(SKIPPING, *by_day, *kept, writes=1, size=3)
        due = properties(
            "self-optimizing.enabled=true", "self-optimizing.minor.trigger.file-count=2"
        )
        self.add(FAILING, *due, *properties("self-optimizing.group=finance"), size=0.1)
        self.add("stream.shop.carts", "--key", "id", churn=0.3)
        self.add("fleet.rides.trips", "--key", "id", *by_region, writes=2, churn=0.05)
        self.add("cdc.crm.accounts", "--key", "id", churn=0.02, size=0.5)

    @contextmanager
    def served(self, **settings: object) -> Iterator[Service]:
        source = f'[service.sources.landing]\ntype = "files"\nlocation = "{self.landing}"'
        with serve(self, {"refresh-interval": "1s", **settings}, source) as service:
            yield service


def wait_until_read(service: Service) -> None:
    eventually(lambda: all(catalog["listed_ms"] for catalog in service.get("/catalogs")))
    eventually(lambda: not service.get("/tables")["lake"]["unread"])
    eventually(lambda: service.get("/tables")["lake"]["failing"])


def load(service: Service, table: str, source: str, what: str) -> int:
    """Runs an ingestion to its end, and gives the job's id."""
    return int(service.ingest(table=table, source=source, key=["id"], **{"from": what})["id"])
