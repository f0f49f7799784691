from __future__ import annotations

import json
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Literal

from amoro import _arguments as arguments
from amoro import _native
from amoro._arguments import Moment, Names, Properties, Size, to_json
from amoro._progress import Progress, showing
from amoro._records import Records, build, build_all
from amoro._rows import Changes, Rows, checked, columns_of
from amoro.errors import InvalidInputError, _of_report
from amoro.results import File, HistoryEntry, Partition, Ref, Report, Snapshot, TableInfo

#: Takes tasks, and yields each one's index and answer as they end.
Dispatch = Callable[[list[str]], Generator[tuple[int, str], None, None]]


@dataclass(frozen=True)
class Address:
    """How another process opens the same table. It names files, and holds no secret."""

    name: str
    options: str
    config: str | None
    plugins: tuple[str, ...]


class Table:
    """An open table. Every call sees its latest state.

    An action or a write that does not wholly succeed raises an `AmoroError` with its `report`.
    Ctrl-C stops one. A commit that has begun still lands, as do finished tasks with `commit_every`.
    """

    def __init__(
        self,
        native: _native.Table,
        address: Address,
        progress: Progress,
        dispatch: Dispatch | None = None,
        commit_every: Size | None = None,
    ) -> None:
        self._native, self._address, self._progress = native, address, progress
        self._dispatch, self._commit_every = dispatch, commit_every

    def __repr__(self) -> str:
        return f"Table({self._address.name!r})"

    def __arrow_c_schema__(self) -> object:
        return self._native.describe()[1].__arrow_c_schema__()

    def inspect(self) -> TableInfo:
        """Its columns, key, partitioning, settings and health."""
        text, schema = self._native.describe()
        fields = json.loads(text)
        more = {"columns": columns_of(schema), "checkpoints": fields["profile"]["checkpoints"]}
        return build(TableInfo, fields | more)

    def snapshots(self) -> Records[Snapshot]:
        """All that are retained, oldest first."""
        return build_all(Snapshot, json.loads(self._native.snapshots()))

    def files(self, snapshot: str | int | None = None) -> Records[File]:
        """The data and delete files of a snapshot or a ref, or of the current snapshot."""
        return build_all(File, json.loads(self._native.files(arguments.snapshot(snapshot))))

    def partitions(self, snapshot: str | int | None = None) -> Records[Partition]:
        """The same files, summed by partition."""
        found = self._native.partitions(arguments.snapshot(snapshot))
        return build_all(Partition, json.loads(found))

    def refs(self) -> Records[Ref]:
        """Its branches, tags and consumers."""
        return build_all(Ref, json.loads(self._native.refs()))

    def history(self) -> Records[HistoryEntry]:
        """The changes of its definition, and its maintenance, oldest first."""
        return build_all(HistoryEntry, json.loads(self._native.history()))

    def snapshot_as_of(self, moment: Moment) -> str:
        """The id of the snapshot that was current then."""
        return self._native.snapshot_as_of(to_json(arguments.moment(moment)))

    def scan(
        self,
        columns: Names | None = None,
        *,
        where: str | None = None,
        snapshot: str | int | None = None,
        as_of: Moment | None = None,
        split: tuple[int, int] | None = None,
    ) -> Rows:
        """The fully merged rows, in no promised order.

        Args:
            columns: Only these, in this order.
            where: A SQL condition that rows must meet.
            snapshot: A snapshot's id, a tag or a branch.
            as_of: The snapshot that was current then.
            split: `(index, count)` reads one of `count` parts. Give all parts one `snapshot`.
        """
        if as_of is not None and snapshot is not None:
            raise InvalidInputError("give `snapshot` or `as_of`, not both")
        options = {
            "columns": None if columns is None else arguments.names(columns),
            "filter": where,
            "snapshot": arguments.snapshot(snapshot)
            if as_of is None
            else self.snapshot_as_of(as_of),
            "split": split,
        }
        return Rows(self._native.scan(to_json(options)))

    def changes(self, since: str | int | None = None, *, until: str | int | None = None) -> Changes:
        """The rows that were inserted, updated and deleted. They can be read once.

        Args:
            since: An earlier result's `position`, or a snapshot. Without it, all rows are inserts.
            until: A position or a snapshot, if not the latest.
        """
        options = {"from": arguments.snapshot(since), "to": arguments.snapshot(until)}
        return Changes(*self._native.changes(to_json(options)))

    def write(
        self,
        rows: object,
        mode: Literal["append", "upsert", "delete", "changes"] = "append",
        *,
        checkpoint: tuple[str, int] | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Writes Arrow rows, matched to columns by name, in one commit.

        Args:
            rows: A table or a reader of PyArrow, a frame of Polars or pandas, or a scan.
            mode: `upsert` replaces rows with the same key, and `delete` removes the rows' keys.
            checkpoint: `(writer, id)` writes nothing if that writer has committed this id or a
                later one, which makes a retry harmless.
            dry_run: Checks the rows, and writes nothing.
        """
        options = {"mode": mode, "checkpoint": checkpoint, "dry_run": dry_run}
        return _checked(self._native.write(checked(rows), to_json(options)))

    def optimize(
        self,
        mode: Literal["minor", "major", "full"] | None = None,
        *,
        where: str | None = None,
        sort: Names = (),
        zorder: Names = (),
        verify: bool = False,
        when_due: bool = False,
        to_parquet: bool = False,
        commit_every: Size | None = None,
        max_bytes: Size | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Compacts small files and deletes.

        Args:
            mode: How far it goes. The default is whatever is worth compacting.
            where: Only files that may hold rows meeting this SQL condition.
            sort: Sorts each partition, by terms such as `ts DESC`.
            zorder: Clusters each partition by all of these columns at once.
            verify: Reads the output back and compares it with the input before committing.
            when_due: Only partitions whose trigger counts or intervals are reached.
            to_parquet: Allows ORC and Avro files to be rewritten as Parquet.
            commit_every: Commits each time this much input is done, and goes on after a failure.
            max_bytes: Leaves what goes beyond this much input for another run.
            dry_run: Only plans.
        """
        if sort and zorder:
            raise InvalidInputError("give `sort` or `zorder`, not both")
        order = {"sort" if sort else "z-order": arguments.names(sort or zorder)}
        options = {"mode": mode, "filter": where, "order": order if sort or zorder else None}
        flags = {"verify": verify, "when_due": when_due, "to_parquet": to_parquet}
        every = self._commit_every if commit_every is None else commit_every
        return self._run({"optimize": options | flags}, dry_run, every, max_bytes)

    def expire_snapshots(
        self,
        *,
        older_than: Moment | None = None,
        retain_last: int | None = None,
        snapshots: str | int | Sequence[str | int] | None = None,
        keep_files: bool = False,
        dry_run: bool = False,
    ) -> Report:
        """Removes old snapshots, and deletes the files that only they used.

        Args:
            older_than: Those from before this. The default is the table's retention.
            retain_last: This many of each branch's latest stay. Alone, it expires all others.
            snapshots: These, whatever their age.
            keep_files: Changes only the metadata.
            dry_run: Only plans.
        """
        named = [snapshots] if isinstance(snapshots, str | int) else list(snapshots or [])
        # It would otherwise go by the table's retention.
        if snapshots is not None and not named:
            raise InvalidInputError("`snapshots` is empty; leave it out to expire by age")
        options = {
            "older_than": arguments.moment(older_than),
            "retain_last": retain_last,
            "snapshots": [arguments.snapshot(one) for one in named],
            "keep_files": keep_files,
        }
        return self._run({"expire-snapshots": options}, dry_run)

    def remove_orphans(
        self,
        *,
        older_than: Moment | None = None,
        force: bool = False,
        max_files: int | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Deletes files in the table's folders that no metadata names.

        Args:
            older_than: Only files last changed before this. The default is two days.
            force: Allows an age under a day, which is safe only while nothing writes.
            max_files: Deletes at most this many, oldest first.
            dry_run: Only plans.
        """
        options = {"older_than": arguments.moment(older_than), "force": force}
        return self._run({"remove-orphans": options | {"max_files": max_files}}, dry_run)

    def expire_data(
        self, *, column: str | None = None, older_than: Moment | None = None, dry_run: bool = False
    ) -> Report:
        """Drops partitions or files whose rows are all old, by default as the table says."""
        options = {"column": column, "older_than": arguments.moment(older_than, is_of_rows=True)}
        return self._run({"expire-data": options}, dry_run)

    def remove_dangling_deletes(self, *, dry_run: bool = False) -> Report:
        """Drops the delete files that reach no data file."""
        return self._run({"remove-dangling-deletes": {}}, dry_run)

    def rewrite_manifests(self, *, dry_run: bool = False) -> Report:
        """Merges small manifests."""
        return self._run({"rewrite-manifests": {}}, dry_run)

    def create_tags(self, *, dry_run: bool = False) -> Report:
        """Tags the last snapshot of each hour, day or month that has ended, as the table says."""
        return self._run({"create-tags": {}}, dry_run)

    def run(
        self, action: str, options: Properties | None = None, *, dry_run: bool = False
    ) -> Report:
        """Runs an action that only the table's format knows."""
        custom = {"name": action, "options": arguments.properties(options)}
        return self._run({"custom": custom}, dry_run)

    def _run(
        self,
        action: object,
        dry_run: bool,
        commit_every: Size | None = None,
        max_bytes: Size | None = None,
    ) -> Report:
        options = to_json(arguments.run_options(dry_run, commit_every, max_bytes))
        with showing(self._progress) as progress:
            return _checked(self._native.run(to_json(action), options, progress, self._dispatch))


def _checked(text: str) -> Report:
    report = build(Report, json.loads(text))
    if report.failures:
        raise _of_report(report)
    return report
