"""The progress bar, in a terminal or in a notebook."""

import datetime
import importlib
import math
import sys
import time
from typing import Any

from ..core.display import progress_html

REFRESH = 0.2  # the fewest seconds between messages to a notebook


class TextBar:
    def __init__(self) -> None:
        from tqdm import tqdm

        self._line = tqdm(total=100, bar_format="{percentage:3.0f}%|{bar:20}| {desc}")

    def show(self, percent: int, text: str) -> None:
        self._line.n = percent
        self._line.set_description_str(text)

    def close(self) -> None:
        self._line.close()


class NotebookBar:
    """One output that is replaced in place. It needs no widgets, and stays in a saved notebook."""

    def __init__(self) -> None:
        self._output: Any = None
        self._latest: dict[str, str] = {}
        self._sent = -math.inf

    def show(self, percent: int, text: str) -> None:
        page = progress_html(percent, text)
        self._latest = {"text/plain": f"{percent}% {text}", "text/html": page}
        if time.perf_counter() - self._sent > REFRESH:
            self._send()

    def close(self) -> None:
        self._send()

    def _send(self) -> None:
        if self._output is None:
            display = importlib.import_module("IPython.display").display
            self._output = display(self._latest, raw=True, display_id=True)
        else:
            self._output.update(self._latest, raw=True)
        self._sent = time.perf_counter()


def _in_notebook() -> bool:
    """IPython in a terminal has no kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def new_bar() -> TextBar | NotebookBar:
    return NotebookBar() if _in_notebook() else TextBar()


class ProgressBar:
    """It stands at the nearest of the ends: the tolerance, in digits, or a budget."""

    def __init__(self, tol: float | None, seconds: float, steps: float) -> None:
        self._tol, self._seconds, self._steps = tol, seconds, steps
        self._bar: TextBar | NotebookBar | None = None
        self._percent, self._error = 0, math.inf

    def show(
        self, seconds: float, step: int, loss: float, error: float, solved: float | None = None
    ) -> None:
        """solved: the share of the time that is done, while a time window is trained."""
        shares = [seconds / self._seconds, step / max(self._steps, 1)]
        text, self._error = f"step {step}, loss {loss:.1e}", min(self._error, error)
        if solved is not None:
            text += f", {solved:.0%} of the time solved"
            shares.append(solved)
            self._percent, self._error = 0, math.inf  # a try in one piece may have got further
        elif self._tol is not None and self._error < math.inf:
            text += f", estimated error {self._error:.1e}"
            goal = min(self._tol, 0.5)
            shares.append(math.log(max(self._error, goal)) / math.log(goal))
        self._bar = self._bar or new_bar()
        self._percent = max(self._percent, int(100 * min(max(shares), 1)))
        self._bar.show(self._percent, f"{datetime.timedelta(seconds=int(seconds))} {text}")

    def close(self) -> None:
        if self._bar:
            self._bar.close()
