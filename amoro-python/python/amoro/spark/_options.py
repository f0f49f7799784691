"""The options of the data source, and what its readers and writers share."""

import os
from collections.abc import Mapping

from amoro import Amoro, Table
from amoro._table import Address
from amoro.errors import InvalidInputError, UnsupportedError
from amoro.spark import _executor

COMMON = {"path", "config", "plugin", "branch", "relocate", "writers_stopped"}
READ = {"snapshot", "as_of", "columns", "where", "pushdown", "splits"}
READ_STREAM = {"columns", "changes", "since"}
#: The last two are Spark's own.
WRITE = {"mode", "staging", "checkpointlocation", "queryname"}


class Options:
    """Made on the driver, and sent to the executors."""

    def __init__(self, given: Mapping[str, str], own: set[str]) -> None:
        self.given = {key.lower(): value for key, value in given.items()}
        if unknown := sorted(self.given.keys() - COMMON - own):
            known = ", ".join(sorted(COMMON | own))
            raise InvalidInputError(f"this takes no option `{unknown[0]}`, but {known}")
        if not (name := self.given.get("path")):
            raise InvalidInputError("name the table in load(), save() or start()")
        plugins = [path for path in self.given.get("plugin", "").split(",") if path]
        table = Amoro(self.given.get("config"), plugins=plugins, threads=1).open(
            os.path.abspath(name) if os.path.exists(name) else name,
            branch=self.given.get("branch"),
            relocate=self.flag("relocate"),
            writers_stopped=self.flag("writers_stopped"),
        )
        self.address: Address = table._address
        self.check = _executor.version_check()

    def flag(self, key: str) -> bool:
        if (value := self.given.get(key, "false").lower()) not in ("true", "false"):
            raise InvalidInputError(f"`{key}` is true or false, not `{value}`")
        return value == "true"

    def sdk(self) -> Amoro:
        if problem := self.check():
            raise UnsupportedError(problem)
        return _executor.sdk_for(self.address)

    def table(self) -> Table:
        self.sdk()
        return _executor.open_table(self.address)
