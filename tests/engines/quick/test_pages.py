"""Pages of PyArrow and DuckDB go into our files as they are, and both read them there."""

import pyarrow.parquet as pq

from harness import pages
from harness.lake import duck


def test_kept_pages_read_the_same_with_filters(lake):
    rows = pages.create(lake, "t")
    report = lake.amoro("optimize", "lake.db.t", "--verify")
    assert report["bytes_copied"] > report["bytes_written"] * 0.8

    table = lake.catalog.load_table("db.t")
    [task] = table.scan().plan_files()
    path = task.file.file_path.removeprefix("file://")
    assert pq.read_table(path, page_checksum_verification=True).to_pydict() == rows.to_pydict()
    for condition in pages.CONDITIONS:
        query = f"SELECT * FROM t WHERE {condition} ORDER BY id"
        expected = pages.expected(rows, query)
        assert expected
        assert duck().execute(query.replace("FROM t", f"FROM '{path}'")).fetchall() == expected
        found = table.scan(row_filter=condition).to_arrow().sort_by("id")
        assert [tuple(row.values()) for row in found.to_pylist()] == expected
