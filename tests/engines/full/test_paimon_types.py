"""We create and write tables of every type. Java reads them, and finds our keys in its buckets."""

from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from harness.paimon import PaimonClient, PeerTable
from harness.peers import ordered, plain

ODD = ["plain", "a b", "a/b=c", "100%", "é😀", "x:y#z?", "[{^}]", "'\"\\*", "a+b&c", "tab\there"]


def whole(bits):
    edges = [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 0, -1]
    return lambda random: random.choice([*edges, *(random.randint(*edges[:2]) for _ in range(12))])


def decimal(precision, scale):
    def value(random):
        limit = 10 ** random.randint(1, precision) - 1
        return Decimal(f"{random.randint(-limit, limit)}e-{scale}")

    return pa.decimal128(precision, scale), value


def timestamp(unit, zone=None):
    per_second = 1000 ** ["s", "ms", "us", "ns"].index(unit)
    # Java 0.9 cannot read the nanoseconds that it writes for a time before 1970.
    earliest = 0 if unit == "ns" else -(10**9) * per_second
    return pa.timestamp(unit, zone), lambda random: random.randint(earliest, 4 * 10**9 * per_second)


def text(random):
    return "".join(random.choices("ab é😀\uffee", k=random.choice([0, 1, 3, 7, 8, 9, 17, 300])))


def some(random, value):
    return [random.choice([value(random), value(random), None]) for _ in range(random.randrange(4))]


SCALARS = {
    "boolean": (pa.bool_(), lambda random: random.random() < 0.5),
    "tinyint": (pa.int8(), whole(8)),
    "smallint": (pa.int16(), whole(16)),
    "int": (pa.int32(), whole(32)),
    "bigint": (pa.int64(), whole(64)),
    "float": (pa.float32(), lambda random: random.uniform(-1e9, 1e9)),
    "double": (pa.float64(), lambda random: random.uniform(-1e9, 1e9)),
    "decimal9": decimal(9, 2),
    "decimal18": decimal(18, 4),
    "decimal19": decimal(19, 0),
    "decimal38": decimal(38, 10),
    "string": (pa.string(), text),
    "bytes": (pa.binary(), lambda random: random.randbytes(random.choice([0, 1, 7, 8, 40]))),
    "date": (pa.date32(), lambda random: random.randint(-30_000, 30_000)),
    "time": (pa.time32("ms"), lambda random: random.randrange(86_400_000)),
    "millis": timestamp("ms"),
    "micros": timestamp("us"),
    "nanos": timestamp("ns"),
    "instant": timestamp("us", "UTC"),
}
NESTED = {
    "list": (pa.list_(pa.int32()), lambda random: some(random, whole(32))),
    "map": (
        pa.map_(pa.string(), pa.int64()),
        lambda random: [(f"k{n}", value) for n, value in enumerate(some(random, whole(64)))],
    ),
    "row": (
        pa.struct({"x": pa.int32(), "y": pa.string()}),
        lambda random: {"x": whole(32)(random), "y": text(random)},
    ),
}


def one_of(type, *values):
    return type, lambda random: random.choice(values)


PARTITIONS = {
    "odd": one_of(pa.string(), *ODD),
    "day": one_of(pa.date32(), -1, 0, 19_000),
    "second": one_of(
        pa.timestamp("ms"), 0, 1_700_000_040_000, 1_700_000_001_000, 1_700_000_001_120
    ),
    "microsecond": one_of(pa.timestamp("us"), -1, 1_700_000_001_000_000, 1_700_000_001_123_450),
    "number": one_of(pa.int64(), -7, 0, 2**40),
    "flag": SCALARS["boolean"],
    "price": one_of(pa.decimal128(9, 2), Decimal("1.50"), Decimal("-0.01")),
}


def table_of(columns, required, count=200):
    random = Random(5)
    return pa.table(
        {
            name: pa.array(
                [
                    value(random) if name in required or random.random() < 0.8 else None
                    for _ in range(count)
                ],
                type,
            )
            for name, (type, value) in columns.items()
        }
    )


@pytest.fixture
def client(tmp_path):
    return PaimonClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})


@pytest.fixture
def table(paimon_peer, tmp_path):
    return PeerTable(paimon_peer, {"warehouse": str(tmp_path)}, "t")


def upsert_from_both_sides(client, table, columns, key, *flags):
    data = table_of(columns, key)
    data = data.append_column("tick", pa.array([0] * len(data)))
    positions = [data.column_names.index(column) for column in key]
    latest = {tuple(row[at] for at in positions): row for row in plain(data)}.values()
    client.create(table.folder, data, f"--key={','.join(key)}", "--property=bucket=5", *flags)
    client.write(table.folder, data, "--upsert")
    assert table.rows() == client.rows(table.folder) == ordered(latest)

    folders = {path.parent for path in table.folder.rglob("data-*")}
    updated = ordered([[*row[:-1], 1] for row in latest])
    table("write", rows=updated, options={"write-only": True})
    assert {path.parent for path in table.folder.rglob("data-*")} == folders
    assert table.rows() == client.rows(table.folder) == updated

    client.commits("optimize", table.folder, "--full", "--verify")
    assert table.rows() == updated
    return updated


