"""The data source `amoro`."""

import pyarrow as pa
from pyspark.sql.datasource import DataSource
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from amoro.errors import UnsupportedError
from amoro.spark._options import READ, READ_STREAM, WRITE, Options
from amoro.spark._readers import (
    CHANGE,
    BatchReader,
    PushdownReader,
    StreamReader,
    columns,
    snapshot,
)
from amoro.spark._writers import BatchWriter, StreamWriter


class AmoroSource(DataSource):  # type: ignore[misc]
    @classmethod
    def name(cls) -> str:
        return "amoro"

    def schema(self) -> StructType:
        options = Options(self.options, READ | READ_STREAM)
        table = options.table()
        rows = table.scan(columns(options), snapshot=snapshot(options, table))
        # A removal may have nulls outside its key.
        fields = [
            field.with_nullable(True) for field in pa.RecordBatchReader.from_stream(rows).schema
        ]
        for field in fields:
            if getattr(field.type, "unit", None) == "ns" or isinstance(field.type, pa.UuidType):
                raise UnsupportedError(
                    f"Spark has no {field.type}; leave `{field.name}` out with `columns`"
                )
        fields += [pa.field(CHANGE, pa.string())] if options.flag("changes") else []
        return from_arrow_schema(pa.schema(fields), prefer_timestamp_ntz=True)

    def reader(self, schema: StructType) -> BatchReader:
        options = Options(self.options, READ)
        return (PushdownReader if options.flag("pushdown") else BatchReader)(options, schema)

    def streamReader(self, schema: StructType) -> StreamReader:
        return StreamReader(Options(self.options, READ_STREAM), schema)

    def writer(self, schema: StructType, overwrite: bool) -> BatchWriter:
        _refuse_if(overwrite)
        return BatchWriter(Options(self.options, WRITE))

    def streamWriter(self, schema: StructType, overwrite: bool) -> StreamWriter:
        _refuse_if(overwrite)
        return StreamWriter(Options(self.options, WRITE))


def _refuse_if(overwrite: bool) -> None:
    if overwrite:
        raise UnsupportedError("it does not overwrite; append, with the option mode=upsert")
