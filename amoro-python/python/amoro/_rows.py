from typing import Any

from amoro import _native
from amoro._records import Records, build_all
from amoro.errors import InvalidInputError
from amoro.results import Column


def columns_of(schema: _native.Schema) -> list[dict[str, Any]]:
    return [{"name": name, "type": kind, "nullable": null} for name, kind, null in schema.columns()]


def checked(rows: Any) -> object:
    """Without what the Arrow interface would turn into columns or rows that are not there."""
    if type(rows).__module__.startswith("pandas") and not any(getattr(rows.index, "names", [True])):
        return rows.reset_index(drop=True)
    if isinstance(nulls := getattr(rows, "null_count", 0), int) and nulls:
        raise InvalidInputError("some of the rows are null as a whole; drop them first")
    return rows


class Rows:
    """A stream of Arrow batches, read only as far as a consumer asks.

    PyArrow, Polars, pandas and DuckDB take it without a copy: `pyarrow.table(rows)`,
    `polars.DataFrame(rows)`, `duckdb.sql("FROM rows")`. A scan's can be read again.
    """

    def __init__(self, native: _native.Rows) -> None:
        self._native = native

    @property
    def columns(self) -> Records[Column]:
        """Known before any row is read."""
        return build_all(Column, columns_of(self._native.schema()))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def __repr__(self) -> str:
        columns = ", ".join(f"{column.name} {column.type}" for column in self.columns)
        return f"{type(self).__name__}({columns})"


class Changes(Rows):
    """Rows with a last column `_change`: insert, update-before, update-after or delete."""

    def __init__(self, native: _native.Rows, position: str, notes: list[str]) -> None:
        super().__init__(native)
        #: Where to go on once all of the rows are dealt with. It is text that can be stored.
        self.position = position
        #: What was passed over or held back.
        self.notes = notes
