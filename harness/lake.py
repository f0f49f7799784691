"""A SQL catalog that all engines share, and the readers without a JVM."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table

from harness import ROOT, free_port

CATALOG = "lake"


@contextmanager
def postgres() -> Iterator[int]:
    """Runs an empty PostgreSQL and yields its port."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    programs, port = Path(found).parent, free_port()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-A", "trust", "-U", "postgres", "--no-sync")
        run("pg_ctl", "-o", f"-p {port} -h 127.0.0.1 -k ''", "-l", f"{folder}/log", "-w", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


class Client:
    """The command, with the catalog `lake`."""

    def __init__(self, folder: Path, options: dict[str, str], profile: str = "debug") -> None:
        self.folder = folder
        self.config = config = folder / f"{uuid.uuid4()}.toml"
        lines = [f'"{key}" = "{value}"' for key, value in {"format": "iceberg", **options}.items()]
        config.write_text("\n".join([f"[catalogs.{CATALOG}]", *lines]))
        binary = os.environ.get("AMORO_BINARY", str(ROOT / "target" / profile / "amoro"))
        self.command = [binary, "--json", "--config", str(config)]
        if plugin := os.environ.get("AMORO_PLUGIN"):
            self.command += ["--plugin", plugin]

    def amoro(self, *arguments: object, succeeds: bool = True) -> Any:
        done = subprocess.run([*self.command, *map(str, arguments)], capture_output=True, text=True)
        self.printed = done.stdout + done.stderr
        if (done.returncode == 0) != succeeds:
            raise AssertionError(f"exit {done.returncode}: {self.printed}")
        return json.loads(done.stdout)


class Lake(Client):
    """A warehouse in `folder`, in PostgreSQL if there is a port and else in SQLite."""

    def __init__(self, folder: Path, port: int | None = None, profile: str = "debug") -> None:
        self.warehouse = f"file://{folder}/warehouse"
        self.jdbc = f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=postgres"
        self.uri = f"sqlite:///{folder}/catalog.db"
        if port:
            self.uri = f"postgresql+psycopg2://postgres@127.0.0.1:{port}/postgres"
        self.catalog = SqlCatalog(CATALOG, uri=self.uri, warehouse=self.warehouse)
        self.catalog.create_namespace_if_not_exists("db")
        super().__init__(
            folder, {"type": "sql", "uri": self.uri, "warehouse": self.warehouse}, profile
        )

    def metadata(self, name: str) -> str:
        return self.catalog.load_table(f"db.{name}").metadata_location


def reachable(table: Table) -> set[str]:
    """Every file that PyIceberg finds in a table's metadata."""
    metadata = table.metadata
    files = {table.metadata_location, *(entry.metadata_file for entry in metadata.metadata_log)}
    files |= {
        file.statistics_path for file in [*metadata.statistics, *metadata.partition_statistics]
    }
    files |= {snapshot.manifest_list for snapshot in metadata.snapshots}
    listed = (snapshot.manifests(table.io) for snapshot in metadata.snapshots)
    for path, manifest in {one.manifest_path: one for some in listed for one in some}.items():
        files |= {
            path,
            *(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)),
        }
    return files


def duck(*extensions: str) -> duckdb.DuckDBPyConnection:
    """DuckDB with its Iceberg reader, which it never has to download."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "iceberg", *extensions):
        package = Path(str(files(f"duckdb_extension_{name}")))
        connection.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection
