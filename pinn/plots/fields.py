"""The fields, a row of panels for each component, with what is known of its error last."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ..geometry import Domain
from ..lowering import blame
from .canvas import PLAIN, Path, finish, full_digits, label, legend, new_figure
from .samples import Layer, Samples, swept_values
from .views import Cut, View, views

if TYPE_CHECKING:
    from ..solution import Solution

MOST_ROWS, PROFILES, SNAPSHOTS = 6, 5, 3
WIDTH, HEIGHT = 4.8, 3.2  # of a panel with its labels, in inches
STRADDLE = 0.05  # of the larger side: how far past zero a field must go to get two hues
BAND = 1.96  # standard errors to each side, for 95%
REFERENCE_LINE = {"color": "C1", "linestyle": (0, (4, 4)), "label": "reference"}
# The panels that may follow a field's own: their titles, and the names on their scales.
EXTRAS: dict[Layer, tuple[str, str]] = {
    "band": ("standard error of {}", "standard error of {}"),
    "error": ("estimated error in {}", "error in {}"),
    "reference": ("{} − reference", "difference in {}"),
}


def plot_fields(
    solution: "Solution",
    path: Path,
    names: Sequence[str] | None,
    given: Mapping[str, Any],
    reference: Callable[..., Any] | None = None,
) -> Figure:
    domain = solution.problem.domain
    with blame("plot"):
        given = swept_values(solution.problem, reference) | dict(given)
        every = views(solution.problem, names, domain.fix(given))
        rows, samples = every[:MOST_ROWS], Samples(solution, reference)
        counts = [_panel_count(view) + len(_extras(view, samples)) for view in rows]
    heights = [_height(view.cut, domain) for view in rows]
    width = max(counts) * (WIDTH if max(counts) <= SNAPSHOTS else 0.8 * WIDTH)
    figure = new_figure(path, max(width, 6), sum(heights) + 0.5)
    grid = figure.add_gridspec(len(rows), max(counts), height_ratios=heights)
    for row, (view, count) in enumerate(zip(rows, counts, strict=True)):
        _draw_row([figure.add_subplot(grid[row, i]) for i in range(count)], view, samples)
    notes = []
    if held := sorted({axis for view in rows for axis in view.held}):
        places = [_place(domain, axis, rows[0].cut.point[axis]) for axis in held]
        notes.append("slice at " + ", ".join(places[:4]) + ", ..." * (len(places) > 4))
    if len(every) > len(rows):
        notes.append(f"{len(rows)} of {len(every)} components; choose others with fields=")
    return finish(figure, path, solution, notes)


def _panel_count(view: View) -> int:
    if view.time is None:
        return 1
    return len(view.cut.free) if view.time in view.cut.free else SNAPSHOTS


def _extras(view: View, samples: Samples) -> list[Layer]:
    """A curve carries its band itself."""
    layers = [layer for layer in EXTRAS if layer != "band" or len(view.cut.free) > 1]
    return [layer for layer in layers if samples.has(view, layer)]


def _height(cut: Cut, domain: Domain) -> float:
    shape = cut.true_shape(domain)
    return HEIGHT if shape is None else 0.8 + 0.58 * WIDTH * min(shape, 1.3)


def _draw_row(panels: list[Axes], view: View, samples: Samples) -> None:
    domain, cut, time, when = samples.domain, view.cut, view.time, ""
    if len(cut.free) == 1:
        _field_curve(panels[0], cut, view, samples, "C0", "k")
        if samples.has(view, "reference"):
            values = samples(cut, view.column, "reference")
            _curve(panels[0], domain, cut, values, view.label, **REFERENCE_LINE)
        if panels[0].get_legend_handles_labels()[0]:
            panels[0].legend(fontsize="small", loc="best")
    elif time is None or time in cut.free:
        _maps(panels[:1], domain, cut, [samples(cut, view.column)], view.label)
        if time is not None:
            _profiles(panels[1], view, time, samples)
    else:
        times = np.linspace(domain.lower[time], domain.upper[time], SNAPSHOTS)
        frames = [samples(cut.moved(time, t), view.column) for t in times]
        _maps(panels[:SNAPSHOTS], domain, cut, frames, view.label)
        for axes, t in zip(panels, times, strict=False):
            axes.title.set_text(f"{view.label} at {_place(domain, time, t)}")
        cut, when = cut.moved(time, times[-1]), f" at {_place(domain, time, times[-1])}"
    for axes, layer in zip(panels[_panel_count(view) :], _extras(view, samples), strict=True):
        title, name = (text.format(view.label) for text in EXTRAS[layer])
        values = samples(cut, view.column, layer)
        values = samples(cut, view.column) - values if layer == "reference" else np.abs(values)
        if len(cut.free) > 1:
            _maps([axes], domain, cut, [values], name, layer)
        else:
            _curve(axes, domain, cut, values, name, color="C3")
            if layer != "reference":
                axes.set_ylim(bottom=0)
        axes.title.set_text(title + when)


def _profiles(axes: Axes, view: View, time: int, samples: Samples) -> None:
    domain = samples.domain
    times = np.linspace(domain.lower[time], domain.upper[time], PROFILES)
    colours = matplotlib.colormaps["plasma"](np.linspace(0, 0.85, PROFILES))
    for t, colour in zip(times, colours, strict=True):
        _field_curve(axes, view.cut.moved(time, t), view, samples, colour, colour)
    legend(axes, [_place(domain, time, t) for t in times], loc="best")


def _field_curve(
    axes: Axes, line: Cut, view: View, samples: Samples, colour: Any, dots: Any
) -> None:
    """With its band, and the observations that lie on it."""
    domain, values = samples.domain, samples(line, view.column)
    _curve(axes, domain, line, values, view.label, color=colour)
    if samples.has(view, "band"):
        x, reach = line.points(domain)[:, line.free[0]], BAND * samples(line, view.column, "band")
        style = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": "95% band"}
        axes.fill_between(x, values - reach, values + reach, **style)
    x, observed = samples.data(line, view)
    if len(x):
        size = np.clip(1500 / len(x), 1, 12)  # so that many points do not hide the curve
        axes.scatter(
            x, observed, size, color=dots, linewidths=0, label="data", rasterized=len(x) > 2000
        )


def _curve(
    axes: Axes, domain: Domain, cut: Cut, values: np.ndarray, name: str, **style: Any
) -> None:
    (axis,) = cut.free
    axes.plot(cut.points(domain)[:, axis], values, **style)
    axes.set_xlim(domain.lower[axis], domain.upper[axis])
    axes.grid(True, alpha=0.3)
    _label(axes, domain.labels[axis], name, name)


def _maps(
    panels: list[Axes],
    domain: Domain,
    cut: Cut,
    frames: list[np.ndarray],
    name: str,
    layer: Layer = "value",
) -> None:
    """With one colour bar between them."""
    x, y = cut.free
    extent = (domain.lower[x], domain.upper[x], domain.lower[y], domain.upper[y])
    style = _colours(np.array(frames), layer)
    for axes, frame in zip(panels, frames, strict=True):
        aspect: Any = "equal" if cut.true_shape(domain) else "auto"
        image = axes.imshow(frame, origin="lower", extent=extent, aspect=aspect, **style)
        _label(axes, domain.labels[x], domain.labels[y], name)
    # An inset is as tall as the map, however much the map shrinks to keep its shape.
    width = 0.05 * max(1, cut.true_shape(domain) or 1)
    inset = axes.inset_axes((1 + width, 0, width, 1))
    axes.figure.colorbar(image, cax=inset, format=full_digits()).set_label(name, **PLAIN)
    inset.yaxis.get_offset_text().set_horizontalalignment("left")


def _colours(values: np.ndarray, layer: Layer) -> dict[str, Any]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if layer in ("band", "error"):
        return {"cmap": "magma", "norm": Normalize(0, high or 1)}
    reach = max(-low, high)
    if layer == "reference":
        return {"cmap": "PuOr_r", "norm": Normalize(-reach or -1, reach or 1)}
    if min(-low, high) > STRADDLE * reach:
        return {"cmap": "RdBu_r", "norm": Normalize(-reach, reach)}
    return {"cmap": "viridis", "norm": Normalize(low, high)}


def _label(axes: Axes, x: str, y: str, title: str) -> None:
    label(axes, x, y, title)
    axes.locator_params(axis="x", nbins=5)  # the default crowds long numbers
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(full_digits())


def _place(domain: Domain, axis: int, value: float) -> str:
    return f"{domain.labels[axis]} = {value:.6g}"
