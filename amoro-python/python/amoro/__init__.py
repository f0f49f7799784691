"""Keeps lakehouse tables healthy without a JVM.

>>> import amoro
>>> report = amoro.open("/lake/db/orders").optimize()  # doctest: +SKIP
"""

from amoro import errors, results
from amoro._native import VERSION as __version__
from amoro._rows import Changes, Rows
from amoro._sdk import Amoro, open
from amoro._table import Table
from amoro.errors import AmoroError

__all__ = [
    "Amoro",
    "AmoroError",
    "Changes",
    "Rows",
    "Table",
    "__version__",
    "errors",
    "open",
    "results",
]
