"""Keeping to a deadline.

Long computations call `check` between their pieces, and are abandoned by its `TimeoutError`. That
is safe because a solve's progress is only ever replaced. The clock changes no result that it lets
finish. A compilation cannot be abandoned, so it is begun only if the longest pause so far fits.
"""

import contextlib
import contextvars
import dataclasses
import math
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

# A solve may end late by this share of its time, or by so many seconds if that is more.
GRACE, LEAST_GRACE = 0.1, 2.0

Piece = TypeVar("Piece")


@dataclasses.dataclass
class Clock:
    """Its times are those of `time.perf_counter`."""

    closing: float = math.inf  # for the estimate and the checks of the answer
    rings: bool = True  # if not, no check raises
    pause: float = 0.0  # the most seconds between two checks, usually a compilation
    _alarm: float = math.inf
    _checked: float = 0.0

    @classmethod
    def of(cls, started: float, deadline: float, rings: bool = True) -> "Clock":
        """Half of the grace is left for the piece that is under way, and for the result."""
        return cls(deadline + max(GRACE * (deadline - started), LEAST_GRACE) / 2, rings)

    @contextlib.contextmanager
    def until(self, alarm: float) -> Iterator[None]:
        """Inside, `check` raises once it is later than `alarm`."""
        self._alarm = alarm if self.rings else math.inf
        self._checked, token = time.perf_counter(), _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)
            self._left()

    def _left(self) -> float:
        now = time.perf_counter()
        self.pause, self._checked = max(self.pause, now - self._checked), now
        return self._alarm - now


_running: contextvars.ContextVar[Clock | None] = contextvars.ContextVar("running", default=None)


def note() -> None:
    """Between the pieces of work that ends by itself, so that it is not taken for one pause."""
    has_time()


def has_time(pauses: float = 0) -> bool:
    """Whether so many of the longest pause fit before the alarm."""
    clock = _running.get()
    return clock is None or clock._left() > pauses * clock.pause


def check(pauses: float = 0) -> None:
    if not has_time(pauses):
        raise TimeoutError


def checked(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """With a check before each."""
    for piece in pieces:
        check()
        yield piece
