"""hudi-rs reads the Hudi tables that we make, and those of Spark after we maintain them."""

import json
import shutil
import subprocess
from functools import cache

import pytest
from hudi_tables import COLUMNS, DROP, DROP_INDEXES, KINDS, create, fill, rows, typed_rows

from harness.hudi import HudiClient, contents, data_files, rust
from harness.hudi.corpus import needs_corpus, samples
from harness.hudi.shapes import differences, shapes
from harness.peers import ordered, plain

UPDATE = "--set=hudi.metadata-table=update"
OPTIONS = {"none": [], "drop-indexes": DROP_INDEXES, "drop": DROP}
# A table with one of these features may be refused, in words that include these.
REFUSALS = {
    "table-version-0": "version",
    "table-version-3": "version",
    "no-meta-fields": "meta",
    "log-compaction": "log compaction",
}


def new_client(folder):
    return HudiClient(folder, {"type": "filesystem", "warehouse": str(folder)})


@pytest.fixture
def client(tmp_path):
    return new_client(tmp_path)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "t"


def plant_stray(table, instant):
    """A base file in a group of its own, as from a write that is not on the timeline."""
    base = table / min(path for path in data_files(table) if path.endswith(".parquet"))
    return shutil.copy(base, base.with_name(f"stray-0_0-0-0_{instant}.parquet"))


def maintain(client, sample, option):
    """Returns whether the table was rewritten. A refusal must have a reason, and change nothing."""
    table, flags = sample.unpack(client.folder), OPTIONS[option]
    columns, expected = sample.expected().column_names, ordered(plain(sample.expected()))
    selected = f"--columns={','.join(columns)}"
    assert client.rows(table, selected) == expected

    before, last = contents(table), client.latest(table)
    # A partition of one file is clustered only when it is to be sorted.
    for how in ["--full", f"--sort={columns[0]}"]:
        command = [*client.command, "optimize", table, how, "--verify", *flags]
        report = json.loads(subprocess.run(command, capture_output=True).stdout)
        if report["outcome"] == "failed":
            reasons = REFUSALS | ({} if flags else {"metadata-table": "hudi.metadata-table"})
            words = [reasons[feature] for feature in sample.features & reasons.keys()]
            assert any(word in report["error"] for word in words), report
            assert contents(table) == before
            return False
        assert report["outcome"] in ("committed", "nothing-to-do"), report
        assert client.rows(table, selected, "--view=read-optimized") == expected
        if sample.is_read_by_hudi_rs:
            assert rust.read(table, columns) == rust.read(table, columns, True) == expected

    is_rewritten = client.latest(table) != last
    plant_stray(table, int(last) + 1)
    client.clean_up(table, *flags)
    assert client.rows(table, selected) == expected
    assert len(data_files(table)) == len(client.amoro("files", table))
    if sample.is_read_by_hudi_rs:
        assert rust.read(table, columns) == expected
        assert rust.live_files(table) == data_files(table)
    assert (table / ".hoodie/metadata/files").exists() == (
        option != "drop" and table / ".hoodie/metadata/.hoodie/hoodie.properties" in before
    )
    return is_rewritten


@pytest.fixture(scope="module")
def is_rewritten(tmp_path_factory):
    """Maintains each table once, for its own test and for the counts."""
    return cache(lambda *case: maintain(new_client(tmp_path_factory.mktemp("corpus")), *case))


@needs_corpus
@pytest.mark.parametrize("sample", samples(), ids=lambda sample: sample.name)
def test_a_corpus_table_is_maintained_or_refused(is_rewritten, sample):
    may_be_refused = sample.features & {*REFUSALS, "metadata-table"}
    assert is_rewritten(sample, "none") or may_be_refused


@needs_corpus
@pytest.mark.parametrize("option", ["drop-indexes", "drop"])
@pytest.mark.parametrize("sample", samples("metadata-table"), ids=lambda sample: sample.name)
def test_a_table_with_indexes_is_maintained_with_the_option(is_rewritten, sample, option):
    assert is_rewritten(sample, option)


@needs_corpus
def test_most_of_the_corpus_is_rewritten(is_rewritten):
    plainly = {one.name for one in samples() if is_rewritten(one, "none")}
    opted = {one.name for one in samples("metadata-table") if is_rewritten(one, "drop-indexes")}
    assert len(samples()) == 20 and len(plainly) >= 10 and len(plainly | opted) >= 15


