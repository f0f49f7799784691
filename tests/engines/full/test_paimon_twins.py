"""Java Paimon writes to two copies of a table. We compact one and Java the other."""

import json
from dataclasses import dataclass, field, replace
from random import Random

import pytest

from harness.paimon import PaimonClient, PeerTable

COMPACTING = {"write-only": False}
ADDITIONS, ALL_KINDS = ("+I", "+U"), ("+I", "+I", "+I", "+U", "+U", "-U", "-D")
COLUMNS = {"a": "INT", "b": "STRING", "s": "INT", "c": "BIGINT", "d": "STRING", "t": "INT"}
VALUES = {
    "BOOLEAN": lambda random: random.random() < 0.5,
    "SMALLINT": lambda random: random.choice([-2, -1, 1, 1, 1, 2]),
    "INT": lambda random: random.randrange(-5, 15),
    "BIGINT": lambda random: random.randrange(-(10**12), 10**12),
    "FLOAT": lambda random: random.uniform(-100, 100),
    "DOUBLE": lambda random: random.uniform(0.5, 2),
    "DECIMAL(12, 2)": lambda random: f"{random.uniform(-1000, 1000):.2f}",
    "DATE": lambda random: random.randrange(-100, 20_000),
    "TIMESTAMP(6)": lambda random: random.randrange(10**15) * 1000,
    "STRING": lambda random: (
        random.choice(["a", "é", "longer than the statistics "]) + str(random.randrange(50))
    ),
}


@dataclass
class Mode:
    options: dict
    kinds: tuple = ALL_KINDS
    columns: dict = field(default_factory=COLUMNS.copy)
    partition: tuple = ()
    # Java 0.9's partial update fails on retractions alone, and on an addition after a delete.
    spares_java: bool = False

    def having(self, options):
        return replace(self, options=self.options | options)


def aggregation(functions, kinds):
    """Has a column for each function and each of its types."""
    options, columns = {"merge-engine": "aggregation"}, {"a": "INT", "b": "STRING"}
    for function, types in functions.items():
        for number, type in enumerate(types):
            name = f"{function}{number}"
            columns[name], options[f"fields.{name}.aggregate-function"] = type, function
            if function not in RETRACTABLE and kinds == ALL_KINDS:
                options[f"fields.{name}.ignore-retract"] = True
    return Mode(options, kinds, columns)


RETRACTABLE = {
    "sum": ["INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL(12, 2)"],
    "last_value": ["STRING"],
    "last_non_null_value": ["BIGINT"],
}
FUNCTIONS = RETRACTABLE | {
    # Retracting from a null product gives null in Paimon 2, and the retracted value in Java 0.9.
    "product": ["SMALLINT", "DOUBLE"],
    "min": ["INT", "STRING", "DATE"],
    "max": ["DOUBLE", "DECIMAL(12, 2)", "TIMESTAMP(6)"],
    "first_value": ["INT"],
    "first_non_null_value": ["STRING"],
    "listagg": ["STRING"],
    "bool_and": ["BOOLEAN"],
    "bool_or": ["BOOLEAN"],
}
SUMS = aggregation(RETRACTABLE, ALL_KINDS)
SEQUENCE = {"sequence.field": "s"}
LOOKUP = {"changelog-producer": "lookup"}
VECTORS = {"deletion-vectors.enabled": True}
DISTINCT_CHANGES = {"changelog-producer.row-deduplicate": True}
REMOVING = {"partial-update.remove-record-on-delete": True}
PARTIAL = Mode({"merge-engine": "partial-update"}, ADDITIONS)
GROUPS = PARTIAL.options | {
    "fields.s.sequence-group": "a,b",
    "fields.t.sequence-group": "c",
    "fields.c.aggregate-function": "sum",
}
MODES = {
    "deduplicate": Mode({"bucket": 2}, partition=("part",)),
    "sequence-field": Mode(SEQUENCE),
    "two-sequence-fields": Mode({"sequence.field": "s,t"}),
    "ignore-delete": Mode({"ignore-delete": True}),
    "first-row": Mode({"merge-engine": "first-row"} | LOOKUP, ADDITIONS),
    "partial-update": PARTIAL,
    "partial-update-sequence-field": PARTIAL.having(SEQUENCE),
    "sequence-groups": Mode(GROUPS, ADDITIONS),
    "sequence-groups-retracted": Mode(GROUPS, spares_java=True),
    "remove-record-on-delete": Mode(PARTIAL.options | REMOVING, spares_java=True),
    "aggregation": aggregation(FUNCTIONS, ADDITIONS).having(
        {"fields.listagg0.list-agg-delimiter": ";"}
    ),
    "aggregation-retracted": aggregation(FUNCTIONS, ALL_KINDS),
    "input": Mode({"changelog-producer": "input"}),
    "lookup": Mode(LOOKUP),
    "lookup-sequence-field": Mode(LOOKUP | SEQUENCE),
    "lookup-row-deduplicate": Mode(LOOKUP | SEQUENCE | DISTINCT_CHANGES),
    "lookup-aggregation": SUMS.having(LOOKUP),
    "lookup-partial-update": PARTIAL.having(LOOKUP),
    "full-compaction": Mode({"changelog-producer": "full-compaction"}),
    "full-compaction-aggregation": SUMS.having({"changelog-producer": "full-compaction"}),
    "vectors": Mode(VECTORS),
    "vectors-partitioned": Mode(VECTORS | {"bucket": 2}, partition=("part",)),
    "vectors-lookup": Mode(VECTORS | LOOKUP),
    "vectors-aggregation": SUMS.having(VECTORS),
    "vectors-sequence-field": Mode(VECTORS | SEQUENCE),
    "dynamic-buckets": Mode({"bucket": -1, "dynamic-bucket.target-row-num": 1000}),
    "orc": Mode({"file.format": "orc"}),
    "avro": Mode({"file.format": "avro"}),
}

