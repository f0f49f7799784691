"""What runs in Spark's Python workers."""

import functools
import json
import os
from collections.abc import Callable
from typing import Any

from pyspark import SparkFiles, TaskContext

from amoro import Amoro, AmoroError, Table, __version__
from amoro._arguments import Size
from amoro._table import Address
from amoro.errors import NotFoundError, _kind_of


def version_check() -> Callable[[], str | None]:
    """A function that says why a worker cannot take part, if it cannot.

    It is sent whole, since another version of the package may have none of this one's functions.
    """
    expected = __version__

    def check() -> str | None:
        import socket

        try:
            from amoro import __version__ as found
        except ImportError:
            found = "not at all"
        if found == expected:
            return None
        return (
            f"the executor on {socket.gethostname()} has amoro {found}, and the driver has "
            f"{expected}; install one version everywhere"
        )

    return check


def _nearby(path: str) -> str | None:
    """The driver's file, at its own path or as `--files` brought it."""
    places = [path, os.path.basename(path)]
    if TaskContext.get() is not None:
        places.append(SparkFiles.get(os.path.basename(path)))
    return next(filter(os.path.exists, places), None)


@functools.lru_cache(maxsize=4)
def _sdk(
    config: str | None, plugins: tuple[str, ...], memory: Size | None, changed: float
) -> Amoro:
    task = TaskContext.get()
    threads = task.cpus() if task else None
    return Amoro(config, plugins=plugins, threads=threads, memory=memory, progress=False)


def sdk_for(address: Address, memory: Size | None = None) -> Amoro:
    """With this machine's own configuration and credentials."""
    config = _nearby(address.config) if address.config else None
    plugins = tuple(_nearby(plugin) or plugin for plugin in address.plugins)
    return _sdk(config, plugins, memory, os.path.getmtime(config) if config else 0)


def open_table(address: Address, memory: Size | None = None) -> Table:
    return Table(
        sdk_for(address, memory)._native.open(address.name, address.options), address, False
    )


def execute(address: Address, memory: Size | None, task: str) -> str:
    """An error is an answer, since the driver knows whether to try again."""
    try:
        try:
            table = open_table(address, memory)
        except NotFoundError as error:
            way_out = "an executor needs the table's storage, and its catalog in an amoro.toml"
            raise NotFoundError(f"{error} ({way_out})") from error
        return f'{{"output": {table._native.execute(task)}}}'
    except AmoroError as error:
        return failure(_kind_of(error), str(error), error.retryable)


def failure(kind: str, message: str, retryable: bool = False) -> str:
    answer: dict[str, Any] = {"error": [kind, message, retryable]}
    return json.dumps(answer)
