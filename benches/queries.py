"""TPC-H's queries in DuckDB, over a `lineitem` that a stream of upserts has left in pieces."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benches.measure import THREADS
from benches.tables import KEY, PROPERTIES
from harness.lake import CATALOG, Lake, duck

SCALE = 0.1
COMMITS = 50
# DuckDB compares each row with each equality delete, so a larger share takes it hours.
CHANGED_SHARE = 0.005
SORT_BY = "l_shipdate"


def compare(folder: Path) -> str:
    """Only the queries that read `lineitem` are run. The other tables are in DuckDB's memory."""
    connection = duck("tpch")
    connection.execute(f"SET threads = {THREADS}; CALL dbgen(sf = {SCALE})")
    listed = connection.execute("FROM tpch_queries() WHERE query LIKE '%lineitem%'").fetchall()
    expected = {number: connection.execute(query).fetchall() for number, query in listed}
    rows = connection.execute("FROM lineitem").to_arrow_table()
    connection.execute("DROP TABLE lineitem")

    with tempfile.TemporaryDirectory(dir=folder) as work:
        lake, table = Lake(Path(work), profile="release"), f"{CATALOG}.db.lineitem"
        batch, random = f"{work}/batch.parquet", np.random.default_rng(0)
        pq.write_table(rows[:0], batch)
        properties = (f"--property={key}={value}" for key, value in PROPERTIES.items())
        key = f"--key={','.join(KEY)}"
        lake.amoro("create", table, "--format=iceberg", "--like", batch, key, *properties)
        for new in np.array_split(np.arange(len(rows)), COMMITS):
            pq.write_table(rows.take(new), batch)
            lake.amoro("write", table, batch)
            # The same values again, so that the queries' answers stay TPC-H's.
            changed = random.choice(new[-1], int(len(new) * CHANGED_SHARE), replace=False)
            pq.write_table(rows.take(changed), batch)
            lake.amoro("write", table, batch, "--upsert")

        def run_all() -> list[float]:
            scan = f"iceberg_scan('{lake.metadata('lineitem')}')"
            connection.execute(f"CREATE OR REPLACE VIEW lineitem AS FROM {scan}")
            seconds = []
            for number, query in listed:
                start, answer = time.perf_counter(), connection.execute(query).fetchall()
                seconds.append(time.perf_counter() - start)
                if answer != expected[number]:
                    raise RuntimeError(f"WRONG ANSWER to query {number}")
            return seconds

        times = {"as it was streamed": run_all()}
        for title, *flags in [["optimized"], [f"sorted by {SORT_BY}", f"--sort={SORT_BY}"]]:
            lake.amoro("optimize", table, *flags)
            times[title] = min(run_all(), run_all(), key=sum)

    lines = [f"### (q) {len(listed)} TPC-H queries in DuckDB, over {len(rows):,} rows", ""]
    lines += ["| The table | Seconds in all | Slowest query | Gain |", "|---|--:|--:|--:|"]
    for title, seconds in times.items():
        gain = sum(times["as it was streamed"]) / sum(seconds)
        lines.append(f"| {title} | {sum(seconds):.2f} | {max(seconds):.2f} | {gain:.1f} |")
    return "\n".join(lines)