# Merging some runs first would change their rows, so our minor compaction takes all runs.
MERGED_WHOLE = {
    "partial-update-sequence-field",
    "sequence-groups",
    "sequence-groups-retracted",
    "remove-record-on-delete",
    "aggregation",
    "aggregation-retracted",
    "full-compaction-aggregation",
}


class Twins:
    def __init__(self, java, folder, mode, keyed=True):
        self.client = PaimonClient(folder, {"type": "filesystem", "warehouse": str(folder)})
        self.ours, self.theirs = (
            PeerTable(java, {"warehouse": str(folder)}, name) for name in ("ours", "theirs")
        )
        self.mode, self.random = mode, Random(5)
        self.added, self.deleted = set(), set()
        self.columns = {"id": "BIGINT", "part": "INT", **mode.columns, "padding": "STRING"}
        for table in (self.ours, self.theirs):
            table(
                "create",
                columns=self.columns,
                key=["id", *mode.partition] if keyed else [],
                partition=mode.partition,
                options={"bucket": 1, "write-only": True} | mode.options,
            )

    def row(self, id):
        random = self.random
        values = [
            VALUES[type](random) if random.random() < 0.8 else None
            for type in self.mode.columns.values()
        ]
        # The padding makes a run's size follow its rows, so that both sides pick the same runs.
        return [id, id % 2, *values, random.randbytes(64).hex()]

    def write(self, commits, count, ids, **options):
        for _ in range(commits):
            chosen = self.random.choices(ids, k=count)
            kinds = self.random.choices(self.mode.kinds, k=count)
            if self.mode.spares_java:
                chosen = sorted(set(chosen) - self.deleted)
                kinds = [
                    kind if id in self.added else "+I"
                    for id, kind in zip(chosen, kinds, strict=False)
                ]
                self.added.update(chosen)
                self.deleted.update(
                    id for id, kind in zip(chosen, kinds, strict=True) if kind == "-D"
                )
            rows = list(map(self.row, chosen))
            self.latest = [
                table("write", rows=rows, kinds=kinds, options=options)
                for table in (self.ours, self.theirs)
            ]

    def compact(self, how, is_whole=False):
        flags = ["--to-parquet"] if "file.format" in self.mode.options else []
        self.client.commits("optimize", self.ours.folder, f"--{how}", "--verify", *flags)
        self.theirs("compact", full=is_whole or how == "full", options=COMPACTING)
        assert self.client.amoro("snapshots", self.ours.folder)[-1]["operation"] == "compact"
        self.added.clear()
        self.agree(how)
        ours, theirs = (
            sorted(table("changes", since=since), key=lambda change: change[0][0])
            for table, since in zip((self.ours, self.theirs), self.latest, strict=True)
        )
        assert_same(ours, theirs, f"the changelog of {how}")
        return ours

    def agree(self, step):
        expected = self.theirs.rows()
        assert expected
        assert_same(self.ours.rows(), expected, f"Java's read after {step}")
        assert_same(self.client.rows(self.ours.folder), expected, f"our scan after {step}")
        for column, low, high in [
            ("id", 2950, 3050),
            ("a", 14, 14),
            ("b", "longer than the statistics 4", "m"),
        ]:
            at = list(self.columns).index(column)
            inside = [row for row in expected if row[at] is not None and low <= row[at] <= high]
            assert_same(
                self.ours.rows(between=[column, low, high]),
                inside,
                f"a filter on {column} after {step}",
            )

    def levels(self):
        return {file.get("level") for file in self.client.amoro("files", self.ours.folder)}


