"""How the loss, its terms and the error estimate went over a solve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...core.figures import Path, label, legend, new_figure
from ...problem.problem import HISTORY_COLUMNS
from ...results.result import Result
from .titles import finish

MOST_TERMS = 16


def plot_history(solution: Result, path: Path) -> Figure:
    history = solution.history
    steps = np.asarray(history.get("step", []))
    measured = bool(np.isfinite(history.get("error_estimate", [])).any())
    figure = new_figure(path, 8.5, 6 if measured else 4)
    panels = figure.subplots(1 + measured, sharex=True, squeeze=False)[:, 0]
    terms = [name for name in history if name not in HISTORY_COLUMNS]
    # Of too many terms, those that end largest, in their own order.
    largest = sorted(terms, key=lambda name: -np.nan_to_num(history[name][-1], nan=np.inf))
    notes = [f"the {MOST_TERMS} largest of {len(terms)} terms"] * (len(terms) > MOST_TERMS)
    terms = sorted(largest[:MOST_TERMS], key=terms.index)
    _line(panels[0], steps, history.get("loss", []), color="0.7", linewidth=4)
    for i, name in enumerate(terms):
        dashes = "-" if i < 10 else "--"  # there are ten colours
        _line(panels[0], steps, history[name], color=f"C{i}", linestyle=dashes, linewidth=1)
    label(panels[0], "" if measured else "step", "loss, by term")
    legend(figure, panels[0].lines, ["total", *terms], loc="outside right center", frameon=False)
    if measured:
        _line(panels[1], steps, history["error_estimate"], color="C3", marker="o", markersize=4)
        label(panels[1], "step", "estimated error")
    return finish(figure, path, solution, notes)


def _line(axes: Axes, steps: np.ndarray, values: Any, **style: Any) -> None:
    values = np.asarray(values, float)
    shown = np.isfinite(values) & (values > 0)
    axes.set_yscale("log")
    style.setdefault("marker", "o" if shown.sum() == 1 else "")
    axes.plot(steps[shown], values[shown], **style)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(True, alpha=0.3)
