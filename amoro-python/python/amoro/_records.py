"""Results from JSON, and their display as text and in a notebook."""

import dataclasses
import datetime as dt
import functools
import html
import typing
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from amoro._native import format_size

MAX_SHOWN_ROWS = 50

T = TypeVar("T")


class Record:
    """A result with named fields."""

    def to_dict(self) -> dict[str, Any]:
        """As plain values, which JSON and Airflow's XCom take."""
        plain: dict[str, Any] = _plain(self)
        return plain

    def _repr_html_(self) -> str:
        shown = ((name, value) for name, value in vars(self).items() if value not in _EMPTY)
        rows = ([f"<b>{name}</b>", _cell(name, value)] for name, value in shown)
        return _table([], rows)


class Records(list[T]):
    """A list that a notebook shows as a table."""

    def to_list(self) -> list[dict[str, Any]]:
        """As plain values, which JSON and Airflow's XCom take."""
        return [_plain(record) for record in self]

    def _repr_html_(self) -> str:
        if not self:
            return "<i>none</i>"
        some = [vars(record) for record in self[:MAX_SHOWN_ROWS]]
        names = [name for name in some[0] if any(row[name] not in _EMPTY for row in some)]
        table = _table(names, ([_cell(name, row[name]) for name in names] for row in some))
        more = len(self) - len(some)
        return table + (f"<p>and {more:,} more</p>" if more else "")


_EMPTY: tuple[object, ...] = (None, "", [], {})


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in headings)
    body = ("".join(f'<td style="text-align:left">{cell}</td>' for cell in row) for row in rows)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in body)}</table>"


def _cell(name: str, value: object) -> str:
    if isinstance(value, Record | Records):
        return f"<details><summary>show</summary>{value._repr_html_()}</details>"
    if isinstance(value, int) and not isinstance(value, bool):
        if name == "timestamp_ms" and 0 <= value < 1 << 47:
            return f"{dt.datetime.fromtimestamp(value / 1000, dt.timezone.utc):%F %T} UTC"
        return format_size(value) if "bytes" in name else f"{value:,}"
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return html.escape("" if value is None else str(value))


def _plain(value: Any) -> Any:
    if isinstance(value, Record):
        return {name: _plain(item) for name, item in vars(value).items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


@functools.cache
def _field_types(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def build(kind: type[T], value: Any) -> T:
    """Fields that `kind` does not know are left out, and so are those that the JSON lacks."""
    types = _field_types(typing.cast(Any, kind))
    return kind(
        **{name: _typed(types[name], item) for name, item in value.items() if name in types}
    )


def build_all(kind: type[T], values: Iterable[Any]) -> Records[T]:
    return Records(build(kind, value) for value in values)


def _typed(hint: Any, value: Any) -> Any:
    inner = next(iter(typing.get_args(hint)), hint)
    if value is None or not dataclasses.is_dataclass(inner) or not isinstance(inner, type):
        return value
    return build_all(inner, value) if isinstance(value, list) else build(inner, value)
