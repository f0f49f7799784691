"""What can go wrong, sorted by what the caller can do next."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from amoro.results import Maintenance, Report


class AmoroError(Exception):
    """The base of all. Its message names the cause and the way out."""

    #: Whether the same call may succeed later.
    retryable: bool = False
    #: Of an action or a write that had begun, with what it did commit.
    report: Report | None = None
    #: Of `maintain`, for all tables.
    results: list[Maintenance] | None = None


class InvalidInputError(AmoroError, ValueError):
    """An argument, a setting or the rows to write must be corrected."""


class NotFoundError(AmoroError, LookupError):
    """A table, snapshot or file does not exist."""


class AlreadyExistsError(AmoroError):
    """The table to create exists."""


class UnsupportedError(AmoroError):
    """The table uses a feature that is not implemented, or a safety rule forbids the call."""


class CorruptError(AmoroError):
    """A file of the table is damaged or contradicts its metadata."""


class StorageError(AmoroError):
    """Storage or a catalog failed."""


class DeniedError(StorageError):
    """Storage or a catalog refused the credentials, or there are none."""


class CommitUnknownError(StorageError):
    """A commit may or may not have landed. The table is whole either way."""


class ConflictError(AmoroError):
    """Another writer's work rules this out for now."""


_KINDS: dict[str, type[AmoroError]] = {
    "invalid-input": InvalidInputError,
    "not-found": NotFoundError,
    "already-exists": AlreadyExistsError,
    "unsupported": UnsupportedError,
    "corrupt": CorruptError,
    "storage": StorageError,
    "denied": DeniedError,
    "unknown": CommitUnknownError,
    "conflict": ConflictError,
}


def _of_kind(kind: str, message: str, retryable: bool) -> AmoroError:
    error = _KINDS.get(kind, AmoroError)(message)
    error.retryable = retryable
    return error


def _kind_of(error: AmoroError) -> str:
    return next((kind for kind, known in _KINDS.items() if type(error) is known), "internal")


def _of_report(report: Report, about: str = "") -> AmoroError:
    first = report.failures[0]
    kind = "unknown" if report.outcome == "unknown" else first.kind or first.outcome
    reasons = "; ".join(failure.message for failure in report.failures)
    error = _of_kind(kind, f"{about}{report.outcome}: {reasons}", report.outcome == "conflict")
    error.report = report
    return error
