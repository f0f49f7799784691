"""What calls return. Sizes are bytes, and times are milliseconds since the Unix epoch."""

from dataclasses import dataclass, field, fields

from amoro._native import format_size
from amoro._records import Record


@dataclass(frozen=True, kw_only=True)
class Format(Record):
    """A table format, and what it can do."""

    name: str
    #: `builtin`, or the plugin's path.
    source: str
    actions: list[str]
    writes: list[str]
    catalogs: list[str]
    time_travel: bool
    changes: bool
    checkpoints: bool
    splits: bool


@dataclass(frozen=True, kw_only=True)
class Column(Record):
    """A column, with its type as SQL spells it."""

    name: str
    type: str
    nullable: bool


@dataclass(frozen=True, kw_only=True)
class Setting(Record):
    """An effective value. Its origin is `call`, `table`, `catalog` or `default`."""

    key: str
    value: str
    origin: str


@dataclass(frozen=True, kw_only=True)
class SizeClass(Record):
    """One bar of the histogram of file sizes."""

    up_to_bytes: int | None
    files: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Partition(Record):
    """The files of one partition, summed."""

    partition: str
    data_files: int
    data_bytes: int
    data_records: int
    delete_files: int


@dataclass(frozen=True, kw_only=True)
class Health(Record):
    """The state of a table's files."""

    #: From 0 to 100.
    score: int
    #: The mode of optimizing that has work to do now, if any.
    advice: str | None
    target_file_bytes: int
    data_files: int
    data_bytes: int
    data_records: int
    delete_files: int
    delete_bytes: int
    delete_records: int
    partitions: int
    file_sizes: list[SizeClass] = field(repr=False)
    worst_partitions: list[Partition] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class TableInfo(Record):
    """A table as of its current snapshot."""

    format: str
    format_version: str | None
    location: str
    current_snapshot: str | None
    columns: list[Column] = field(repr=False)
    key: list[str]
    partitioning: list[str]
    sort_order: list[str]
    health: Health
    #: With secret values hidden.
    properties: dict[str, str] = field(repr=False)
    settings: list[Setting] = field(repr=False)
    #: The id of each streaming writer's last checkpoint.
    checkpoints: dict[str, int] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Snapshot(Record):
    """One committed state of a table."""

    id: str
    parent: str | None
    timestamp_ms: int
    operation: str
    summary: dict[str, str] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class File(Record):
    """A file that a snapshot holds."""

    path: str
    #: `data`, `position-deletes`, `equality-deletes` or `changes`.
    kind: str
    bytes: int
    records: int
    partition: str
    #: Its bucket, file group or tree node.
    group: str | None = None
    level: int | None = None


@dataclass(frozen=True, kw_only=True)
class Ref(Record):
    """A branch, a tag or a consumer."""

    name: str
    kind: str
    snapshot: str | None


@dataclass(frozen=True, kw_only=True)
class HistoryEntry(Record):
    """A change of a table's definition, or maintenance that it records."""

    kind: str
    id: str
    timestamp_ms: int | None
    changes: list[str]


@dataclass(frozen=True, kw_only=True)
class Task(Record):
    """A unit of planned work."""

    partition: str
    work: str
    data_files: int
    data_bytes: int
    delete_files: int
    targets: list[str] = field(default_factory=list)
    scope: str = ""


@dataclass(frozen=True, kw_only=True)
class Failure(Record):
    """A task or a commit that did not succeed."""

    outcome: str
    kind: str | None
    message: str


@dataclass(frozen=True, kw_only=True)
class Report(Record):
    """How an action or a write ended. It counts committed work, or what a dry run would delete.

    What a compaction would read is in `tasks`.
    """

    #: `committed`, `nothing-to-do` or `planned`. On an error's report, also `partial`,
    #: `conflict`, `failed` or `unknown`.
    outcome: str
    files_removed: int
    files_added: int
    bytes_read: int
    bytes_written: int
    rows_written: int
    snapshots_expired: int
    files_deleted: int
    bytes_deleted: int = field(repr=False)
    rows_deleted: int = field(repr=False)
    mode: str | None = field(repr=False)
    commits: int = field(repr=False)
    snapshots: list[str] = field(repr=False)
    refs_created: list[str] = field(repr=False)
    #: What was left alone although it was asked for, and why.
    notes: list[str]
    tasks: list[Task] = field(repr=False)
    failures: list[Failure] = field(repr=False)

    def __repr__(self) -> str:
        shown = {one.name: getattr(self, one.name) for one in fields(self) if one.repr}
        files = sum(task.data_files + task.delete_files for task in self.tasks)
        if self.outcome == "planned" and files and not self.files_removed:
            size = format_size(sum(task.data_bytes for task in self.tasks))
            plan = f"<{len(self.tasks)} on {files} files, {size}>"
            return f"Report(outcome='planned', tasks={plan}, notes={self.notes})"
        return f"Report({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


@dataclass(frozen=True, kw_only=True)
class Maintenance(Record):
    """One action of `maintain` on one table."""

    table: str
    action: str
    outcome: str
    report: Report = field(repr=False)
