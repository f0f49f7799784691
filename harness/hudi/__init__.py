"""Hudi's own implementations, and the tables that Spark wrote with it."""

import re
from pathlib import Path

from harness.peers import FormatClient

DATA_FILE = re.compile(r"[^.].*\.parquet|\.[^.].*\.log\.\d+_[\d-]+")


class HudiClient(FormatClient):
    format = "hudi"

    def clean_up(self, table: object, *flags: str) -> None:
        """Hudi's cleaning by commits would keep one older slice of each file group."""
        self.amoro(
            "expire-snapshots", table, "--set=hoodie.cleaner.fileversions.retained=1", *flags
        )
        self.amoro("remove-orphans", table, "--older-than=0s", "--force", *flags)

    def latest(self, table: object) -> str:
        return str(self.amoro("snapshots", table)[-1]["id"])


def data_files(table: Path) -> set[str]:
    """The base and log files in storage, relative to the table."""
    paths = (path.relative_to(table) for path in table.rglob("*") if DATA_FILE.fullmatch(path.name))
    return {str(path) for path in paths if path.parts[0] != ".hoodie"}


def contents(table: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in table.rglob("*") if path.is_file()}
