"""The progress bar, in a terminal or in a notebook."""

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
