"""The Hudi tables of the corpus that `AMORO_CORPUS` names."""

import json
import os
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FOLDER = os.environ.get("AMORO_CORPUS", "")
needs_corpus = pytest.mark.skipif(not FOLDER, reason="needs the corpus: set AMORO_CORPUS")


@dataclass(frozen=True)
class Sample:
    name: str
    features: frozenset[str]
    is_read_by_hudi_rs: bool

    def unpack(self, folder: Path) -> Path:
        with tarfile.open(f"{FOLDER}/hudi/{self.name}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        return folder / self.name

    def expected(self) -> pa.Table:
        return pq.read_table(f"{FOLDER}/hudi/{self.name}.expected.parquet")


@cache
def samples(*features: str) -> list[Sample]:
    """Those that have all the given features."""
    index = json.loads(Path(FOLDER, "tables.json").read_text()) if FOLDER else []
    return [
        Sample(one["name"], frozenset(one["features"]), "hudi-rs" in one["read_correctly_by"])
        for one in (index["tables"] if isinstance(index, dict) else index)
        if one["format"] == "hudi" and set(features) <= set(one["features"])
    ]
