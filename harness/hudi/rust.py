"""hudi-rs. On versions 8 and 9 it takes its files from a live metadata table, and on 6 never."""

from pathlib import Path

import pyarrow as pa
from hudi import HudiReadOptions, HudiTable

from harness.peers import Row, ordered, plain

READ_OPTIMIZED = {"hoodie.read.use.read_optimized.mode": "true"}


def read(
    table: Path, columns: list[str], optimized: bool = False, as_of: str | None = None
) -> list[Row]:
    options = HudiReadOptions(hudi_options=READ_OPTIMIZED if optimized else {})
    if as_of:
        options = options.with_as_of_timestamp(as_of)
    batches = HudiTable(str(table)).read(options)
    return ordered([row for batch in batches for row in plain(pa.table(batch).select(columns))])


def live_files(table: Path) -> set[str]:
    """The files of the latest slices, relative to the table."""
    slices = HudiTable(str(table)).get_file_slices()
    bases = {one.base_file_relative_path() for one in slices if one.base_file_name}
    return bases | {log for one in slices for log in one.log_files_relative_paths()}
