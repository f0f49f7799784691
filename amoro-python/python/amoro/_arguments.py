"""Arguments as people give them, turned into what the native module takes."""

import datetime as dt
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from amoro import _native
from amoro.errors import InvalidInputError

#: An age such as "3d", a time such as "2024-05-01T12:00:00Z", or Python's own. Naive is UTC.
Moment = str | dt.timedelta | dt.datetime | dt.date
#: Bytes, or such as "512MiB".
Size = int | str
#: One name, or several.
Names = str | Sequence[str]
Path = str | os.PathLike[str]
Properties = Mapping[str, str | int | float | bool]


def to_json(value: object) -> str:
    return json.dumps(value, allow_nan=False)


def moment(value: Moment | None, *, is_of_rows: bool = False) -> Any:
    if isinstance(value, dt.timedelta):
        value = f"{value.total_seconds():f}s"
    elif isinstance(value, dt.date):
        value = value.isoformat()
    elif not isinstance(value, str | None):
        raise TypeError(f"expected an age such as '3d' or a time, not {type(value).__name__}")
    return None if value is None else json.loads(_native.parse_moment(value, is_of_rows))


def size(value: Size | None) -> int | None:
    return _native.parse_size(value) if isinstance(value, str) else value


def names(value: Names | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def snapshot(value: str | int | None) -> str | None:
    return str(value) if type(value) is int else value  # type: ignore[return-value]


def properties(given: Properties | None) -> dict[str, str]:
    def text(key: str, value: object) -> str:
        if not isinstance(value, str | int | float | os.PathLike):
            raise TypeError(f"`{key}` takes text, a number or a flag, not {type(value).__name__}")
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {key: text(key, value) for key, value in dict(given or {}).items()}


def run_options(
    dry_run: bool, commit_every: Size | None = None, max_bytes: Size | None = None
) -> dict[str, object]:
    return {"dry_run": dry_run, "commit_every": size(commit_every), "max_bytes": size(max_bytes)}


def catalog_entry(name: str, entry: Mapping[str, Any]) -> dict[str, object]:
    """As a section `[catalogs.NAME]` of an amoro.toml has it."""
    options = dict(entry)
    defaults = options.pop("table-defaults", None) or options.pop("table_defaults", None)
    formats = names(options.pop("formats", None) or options.pop("format", None))
    if not formats or "type" not in options or "." in name:
        raise InvalidInputError(
            f"the catalog `{name}` needs a `format` and a `type`, and no dot in its name"
        )
    return {
        "formats": formats,
        "type": options.pop("type"),
        "options": properties(options),
        "table_defaults": properties(defaults),
    }
