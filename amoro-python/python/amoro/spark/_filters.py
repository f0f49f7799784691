"""Spark's filters as conditions. Spark applies them again, so one may keep too many rows."""

import datetime as dt
from decimal import Decimal
from typing import Any

OPERATORS = {
    "EqualTo": "=",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
}
NULL_TESTS = {"IsNull": "IS NULL", "IsNotNull": "IS NOT NULL"}


def condition(spark_filter: Any) -> str | None:
    """None where ours could keep fewer rows."""
    kind, path = type(spark_filter).__name__, list(getattr(spark_filter, "attribute", []))
    if len(path) != 1:
        return None
    column = '"' + path[0].replace('"', '""') + '"'
    if kind in NULL_TESTS:
        return f"{column} {NULL_TESTS[kind]}"
    if kind in OPERATORS and (value := _literal(spark_filter.value)):
        return f"{column} {OPERATORS[kind]} {value}"
    if kind == "In" and all(values := [_literal(value) for value in spark_filter.value]) and values:
        return f"{column} IN ({', '.join(map(str, values))})"
    return None


def _literal(value: object) -> str | None:
    """Not of a float, since Spark takes NaN for the greatest number."""
    if isinstance(value, bool | int):
        return str(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, dt.date):
        return f"'{value.isoformat()}'"
    if isinstance(value, str) and "\\" not in value:
        return "'" + value.replace("'", "''") + "'"
    return None