def assert_filters_find(table, rows, columns):
    """Statistics that are too narrow would hide the least or the greatest value."""
    for at, column in enumerate(columns):
        # Java 0.9's filters on Parquet fail for small integers, and misorder bytes.
        if column in SCALARS.keys() - {"tinyint", "smallint", "bytes"}:
            values = [row[at] for row in rows if row[at] is not None]
            order = Decimal if column.startswith("decimal") else None
            for value in (min(values, key=order), max(values, key=order)):
                found = table.rows(between=[column, value, value])
                assert found == [row for row in rows if row[at] == value], column


def test_every_type_as_a_value(client, table):
    columns = {"id": SCALARS["bigint"]} | SCALARS | NESTED
    assert_filters_find(table, upsert_from_both_sides(client, table, columns, ["id"]), columns)


@pytest.mark.parametrize("key", [*SCALARS, "string,int,nanos,decimal38,bytes,tinyint"])
def test_every_type_as_a_key(client, table, key):
    columns = {name: SCALARS[name] for name in key.split(",")}
    assert_filters_find(
        table, upsert_from_both_sides(client, table, columns, list(columns)), columns
    )


def test_a_bucket_key_within_the_key(client, table):
    columns = {name: SCALARS[name] for name in ("int", "string")}
    upsert_from_both_sides(client, table, columns, list(columns), "--property=bucket-key=string")


@pytest.mark.parametrize("by", [*PARTITIONS, "day,flag"])
def test_partitions(client, table, by):
    columns = {"id": SCALARS["bigint"]} | {name: PARTITIONS[name] for name in by.split(",")}
    rows = upsert_from_both_sides(client, table, columns, list(columns), f"--partition-by={by}")
    value = rows[0][1]
    assert table.rows(between=[by.split(",")[0], value, value]) == [
        row for row in rows if row[1] == value
    ]


def test_an_append_table_with_null_and_blank_partitions(client, table):
    columns = {"part": one_of(pa.string(), "", " ", "a")} | SCALARS | NESTED
    data = table_of(columns, [])
    client.create(table.folder, data, "--partition-by=part")
    client.write(table.folder, data)
    table("write", rows=plain(data))
    client.commits("optimize", table.folder, "--full", "--verify")
    client.clean_up(table.folder)
    expected = ordered(plain(data) * 2)
    assert table.rows() == client.rows(table.folder) == expected
    assert_filters_find(table, expected, columns)


def test_java_sees_our_deletes_and_tags(client, table):
    data = pa.table({"id": range(100), "tick": [0] * 100})
    client.create(
        table.folder,
        data,
        "--key=id",
        "--property=bucket=3",
        "--property=tag.automatic-creation=process-time",
    )
    client.write(table.folder, data)
    client.amoro("tag", "create", table.folder, "before")
    client.write(table.folder, data.select(["id"])[10:], "--delete")
    client.commits("optimize", table.folder, "--full")
    client.commits("create-tags", table.folder)
    client.amoro("rewrite-manifests", table.folder)
    client.clean_up(table.folder)
    [automatic] = {
        ref["name"] for ref in client.amoro("refs", table.folder) if ref["kind"] == "tag"
    } - {"before"}
    assert table.rows(options={"scan.tag-name": "before"}) == ordered(plain(data))
    tagged = client.rows(table.folder, f"--snapshot={automatic}")
    assert table.rows(options={"scan.tag-name": automatic}) == tagged
    assert table.rows() == plain(data[:10])


def test_java_sees_our_partition_expiry(client, table):
    options = {
        "bucket": 1,
        "write-only": True,
        "partition.expiration-time": "30 d",
        "partition.timestamp-formatter": "yyyy-MM-dd",
    }
    table(
        "create",
        columns={"id": "INT", "day": "STRING"},
        key=["id", "day"],
        partition=["day"],
        options=options,
    )
    table("write", rows=[[1, "2001-01-01"], [2, "2999-01-01"], [3, "no date"]])
    client.commits("expire-data", table.folder)
    assert client.amoro("snapshots", table.folder)[-1]["operation"] == "overwrite"
    client.clean_up(table.folder)
    assert table.rows() == [[2, "2999-01-01"], [3, "no date"]]
    assert not list(table.folder.glob("day=2001-01-01/*/*"))
