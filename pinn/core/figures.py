"""Figures that behave in scripts, in notebooks and without a screen."""

import io
import os
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import ScalarFormatter

from .atomic import replacing
from .errors import ProblemError

Path = str | os.PathLike[str] | None
DPI = 150
LONGEST_NAME = 40  # in a legend
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' names are not TeX


class Picture(Figure):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, bytes]:
        # As a cell's result it is being shown now, so pyplot must not show it again afterwards.
        if "inline" in matplotlib.get_backend():
            pyplot.close(self)
        self.savefig(png := io.BytesIO(), format="png")
        return {"image/png": png.getvalue()}


def new_figure(path: Path, width: float, height: float) -> Figure:
    """One that is bound for a file stays out of pyplot, which would keep it for ever."""
    layout = ConstrainedLayoutEngine(w_pad=0.12, h_pad=0.06)
    if path is not None:
        check_path(path)
        return Picture(figsize=(width, height), layout=layout)
    return pyplot.figure(figsize=(width, height), layout=layout, FigureClass=Picture)


def saved(figure: Figure, path: Path) -> Figure:
    if ending(path) == "gif":
        raise ProblemError("a .gif is an animation, which only solution.plot makes. Save a .png.")
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=DPI, format=ending(path))
    return figure


def ending(path: Path) -> str:
    if not isinstance(path, str | os.PathLike | None):
        raise ProblemError(
            f"the path must name a file, as 'u.png' does, not be a {type(path).__name__}. Give "
            "coordinates by name, as in t=0.5; for other targets, use the figure's savefig."
        )
    return os.path.splitext(path or "")[1][1:].lower()


def check_path(path: str | os.PathLike[str]) -> None:
    """Refuse a file that a picture could not be saved to, and leave it as it was."""
    if ending(path) not in {"gif", *FigureCanvasBase.get_supported_filetypes()} - {"pgf"}:
        raise ProblemError(
            f"cannot save a picture in the format of {str(path)!r}. End its name in .png, .pdf or "
            ".svg."
        )
    existed = os.path.lexists(path)
    try:
        open(path, "ab").close()
    except OSError as error:
        raise ProblemError(f"cannot write {path}: {error.strerror}. Choose another file.") from None
    if not existed:
        os.remove(path)


def label(axes: Axes, x: str, y: str, title: str = "") -> None:
    axes.set_xlabel(x, **PLAIN)
    axes.set_ylabel(y, **PLAIN)
    axes.set_title(title, fontsize="medium", **PLAIN)


def legend(
    owner: Axes | Figure, marks: Sequence[Artist], names: Sequence[str], **options: Any
) -> None:
    # Named afterwards, since Matplotlib drops a label that starts with an underscore.
    box = owner.legend(marks, ["mark"] * len(names), fontsize="small", **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=_caption(name), **PLAIN)


def _caption(name: str) -> str:
    """Short, on one line, and without the control characters that would spoil an SVG file."""
    shown = "".join(each if each.isprintable() else " " for each in name[:LONGEST_NAME])
    return shown + "..." * (len(name) > LONGEST_NAME)


def full_digits() -> ScalarFormatter:
    """Ticks that read 101325.5, and not 0.5 with +1.01325e5 in a corner."""
    formatter = ScalarFormatter(useOffset=False, useMathText=True)
    formatter.set_powerlimits((-4, 6))
    return formatter