@needs_corpus
@pytest.mark.parametrize("name", ["mor_v8_updates_and_deletes", "mor_v9_clustered"])
def test_it_lists_files_through_the_metadata_table_that_we_update(client, name):
    [sample] = [one for one in samples() if one.name == name]
    table, rows = sample.unpack(client.folder), sample.expected()
    sort = f"--sort={rows.column_names[0]}"
    client.commits("optimize", table, sort, *DROP_INDEXES)
    client.amoro("optimize", table, sort, succeeds=False)
    assert "hudi.metadata-table" in client.printed

    client.write(table, rows, "--upsert", UPDATE)
    assert any(".log." in path for path in rust.live_files(table))
    client.commits("optimize", table, "--full", UPDATE)
    client.clean_up(table, UPDATE)
    stored = data_files(table)
    # A reader that listed storage would take this for a part of the table.
    plant_stray(table, client.latest(table))
    assert rust.live_files(table) == stored
    assert rust.read(table, rows.column_names) == ordered(plain(rows))


@needs_corpus
def test_h28_a_half_done_clean_is_finished_in_step_with_the_metadata_table(client, tmp_path):
    [sample] = [one for one in samples() if one.name == "mor_v9_overwritten"]
    table, rows = sample.unpack(client.folder), sample.expected()
    client.commits("optimize", table, f"--sort={rows.column_names[0]}", *DROP_INDEXES)
    client.write(table, rows, "--upsert", UPDATE)
    twin = shutil.copytree(table, tmp_path / "twin")
    client.commits("expire-snapshots", twin, "--retain-last=1", UPDATE)
    for begun in twin.glob(".hoodie/timeline/*.clean.*"):
        shutil.copy(begun, table / ".hoodie/timeline")
    doomed = sorted(data_files(table) - data_files(twin))
    assert len(doomed) > 1
    for path in doomed[::2]:
        (table / path).unlink()

    before = contents(table)
    client.amoro("expire-snapshots", table, "--retain-last=1", "--writers-stopped", succeeds=False)
    assert "hudi.metadata-table" in client.printed and contents(table) == before
    client.commits("expire-snapshots", table, "--retain-last=1", "--writers-stopped", UPDATE)
    assert rust.live_files(table) == data_files(table) == data_files(twin)
    assert rust.read(table, rows.column_names) == ordered(plain(rows))
    # The metadata table's newest block names each of them, also those that were gone already.
    block = max(table.glob(".hoodie/metadata/files/.files-*.log.*[0-9]")).read_bytes()
    assert all(path.rpartition("/")[2].encode() in block for path in doomed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", [6, 8, 9])
def test_it_reads_what_we_write_and_maintain(client, table, version, kind):
    create(client, table, version, kind, "--partition-by=part")
    model = fill(client, table)
    earlier, then = model.rows(), client.latest(table)
    assert rust.read(table, COLUMNS) == earlier
    client.write(table, model.delete([0, 1, 35]), "--delete")
    client.write(table, model.upsert([1, 2, 60]), "--upsert")
    assert rust.read(table, COLUMNS) == client.rows(table) == model.rows()
    base_rows = rust.read(table, COLUMNS, optimized=True)
    assert base_rows == client.rows(table, "--view=read-optimized")
    assert (base_rows == model.rows()) == (kind == "cow")

    for how in ["--minor", "--full", "--zorder=id,ts"]:
        report = client.amoro("optimize", table, how, "--verify")
        # With no logs to take in, a minor optimize has packed all files already.
        assert (report["outcome"] == "committed") == ((kind, how) != ("cow", "--full"))
        assert rust.read(table, COLUMNS) == rust.read(table, COLUMNS, True) == model.rows()
        assert client.rows(table, f"--since={then}") == ordered(plain(rows([1, 2, 60], model.ts)))
    assert (
        rust.read(table, COLUMNS, as_of=then) == client.rows(table, f"--snapshot={then}") == earlier
    )
    changed = [row for row in rust.read(table, ["id", "_hoodie_commit_time"]) if row[1] > then]
    assert sorted(row[0] for row in changed) == [1, 2, 60]

    client.clean_up(table)
    assert rust.live_files(table) == data_files(table) and len(data_files(table)) == 2
    client.write(table, model.upsert([2, 61]), "--upsert")
    assert rust.read(table, COLUMNS) == model.rows()


@pytest.mark.parametrize("version", [6, 8, 9])
def test_it_agrees_on_a_late_update(client, table, version):
    create(client, table, version)
    client.write(table, rows([1, 2], 5))
    client.write(table, rows([1], 4), "--upsert")
    client.write(table, rows([2], 6), "--upsert")
    theirs = rust.read(table, COLUMNS)
    assert theirs == client.rows(table) == plain(rows([1], 5)) + plain(rows([2], 6))
    client.commits("optimize", table, "--minor")
    assert rust.read(table, COLUMNS, optimized=True) == theirs


@pytest.mark.parametrize(("version", "codec"), [(6, "gzip"), (8, "snappy"), (9, "zstd")])
def test_it_reads_every_type_in_our_logs_and_base_files(client, table, version, codec):
    first, second = typed_rows(1), typed_rows(2)
    compression = f"--property=hoodie.parquet.compression.codec={codec}"
    create(client, table, version, "mor", compression, like=first)
    client.write(table, first)
    assert rust.read(table, first.column_names) == plain(first)
    client.write(table, second, "--upsert")
    assert rust.read(table, first.column_names) == plain(second)
    client.commits("optimize", table, "--full", "--verify")
    assert rust.read(table, first.column_names, optimized=True) == plain(second)


@pytest.mark.parametrize("version", [6, 9])
def test_it_reads_a_table_whose_compaction_is_pending(client, table, version):
    create(client, table, version)
    model = fill(client, table)
    client.amoro("optimize", table, "--minor", "--set=hudi.optimize.step=schedule")
    assert len(list(table.rglob("*.compaction.requested"))) == 1
    assert rust.read(table, COLUMNS) == model.rows()
    planned = model.rows()
    client.write(table, model.upsert([30, 31]), "--upsert")
    client.commits("optimize", table, "--minor", "--set=hudi.optimize.step=execute")
    assert rust.read(table, COLUMNS) == model.rows()
    assert rust.read(table, COLUMNS, optimized=True) == planned


@pytest.fixture(scope="module")
def by_spark(tmp_path_factory):
    """The shapes in each kind of timeline folder of the corpus."""
    folder = tmp_path_factory.mktemp("spark")
    for sample in samples("table-version-8") + samples("table-version-9"):
        sample.unpack(folder)
    return lambda timeline: [shape for one in folder.glob(f"*/{timeline}") for shape in shapes(one)]


def assert_alike(ours, theirs):
    found = {difference for shape in ours for difference in differences(shape, theirs)}
    assert not found, "\n".join(sorted(found))


@needs_corpus
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", [8, 9])
def test_our_timeline_has_the_shape_of_sparks(client, table, by_spark, version, kind):
    create(client, table, version, kind, "--partition-by=part")
    client.write(table, fill(client, table).delete([0]), "--delete")
    client.commits("optimize", table, "--full")
    ours = shapes(table / ".hoodie/timeline")
    assert_alike(ours, by_spark(".hoodie/timeline"))
    written = {
        "cow": "T.commit.requested T.inflight T_T.commit",
        "mor": "T.deltacommit.requested T.deltacommit.inflight T_T.deltacommit"
        " T.compaction.requested T.compaction.inflight T_T.commit",
    }
    clustered = {"T.clustering.requested", "T.clustering.inflight", "T_T.replacecommit"}
    assert {shape.kind[0] for shape in ours} == {*written[kind].split(), *clustered}


@needs_corpus
@pytest.mark.parametrize("name", ["mor_v8_updates_and_deletes", "mor_v9_clustered"])
def test_our_commits_to_a_metadata_table_have_the_shape_of_sparks(client, by_spark, name):
    [sample] = [one for one in samples() if one.name == name]
    table, timeline = sample.unpack(client.folder), ".hoodie/metadata/.hoodie/timeline"
    before = len(shapes(table / timeline))
    client.commits("optimize", table, f"--sort={sample.expected().column_names[0]}", *DROP_INDEXES)
    ours = shapes(table / timeline)[before:]
    assert_alike(ours, by_spark(timeline))
    states = {"T.deltacommit.requested", "T.deltacommit.inflight", "T_T.deltacommit"}
    assert {shape.kind[0] for shape in ours} == states
