"""Compares the timeline files of versions 8 and 9 in all but their values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro

TIME = re.compile(r"\d{17}")


@dataclass
class Shape:
    # The file's name without its times, and the table service that wrote it.
    kind: tuple[str, str]
    # Each field of each record in the schema, with its type.
    types: set[str]
    # For each record in the content, its place and its fields that are not null.
    filled: list[tuple[str, set[str]]]


def shapes(timeline: Path) -> list[Shape]:
    files = sorted(path for path in timeline.iterdir() if TIME.match(path.name))
    return [shape(path) for path in files if "indexing" not in path.name]


def shape(path: Path) -> Shape:
    name = TIME.sub("T", path.name)
    if not path.stat().st_size:
        return Shape((name, "empty"), set(), [])
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        content: Any
        [content] = reader
    types: dict[str, str] = {}
    root = spell(reader.writer_schema, types)
    operation = content.get("operationType")
    return Shape(
        (name, operation if operation in ("COMPACT", "CLUSTER") else root.rpartition(".")[2]),
        {f"{field}: {kind}" for field, kind in types.items()},
        list(filled(content, "", {field.rpartition(".")[2] for field in types})),
    )


def spell(schema: Any, types: dict[str, str]) -> str:
    """Names a type, and adds the fields of its records to `types`."""
    if isinstance(schema, str):
        return schema
    if isinstance(schema, list):
        return " | ".join(spell(branch, types) for branch in schema)
    if schema["type"] == "record":
        for field in schema["fields"]:
            types[f"{schema['name']}.{field['name']}"] = spell(field["type"], types)
        return str(schema["name"])
    inner = schema.get("items") or schema.get("values")
    return f"{schema['type']}<{spell(inner, types)}>" if inner else str(schema["type"])


def filled(value: Any, place: str, fields: set[str]) -> Iterator[tuple[str, set[str]]]:
    if isinstance(value, list):
        for element in value:
            yield from filled(element, place, fields)
    elif isinstance(value, dict) and value and value.keys() <= fields:
        yield place + variant(value), {name for name, field in value.items() if field is not None}
        for name, field in value.items():
            yield from filled(field, f"{place}.{name}", fields)
    elif isinstance(value, dict):
        if place.endswith(".metrics"):
            yield place, set(value)
        yield from filled(list(value.values()), place, fields)


def variant(record: dict[str, Any]) -> str:
    """Write statistics differ by the kind of file."""
    if not record.get("path"):
        return ""
    if ".log." in record["path"]:
        return " of a log"
    return " of a new group" if record["prevCommit"] == "null" else " of a new version"


def differences(ours: Shape, theirs: list[Shape]) -> set[str]:
    """Releases differ, so the schema may be that of any file of the same kind."""
    alike = [other for other in theirs if other.kind == ours.kind]
    if not alike:
        return {f"{ours.kind}: no such file"}
    nearest = min((other.types for other in alike), key=lambda types: len(types ^ ours.types))
    found = {f"lacks {field}" for field in nearest - ours.types}
    found |= {f"adds {field}" for field in ours.types - nearest}
    seen = defaultdict(list)
    for place, fields in (record for other in alike for record in other.filled):
        seen[place].append(fields)
    for place, fields in ours.filled:
        if place not in seen:
            found.add(f"has {place}")
            continue
        found |= {f"{place}: {name} is null" for name in set.intersection(*seen[place]) - fields}
        found |= {f"{place}: {name} is set" for name in fields - set.union(*seen[place])}
    return {f"{ours.kind}: {difference}" for difference in found}
