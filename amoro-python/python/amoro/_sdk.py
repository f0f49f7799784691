from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from amoro import _arguments as arguments
from amoro import _native, _pyiceberg
from amoro._arguments import Names, Path, Properties, Size, to_json
from amoro._progress import Progress, showing
from amoro._records import Records, build, build_all
from amoro._rows import Rows
from amoro._table import Address, Table
from amoro.errors import _of_report
from amoro.results import Format, Maintenance, Report

DEFAULT_CONFIG = "amoro.toml"


class Amoro:
    """Opens and creates tables. They share its threads and its memory, so make one in a process.

    Args:
        config: An amoro.toml. The default is $AMORO_CONFIG, or else ./amoro.toml if it exists.
        catalogs: More catalogs by name, each with the keys of its section in that file.
        plugins: Shared libraries with more formats. They run with all of your rights.
        storage: Options of the stores, such as `s3.endpoint`.
        threads: For CPU work. The default is all cores.
        memory: The budget. The default is 256 MiB for each thread, and at least 1 GiB.
        spill_dir: Where work that outgrows the budget goes.
        progress: Whether long calls show a line on standard error, or a function that is called
            with the bytes done and the bytes planned.
    """

    def __init__(
        self,
        config: Path | None = None,
        *,
        catalogs: Mapping[str, Mapping[str, Any]] | None = None,
        plugins: Path | Sequence[Path] = (),
        storage: Properties | None = None,
        threads: int | None = None,
        memory: Size | None = None,
        spill_dir: Path | None = None,
        progress: Progress = True,
    ) -> None:
        if not isinstance(progress, bool) and not callable(progress):
            raise TypeError("`progress` is True, False or a function")
        chosen = os.environ.get("AMORO_CONFIG") or None if config is None else config
        found = chosen or (DEFAULT_CONFIG if os.path.exists(DEFAULT_CONFIG) else None)
        libraries = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
        self._config = None if found is None else os.path.abspath(found)
        self._plugins = tuple(os.path.abspath(library) for library in libraries)
        self._progress = progress
        entries = dict(catalogs or {}).items()
        setup = {
            "config": self._config,
            "is_trusted": chosen is not None,
            "catalogs": {name: arguments.catalog_entry(name, entry) for name, entry in entries},
            "plugins": self._plugins,
            "storage": arguments.properties(storage),
            "threads": threads,
            "memory": arguments.size(memory),
            "spill_dir": None if spill_dir is None else os.fspath(spill_dir),
        }
        self._native = _native.Sdk(to_json(setup))

    def formats(self) -> Records[Format]:
        """The table formats, built in or loaded."""
        return build_all(Format, json.loads(self._native.formats()))

    def tables(self, catalog: str) -> list[str]:
        """The whole names of a catalog's tables."""
        return self._native.tables(catalog)

    def open(
        self,
        table: Path | Any,
        *,
        branch: str | None = None,
        settings: Properties | None = None,
        relocate: bool = False,
        writers_stopped: bool = False,
    ) -> Table:
        """Opens a table.

        Args:
            table: A folder or URL, `catalog.namespace.table`, or a PyIceberg table.
            branch: Reads, writes and compactions work on it.
            settings: Properties that win over the table's own, and are not stored.
            relocate: Opens a copied or moved table, and works only on the files where it is now.
            writers_stopped: Vouches that no other engine writes, where no lock can be shared.
        """
        native = self._native
        if _pyiceberg.is_table(table):
            name, entry = _pyiceberg.locate(table)
            if entry:
                catalog = name.partition(".")[0]
                native = native.with_catalog(
                    catalog, to_json(arguments.catalog_entry(catalog, entry))
                )
        else:
            name = _name(table)
        options = to_json(_open_options(branch, settings, relocate, writers_stopped))
        address = Address(name, options, self._config, self._plugins)
        return Table(native.open(name, options), address, self._progress)

    def create(
        self,
        table: Path,
        schema: object,
        *,
        format: str,
        key: Names = (),
        partition_by: Names = (),
        sort: Names = (),
        properties: Properties | None = None,
    ) -> Table:
        """Creates an empty table, and opens it.

        Args:
            table: A folder or URL, or `catalog.namespace.table`.
            schema: An Arrow schema, or rows whose columns it gets.
            format: One of `formats()`.
            key: The columns that identify a row, for upserts and deletes.
            partition_by: Columns, or such as `day(ts)` and `bucket(16, id)`.
            sort: The order of compacted rows, such as `ts DESC`.
            properties: Stored with the table.
        """
        definition = {
            "format": format,
            "key": arguments.names(key),
            "partitioning": arguments.names(partition_by),
            "sort_order": arguments.names(sort),
            "properties": arguments.properties(properties),
            "dry_run": False,
        }
        self._native.create(_name(table), schema, to_json(definition))
        return self.open(table)

    def maintain(
        self,
        target: Path,
        *,
        include: Names = (),
        exclude: Names = (),
        max_bytes: Size | None = None,
        writers_stopped: bool = False,
        dry_run: bool = False,
    ) -> Records[Maintenance]:
        """Does all that the properties of a table, or of a catalog's tables, call for.

        A table that fails does not stop the others. The first failure is raised at the end, with
        all results in its `results`.

        Args:
            target: A table, or a catalog's name.
            include: Only tables that match one of these globs, such as `sales.*`.
            exclude: No tables that match one of these.
            max_bytes: Compacts at most this much in all.
            writers_stopped: As for `open`.
            dry_run: Only plans.
        """
        options = [
            arguments.names(include),
            arguments.names(exclude),
            _open_options(None, None, False, writers_stopped),
            arguments.run_options(dry_run, max_bytes=max_bytes),
        ]
        with showing(self._progress) as progress:
            done = json.loads(self._native.maintain(_name(target), to_json(options), progress))
        results = Records(build(Maintenance, {**one, "report": one}) for one in done)
        for result in results:
            report: Report = result.report
            if report.failures:
                error = _of_report(report, f"{result.table}: {result.action}: ")
                error.results = results
                raise error
        return results

    def sql(self, statement: str) -> Rows:
        """Runs one statement, such as `ALTER TABLE` or a join. Its rows can be read once."""
        return Rows(self._native.sql(statement))


def _name(table: object) -> str:
    if isinstance(table, os.PathLike):
        return str(os.path.abspath(table))
    if not isinstance(table, str):
        raise TypeError(f"expected a table's name or path, not {type(table).__name__}")
    return table


def _open_options(
    branch: str | None, settings: Properties | None, relocate: bool, writers_stopped: bool
) -> dict[str, object]:
    flags = {"relocate": relocate, "writers_stopped": writers_stopped}
    return {"branch": branch, "settings": arguments.properties(settings), **flags}


@functools.lru_cache(maxsize=1)
def _shared(*surroundings: object) -> Amoro:
    return Amoro()


def open(
    table: Path | Any,
    *,
    branch: str | None = None,
    settings: Properties | None = None,
    relocate: bool = False,
    writers_stopped: bool = False,
) -> Table:
    """As `Amoro().open`, with one `Amoro` for all such calls."""
    config = os.path.abspath(os.environ.get("AMORO_CONFIG") or DEFAULT_CONFIG)
    changed = os.path.getmtime(config) if os.path.exists(config) else None
    return _shared(os.getpid(), config, changed).open(
        table, branch=branch, settings=settings, relocate=relocate, writers_stopped=writers_stopped
    )
