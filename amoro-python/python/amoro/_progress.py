"""A line on standard error that tells how far a long call has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from amoro._native import format_size

#: True for the line, False for none, or a function of the bytes done and the bytes planned.
Progress = bool | Callable[[int, int], object]

QUIET_SECONDS = 1.0
#: Between two lines, where each one stays, as in a scheduler's log.
LOG_SECONDS = 30.0


@contextmanager
def showing(progress: Progress) -> Iterator[Callable[[int, int], object] | None]:
    if not isinstance(progress, bool):
        yield progress
        return
    is_live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    next_time, has_drawn = time.monotonic() + (QUIET_SECONDS if is_live else LOG_SECONDS), False

    def show(done: int, planned: int) -> None:
        nonlocal next_time, has_drawn
        if time.monotonic() >= next_time:
            next_time, has_drawn = time.monotonic() + (0.2 if is_live else LOG_SECONDS), is_live
            line = f"amoro: {done / planned:.0%} of {format_size(planned)}"
            print(f"\r{line:<40}" if is_live else f"{line}\n", end="", file=sys.stderr, flush=True)

    try:
        yield show if progress else None
    finally:
        if has_drawn:
            print(f"\r{'':<40}\r", end="", file=sys.stderr, flush=True)
