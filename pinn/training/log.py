"""The record of a solve: its history and its clock, and how far it has got."""

import datetime
import math
import time
from typing import Any

import jax
import numpy as np

from .bars import NotebookBar, TextBar, new_bar
from .state import State


class Log:
    """A context, inside which the time that JAX spends compiling is counted apart."""

    def __init__(self, tol: float | None, seconds: float, steps: float, progress: bool) -> None:
        self._tol, self._seconds, self._steps, self._progress = tol, seconds, steps, progress
        self.rows: list[dict[str, float]] = []
        self._spans: list[tuple[float, float]] = []
        self._bar: TextBar | NotebookBar | None = None
        self._percent = 0
        self._error = math.inf
        self._earlier = 0.0  # seconds, in the processes before this one
        self.started = time.perf_counter()

    def __enter__(self) -> "Log":
        jax.monitoring.register_event_time_span_listener(self._listen)
        return self

    def __exit__(self, *_: Any) -> None:
        jax.monitoring.unregister_event_time_span_listener(self._listen)
        if self._bar is not None:
            self._bar.close()

    def _listen(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        if "/compile/" in event:
            self._spans.append((start_time, end_time))

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    @property
    def history(self) -> dict[str, np.ndarray]:
        names = dict.fromkeys(name for row in self.rows for name in row)
        return {name: np.array([row.get(name, 0.0) for row in self.rows]) for name in names}

    @property
    def times(self) -> dict[str, float]:
        compiling, reached = 0.0, -math.inf
        for start, end in sorted(self._spans):  # traces nest, so spans overlap
            compiling += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        total = self.elapsed
        return {"time": total, "compile_time": compiling, "run_time": total - compiling}

    def note(self, step: int, state: State, solved: float | None = None) -> None:
        """solved: the share of the time that is done, where the state is of one window only."""
        estimate = state.estimate if solved is None else None
        error = math.nan if estimate is None or state.plan.horizon else estimate.worst
        seconds = self._earlier + self.elapsed
        row = {"step": step, "time": seconds, "loss": state.loss, "error_estimate": error}
        self.rows.append(row | state.losses)
        self._error = error if error < self._error else self._error
        if self._progress:
            self._show(step, state.loss, solved)

    def resume(self, rows: list[dict[str, float]]) -> None:
        """Go on from the history of an earlier process."""
        self.rows, self._earlier = rows, rows[-1]["time"] - self.elapsed

    def conclude(self, error: float) -> None:
        """End on the estimate of the whole, after windows."""
        self._error = self.rows[-1]["error_estimate"] = error
        if self._progress:
            self._show(int(self.rows[-1]["step"]), self.rows[-1]["loss"], None)

    def _show(self, step: int, loss: float, solved: float | None) -> None:
        """The bar is at the nearest of the ends: the tolerance, in digits, or a budget."""
        shares = [self.elapsed / self._seconds, step / max(self._steps, 1)]
        text = f"step {step}, loss {loss:.1e}"
        if solved is not None:
            text += f", {solved:.0%} of the time solved"
            shares.append(solved)
            self._percent = 0  # a try in one piece may have got further
        elif self._tol is not None and self._error < math.inf:
            text += f", estimated error {self._error:.1e}"
            goal = min(self._tol, 0.5)
            shares.append(math.log(max(self._error, goal)) / math.log(goal))
        if self._bar is None:
            self._bar = new_bar()
        self._percent = max(self._percent, int(100 * min(max(shares), 1)))
        self._bar.show(self._percent, f"{datetime.timedelta(seconds=int(self.elapsed))} {text}")
