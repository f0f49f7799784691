from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.datasource import DataSourceReader, DataSourceStreamReader, InputPartition
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from amoro import AmoroError, Table
from amoro.errors import InvalidInputError, UnsupportedError
from amoro.spark._filters import condition
from amoro.spark._options import Options

CHANGE = "_change"
SPLIT_BYTES = 128 << 20
#: Small tables are split too, so that several cores work on them. Each split plans its own scan.
LEAST_SPLITS, MOST_SPLITS = 8, 10_000


def columns(options: Options) -> list[str] | None:
    listed = options.given.get("columns")
    return [name.strip() for name in listed.split(",")] if listed else None


def snapshot(options: Options, table: Table) -> str | None:
    as_of, named = options.given.get("as_of"), options.given.get("snapshot")
    if as_of and named:
        raise InvalidInputError("give `snapshot` or `as_of`, not both")
    return table.snapshot_as_of(as_of) if as_of else named


def _for_spark(batches: Iterable[pa.RecordBatch], schema: StructType) -> Iterator[pa.RecordBatch]:
    wanted = to_arrow_schema(schema)
    for batch in batches:
        if batch.num_rows:
            yield batch.select(wanted.names).cast(wanted)


@dataclass
class Split(InputPartition):  # type: ignore[misc]
    snapshot: str | None
    #: Its index and the number of all, or None for the whole table.
    part: tuple[int, int] | None


class BatchReader(DataSourceReader):  # type: ignore[misc]
    def __init__(self, options: Options, schema: StructType) -> None:
        self.options, self.schema = options, schema
        self.conditions = [where] if (where := options.given.get("where")) else []

    def partitions(self) -> list[Split]:
        table = self.options.table()
        info, named = table.inspect(), snapshot(self.options, table)
        # A branch moves, and all splits must read one snapshot.
        heads = {ref.name: ref.snapshot for ref in table.refs() if ref.kind == "branch"}
        pinned = heads.get(named, named) if named else info.current_snapshot
        (format,) = (one for one in self.options.sdk().formats() if one.name == info.format)
        if not (pinned and format.splits and self._has_all_columns(table, pinned)):
            return [Split(named, None)]
        health = info.health
        usual = max(health.data_bytes // SPLIT_BYTES, min(health.data_files, LEAST_SPLITS), 1)
        count = self.options.given.get("splits", str(min(usual, MOST_SPLITS)))
        if not count.isdecimal() or not 1 <= int(count) <= MOST_SPLITS:
            raise InvalidInputError(f"`splits` is a number from 1 to {MOST_SPLITS}")
        return [Split(pinned, (index, int(count))) for index in range(int(count))]

    def _has_all_columns(self, table: Table, pinned: str) -> bool:
        """A snapshot is read with the schema that it had, which may have changed since."""
        try:
            names = self.schema.names
            now = table.scan(names, snapshot=snapshot(self.options, table))
            schemas = (
                pa.RecordBatchReader.from_stream(rows).schema
                for rows in (now, table.scan(names, snapshot=pinned))
            )
            return bool(next(schemas).equals(next(schemas), check_metadata=True))
        except AmoroError:
            return False

    def read(self, split: Split) -> Iterator[pa.RecordBatch]:
        where = " AND ".join(f"({text}\n)" for text in self.conditions) or None
        table, names = self.options.table(), self.schema.names
        rows = table.scan(names, where=where, snapshot=split.snapshot, split=split.part)
        return _for_spark(pa.RecordBatchReader.from_stream(rows), self.schema)


class PushdownReader(BatchReader):
    """Only on request: Spark keeps one reader for a loaded frame, with the last filters pushed.

    A later query of that frame with no filters, or another scan of it in a join, would miss rows.
    """

    def pushFilters(self, filters: list[Any]) -> list[Any]:
        table = self.options.table()
        pinned = snapshot(self.options, table)
        for text in filter(None, map(condition, filters)):
            try:
                table.scan(where=text, snapshot=pinned)
                self.conditions.append(text)
            except (InvalidInputError, UnsupportedError):
                continue
        return filters


@dataclass
class Stretch(InputPartition):  # type: ignore[misc]
    since: str | None
    until: str | None


class StreamReader(DataSourceStreamReader):  # type: ignore[misc]
    """An offset is a position. One task reads each stretch, which keeps a key's changes in order."""

    def __init__(self, options: Options, schema: StructType) -> None:
        self.options, self.schema = options, schema

    def initialOffset(self) -> dict[str, str | None]:
        return {"position": self.options.given.get("since")}

    def latestOffset(self) -> dict[str, str | None]:
        # Not the current snapshot: an earlier write may still be under way. No row is read here.
        table = self.options.table()
        return {"position": table.changes().position if table.snapshots() else None}

    def partitions(self, start: dict[str, str | None], end: dict[str, str | None]) -> list[Stretch]:
        return [Stretch(start["position"], end["position"])]

    def read(self, stretch: Stretch) -> Iterator[pa.RecordBatch]:
        if stretch.since == stretch.until:
            return iter(())
        changes = self.options.table().changes(stretch.since, until=stretch.until)
        batches = pa.RecordBatchReader.from_stream(changes)
        shown = batches if self.options.flag("changes") else map(_only_inserts, batches)
        return _for_spark(shown, self.schema)


def _only_inserts(batch: pa.RecordBatch) -> pa.RecordBatch:
    if pc.any(pc.not_equal(batch[CHANGE], "insert")).as_py():
        raise UnsupportedError(
            "the table has updates or deletes; read with the option changes=true"
        )
    return batch
