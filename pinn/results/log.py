"""The record of a solve: its history and its clock."""

import math
import time
from collections.abc import Mapping

import jax
import numpy as np


class Log:
    """A context, inside which the time that JAX spends compiling is counted apart."""

    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self._spans: list[tuple[float, float]] = []
        self._earlier = 0.0  # seconds, in the processes before this one
        self.started = time.perf_counter()

    def __enter__(self) -> "Log":
        jax.monitoring.register_event_time_span_listener(self._listen)
        return self

    def __exit__(self, *_: object) -> None:
        jax.monitoring.unregister_event_time_span_listener(self._listen)

    def _listen(self, event: str, start_time: float, end_time: float, **_: object) -> None:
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

    def note(self, step: int, losses: Mapping[str, float], error: float = math.nan) -> None:
        """`losses` has each term's share."""
        seconds = self._earlier + self.elapsed
        row = {"step": step, "time": seconds, "loss": sum(losses.values()), "error_estimate": error}
        self.rows.append(row | dict(losses))

    def resume(self, history: dict[str, np.ndarray]) -> None:
        """Go on from the history of an earlier process."""
        rows = zip(*(column.tolist() for column in history.values()), strict=True)
        self.rows = [dict(zip(history, row, strict=True)) for row in rows]
        self._earlier = self.rows[-1]["time"] - self.elapsed
