"""The rows of the Hudi tests, and what a table must hold after each write."""

import datetime
from decimal import Decimal

import pyarrow as pa

from harness.peers import ordered, plain

SCHEMA = pa.schema({"id": pa.int64(), "part": pa.string(), "ts": pa.int64(), "note": pa.string()})
COLUMNS = SCHEMA.names
KINDS = {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}
DROP_INDEXES = ["--set=hudi.metadata-table=drop-indexes", "--writers-stopped"]
DROP = ["--set=hudi.metadata-table=drop", "--writers-stopped"]


def rows(ids, ts=0):
    records = [[id, f"p{id % 2}", ts, f"note {id} {ts}" if id % 3 else None] for id in ids]
    return pa.Table.from_pylist([dict(zip(COLUMNS, row, strict=True)) for row in records], SCHEMA)


def typed_rows(ts):
    """A row with a value of each type, and one of nulls."""
    point = pa.struct({"x": pa.int32(), "label": pa.string()})
    values = {
        "flag": (True, pa.bool_()),
        "small": (-ts, pa.int32()),
        "single": (1.5, pa.float32()),
        "wide": (-2.25, pa.float64()),
        "raw": (b"\0\xff", pa.binary()),
        "day": (datetime.date(1969, 12, 31), pa.date32()),
        "moment": (1_700_000_000_123_456, pa.timestamp("us", "UTC")),
        "price": (Decimal("-12.34"), pa.decimal128(9, 2)),
        "total": (Decimal("12345678901234567890.12345"), pa.decimal128(30, 5)),
        "tags": (["a", "é"], pa.list_(pa.string())),
        "scores": ([("k", ts)], pa.map_(pa.string(), pa.int64())),
        "point": ({"x": ts, "label": None}, point),
        "path": ([{"x": 1, "label": "one"}], pa.list_(point)),
    }
    table = rows([1, 2], ts)
    for name, (value, kind) in values.items():
        table = table.append_column(name, pa.array([value, None], kind))
    return table


def create(client, table, version, kind="mor", *flags, like=None):
    properties = {"type": KINDS[kind], "version": version, "precombine.field": "ts"}
    given = [f"--property=hoodie.table.{name}={value}" for name, value in properties.items()]
    client.create(table, rows([]) if like is None else like, "--key=id", *given, *flags)


class Model:
    """Each write has a greater `ts` than the one before."""

    def __init__(self):
        self.live, self.ts = {}, 0

    def upsert(self, ids):
        self.ts += 1
        self.live |= {row[0]: row for row in plain(rows(ids, self.ts))}
        return rows(ids, self.ts)

    def delete(self, ids):
        self.ts += 1
        for id in ids:
            del self.live[id]
        return rows(ids, self.ts)

    def rows(self):
        return ordered(list(self.live.values()))


def fill(client, table, *flags):
    """Leaves several file groups in each partition, some of them updated."""
    model = Model()
    client.write(table, model.upsert(range(20)), *flags)
    client.write(table, model.upsert(range(20, 40)), *flags)
    client.write(table, model.upsert(range(30, 50)), "--upsert", *flags)
    return model
