"""A table whose pages a compaction can keep as they are, as PyArrow and DuckDB write them."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import schema_to_pyarrow

from harness.lake import Lake, duck

FILE_ROWS = 12_000
# Each names rows of several files, or of a part of one, through the statistics of one column.
CONDITIONS = [
    "id = 45678",
    "id BETWEEN 23990 AND 36010",
    "label > 'row 0065000'",
    "label IS NULL AND id > 30000",
    "score < -70000",
]


def file_rows(file: int) -> pa.Table:
    """No value repeats, and every other file has nulls."""
    ids = np.arange(file * FILE_ROWS, (file + 1) * FILE_ROWS)
    nulls = (ids % 9 == 0) & (file % 2 == 1)
    labels = pa.array([f"row {number:07}" for number in ids], mask=nulls)
    return pa.table({"id": ids, "label": labels, "score": pa.array(-ids / 1.0, mask=nulls)})


def create(lake: Lake, name: str) -> pa.Table:
    """Creates `db.NAME`, and returns its rows."""
    table = lake.catalog.create_table(f"db.{name}", file_rows(0).schema)
    stored, files = schema_to_pyarrow(table.schema()), []
    kinds = [*itertools.product(["1.0", "2.0"], [True, False]), None]
    for file, kind in enumerate(kind for kind in kinds for _ in range(2)):
        path, rows = lake.folder / f"{name}-{file}.parquet", file_rows(file)
        if kind:
            pq.write_table(
                rows.cast(stored),
                path,
                compression="zstd",
                data_page_version=kind[0],
                use_dictionary=kind[1],
            )
        else:
            ids = "FIELD_IDS {id: 1, label: 2, score: 3}"
            duck().register("rows", rows).execute(f"COPY rows TO '{path}' (CODEC zstd, {ids})")
        table.add_files([f"file://{path}"])
        files.append(rows)
    return pa.concat_tables(files)


def expected(rows: pa.Table, query: str) -> list[tuple[object, ...]]:
    """The answer to a query of `t`."""
    return duck().register("t", rows).execute(query).fetchall()