def assert_same(got, expected, what):
    """Shows the first differences only: comparing thousands of rows as text takes minutes."""
    if got != expected:
        ours, theirs = ({json.dumps(row) for row in rows} for rows in (got, expected))
        lines = [f"{what}: {len(got)} rows for {len(expected)}, and {len(ours ^ theirs)} differ"]
        lines += [f"got      {row}" for row in sorted(ours - theirs)[:3]]
        lines += [f"expected {row}" for row in sorted(theirs - ours)[:3]]
        pytest.fail("\n".join(lines))


@pytest.mark.parametrize("name", MODES)
def test_keyed_tables(paimon_peer, tmp_path, name):
    twins, is_whole = Twins(paimon_peer, tmp_path, MODES[name]), name in MERGED_WHOLE
    twins.write(3, 2000, range(3000))
    changes = twins.compact("full")
    assert twins.levels() == {5}
    assert bool(changes) == (twins.mode.options.get("changelog-producer", "input") != "input")

    # Smaller and smaller runs, with old and new keys, pile up on the levels below.
    for count, ids in [(150, range(2700, 3300)), (20, range(2950, 3050))]:
        twins.write(5, count, ids)
        assert_same(
            twins.client.rows(twins.ours.folder), twins.ours.rows(), "our scan with level 0"
        )
        twins.compact("minor", is_whole)
        assert 0 not in twins.levels() and (twins.levels() == {5}) == is_whole
    twins.write(2, 100, range(2800, 3400))
    twins.compact("full")

    twins.write(5, 100, range(2800, 3400))
    twins.compact("minor", is_whole)
    twins.write(2, 100, range(2800, 3500))
    for full in (False, True):
        for table in (twins.ours, twins.theirs):
            table("compact", full=full, options=COMPACTING)
        twins.client.clean_up(twins.ours.folder)
        twins.agree("Java's compaction and our clean-up")
    assert len(twins.client.amoro("snapshots", twins.ours.folder)) == 1
    stored = {path.name for path in twins.ours.folder.rglob("data-*")}
    assert stored == {
        file["path"].rpartition("/")[2] for file in twins.client.amoro("files", twins.ours.folder)
    }


def test_partial_updates_that_java_cannot_merge(paimon_peer, tmp_path):
    """The rows are those that PartialUpdateMergeFunction of Paimon 2 gives."""
    client = PaimonClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})
    table = PeerTable(paimon_peer, {"warehouse": str(tmp_path)}, "t")
    options = {"bucket": 1, "write-only": True} | PARTIAL.options | REMOVING
    table(
        "create", columns=dict.fromkeys(["id", "a", "b", "c"], "INT"), key=["id"], options=options
    )
    table("write", rows=[[1, 1, 1, 1], [2, 1, 1, 1], [3, 1, 1, 1]], kinds=["+I", "-U", "+I"])
    table("write", rows=[[1, 2, None, None], [2, 2, 2, 2], [3, 2, 2, 2]], kinds=["-D", "-U", "-D"])
    table("write", rows=[[1, None, 3, None]])
    assert client.rows(table.folder) == [[1, 2, 3, None]]
    client.commits("optimize", table.folder, "--full", "--verify")
    assert table.rows() == [[1, 2, 3, None]]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"bucket": 2, "bucket-key": "id"}, ["--full"]),
        ({"bucket": -1}, ["--minor"]),
        ({"bucket": -1}, ["--sort=a, id"]),
        ({"bucket": -1}, ["--zorder=a, id"]),
        ({"bucket": -1, "file.format": "orc"}, ["--full", "--to-parquet"]),
    ],
    ids=["bucketed", "unaware", "sorted", "z-ordered", "orc"],
)
def test_append_tables(paimon_peer, tmp_path, options, flags):
    twins = Twins(paimon_peer, tmp_path, Mode(options, ("+I",), partition=("part",)), keyed=False)
    client, ours, buckets = twins.client, twins.ours, max(options["bucket"], 1)
    for _ in range(2):
        twins.write(13, 100, range(2500, 3500))
        client.commits("optimize", ours.folder, "--verify", *flags)
        assert len(client.amoro("files", ours.folder)) == 2 * buckets
        assert ours("changes", since=twins.latest[0]) == []
        twins.agree("our compaction")

    got = ours("read")
    if buckets > 1:
        # A bucket keeps the order of its rows, and so does each id.
        written = twins.theirs("read")
        assert_same(*(sorted(rows, key=lambda row: row[0]) for rows in (got, written)), "the order")
    if flags == ["--sort=a, id"]:
        keys = [(row[2], row[0]) for row in got if row[1] == 0 and row[2] is not None]
        assert keys == sorted(keys)

    twins.write(6, 100, range(2500, 3500), **COMPACTING)
    client.clean_up(ours.folder)
    twins.agree("Java's writes and our clean-up")
    assert len(ours("read")) == 3200
