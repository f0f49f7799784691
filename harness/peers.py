"""A format's own implementation as a process that answers lines of JSON, and the command beside it."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness.lake import CATALOG, Client

QUICK_TO_START = ("-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
Row = list[Any]


@dataclass
class Peer:
    process: subprocess.Popen[str]
    log: Path

    def ask(self, **request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        answer = json.loads(line) if line else {"error": self.log.read_text()[-2000:]}
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer.get("result")


@contextmanager
def peer(command: Sequence[object], folder: Path) -> Iterator[Peer]:
    log, pipe = folder / "peer.log", subprocess.PIPE
    with (
        log.open("w") as errors,
        subprocess.Popen(
            list(map(str, command)), stdin=pipe, stdout=pipe, stderr=errors, cwd=folder, text=True
        ) as process,
    ):
        try:
            yield Peer(process, log)
        finally:
            process.kill()


class FormatClient(Client):
    """The command. Its catalog `lake` holds tables of one format, or of the given `formats`."""

    format: str

    def __init__(self, folder: Path, options: dict[str, Any], profile: str = "debug") -> None:
        super().__init__(folder, {}, profile)
        entry = options if "formats" in options else {"format": self.format, **options}
        lines = [f'"{key}" = {json.dumps(value)}' for key, value in entry.items()]
        self.config.write_text("\n".join([f"[catalogs.{CATALOG}]", *lines]))

    def create(self, table: object, like: pa.Table, *flags: str) -> Any:
        pq.write_table(like, self.folder / "in.parquet")
        return self.amoro(
            "create", table, f"--format={self.format}", "--like", self.folder / "in.parquet", *flags
        )

    def write(self, table: object, rows: pa.Table, *flags: str) -> Any:
        pq.write_table(rows, self.folder / "in.parquet")
        return self.amoro("write", table, self.folder / "in.parquet", *flags)

    def rows(self, table: object, *flags: str) -> list[Row]:
        self.amoro("scan", table, "--output", self.folder / "out.parquet", *flags)
        rows = plain(pq.read_table(self.folder / "out.parquet"))
        (self.folder / "out.parquet").unlink()
        return ordered(rows)

    def commits(self, command: str, table: object, *flags: str) -> Any:
        report = self.amoro(command, table, *flags)
        assert report["outcome"] == "committed", report
        return report

    def clean_up(self, table: object, *flags: str) -> None:
        self.amoro("expire-snapshots", table, "--retain-last=1", "--older-than=0s", *flags)
        self.amoro("remove-orphans", table, "--older-than=0s", "--force", *flags)


def ordered(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=json.dumps)


def plain(table: pa.Table) -> list[Row]:
    """Rows as the peers spell them: in days, milliseconds of the day, nanoseconds and hex."""
    columns = [[plain_value(value) for value in column] for column in table.columns]
    return [list(row) for row in zip(*columns, strict=True)]


def plain_value(value: pa.Scalar) -> Any:
    kind = value.type
    if not value.is_valid:
        return None
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        nanoseconds = value.value * 1000 ** ["ns", "us", "ms", "s"].index(kind.unit)
        return nanoseconds // 10**6 if pa.types.is_time(kind) else nanoseconds
    if pa.types.is_date(kind):
        return value.value
    if pa.types.is_decimal(kind):
        return f"{value.as_py():f}"
    if pa.types.is_struct(kind):
        return [plain_value(field) for field in value.values()]
    if pa.types.is_nested(kind):
        return [plain_value(element) for element in value.values]
    return value.as_py().hex() if isinstance(value.as_py(), bytes) else value.as_py()
