"""The fields, a row of panels for each component, with what is known of its error last."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...core.errors import ProblemError
from ...core.figures import Path, ending, legend, new_figure
from ...geometry import Domain
from ...problem.lowering import blame
from ...results import flows
from ...results.result import Result
from ...spaces.local import mosaics
from .boxes import outline_boxes
from .film import film, frame_times
from .panels import curve, maps, place, sizes, streamlines
from .quantities import derive
from .samples import Layer, Samples, swept_values
from .titles import finish
from .views import Cut, View, at_times, derived_views, views

MOST_ROWS = 6
BAND = 1.96  # standard errors to each side, for 95%
REFERENCE_LINE = {"color": "C1", "linestyle": (0, (4, 4)), "label": "reference"}
# The panels that may follow a field's own: their titles, and the names on their scales.
EXTRAS: dict[Layer, tuple[str, str]] = {
    "band": ("standard error of {}", "standard error of {}"),
    "error": ("estimated error in {}", "error in {}"),
    "reference": ("{} − reference", "difference in {}"),
}


def plot_fields(
    solution: Result,
    path: Path,
    names: Sequence[str] | None,
    quantities: Mapping[str, Callable[..., Any]] | None,
    given: Mapping[str, Any],
    reference: Callable[..., Any] | None = None,
    flow: bool | str | Sequence[str] | None = None,
    boxes: bool = False,
) -> Figure:
    domain, times, listed = solution.problem.domain, None, None
    with blame("plot"):
        if boxes and (not mosaics(solution.network) or ending(path) == "gif"):
            raise ProblemError(
                "boxes=True needs a still picture of local networks, whose stats['space'] is "
                "'local'. Leave it out."
            )
        given = swept_values(solution.problem, reference) | dict(given)
        if ending(path) == "gif":
            times, given = frame_times(domain, given, reference)
        else:
            listed, given = _listed_times(domain, given)
        fixed = domain.fix(given)
        samples = Samples(solution, reference)
        own = [view for view in views(solution.problem, names, fixed) if samples.meets(view)]
        more = [v for d in derive(solution, quantities) for v in derived_views(domain, d, fixed)]
        # Quantities were asked for by name, so fields make way for them.
        rows = (own[: max(MOST_ROWS - len(more), 0)] + more)[:MOST_ROWS]
        rows += filter(samples.meets, _flow_view(solution, names, fixed, flow))
        if not rows:
            raise ProblemError(
                "there is nothing to draw. Choose a field, leave a coordinate free, and cut where "
                "the field exists."
            )
        rows = rows if listed is None else at_times(rows, listed)
        counts = [_panel_count(view, samples) + len(_extras(view, samples)) for view in rows]
    notes = []
    held = {(axis, view.cut.point[axis]) for view in rows for axis in view.held}
    if times is not None:  # an animation has room for one slice, and tells the time itself
        held |= {(v.depth, v.cut.point[v.depth]) for v in rows if v.depth is not None}
        held = {each for each in held if each[0] != domain.time}
    if places := [place(domain, *each) for each in sorted(held)]:
        notes.append("slice at " + ", ".join(places[:4]) + ", ..." * (len(places) > 4))
    if (total := len(own) + len(more)) > MOST_ROWS:
        notes.append(f"{MOST_ROWS} of {total} components; choose others with fields=")
    if path is not None and times is not None:
        return film(solution, path, rows, samples, times, notes)
    cuts = [[cut for cut, _ in view.planes(domain)] for view in rows]
    width, heights = sizes(cuts, domain, max(counts))
    figure = new_figure(path, max(max(counts) * width, 6), sum(heights) + 0.5)
    grid = figure.add_gridspec(len(rows), max(counts), height_ratios=heights)
    for row, (view, count) in enumerate(zip(rows, counts, strict=True)):
        _draw_row(panels := [figure.add_subplot(grid[row, i]) for i in range(count)], view, samples)
        for axes, cut in zip(panels, cuts[row] * boxes, strict=False):
            outline_boxes(axes, solution.network, cut)
    return finish(figure, path, solution, notes)


def _listed_times(
    domain: Domain, given: dict[str, Any]
) -> tuple[tuple[float, ...] | None, dict[str, Any]]:
    """If the time is given as a list: its values, and the other coordinates."""
    if domain.time is None or not np.ndim(given.get(name := domain.labels[domain.time], 0)):
        return None, given
    times = tuple(domain.fix({name: t})[domain.time] for t in given[name])
    return times, {other: value for other, value in given.items() if other != name}


def _flow_view(
    solution: Result, names: Sequence[str] | None, fixed: Mapping[int, float], flow: Any
) -> list[View]:
    """A row for the velocity: the one that is named, or one that is found among those drawn."""
    problem = solution.problem
    if flow is False:
        return []
    if flow is None or flow is True:
        columns = flows.velocity(problem, solution.network) or []
    else:
        columns = flows.components(problem, flow if isinstance(flow, list | tuple) else [flow])
    shown = views(problem, names if flow is None else None, fixed)
    own = [view for view in shown if view.column in columns]
    plane = [v for v in own if len(set(v.cut.free) & set(problem.domain.space)) == 2]
    if plane and len(own) == len(set(columns)):
        label = f"|({', '.join(problem.outputs[column] for column in columns)})|"
        for name, owned in problem.columns.items():
            label = f"|{name}|" if owned.ravel().tolist() == columns else label
        widest = max(plane, key=lambda view: (view.time is not None, view.depth is not None))
        return [dataclasses.replace(widest, label=label, flow=tuple(columns))]
    if flow is not None:
        raise ProblemError(
            "streamlines need a velocity, and two free axes of space. Name its fields, as in "
            "streamlines=('u', 'v'), and fix fewer coordinates."
        )
    return []


def _panel_count(view: View, samples: Samples) -> int:
    return len(view.cut.free) if view.time in view.cut.free else len(view.planes(samples.domain))


def _extras(view: View, samples: Samples) -> list[Layer]:
    """A curve carries its band itself."""
    layers = [layer for layer in EXTRAS if layer != "band" or len(view.cut.free) > 1]
    return [layer for layer in layers if samples.has(view, layer)]


def _draw_row(panels: list[Axes], view: View, samples: Samples) -> None:
    domain, cut, where = samples.domain, view.cut, ""
    if len(cut.free) == 1:
        _field_curve(panels[0], cut, view, samples, "C0", "k")
        if samples.has(view, "reference"):
            values = samples(cut, view, "reference")
            curve(panels[0], domain, cut, values, view.label, **REFERENCE_LINE)
        if panels[0].get_legend_handles_labels()[0]:
            panels[0].legend(fontsize="small", loc="best")
    else:
        planes = view.planes(domain)
        cuts = [plane for plane, _ in planes]
        maps(panels, samples, view, cuts, [samples(plane, view) for plane in cuts], view.label)
        places = ["" if a is None else f" at {place(domain, a, c.point[a])}" for c, a in planes]
        for axes, plane, at in zip(panels, cuts, places, strict=False):
            axes.title.set_text(view.label + " and streamlines" * bool(view.flow) + at)
            if view.flow:
                streamlines(axes, samples, view, plane)
        if view.time is not None and view.time in cut.free:
            _profiles(panels[1], view, view.time, samples)
        judged = -1 if view.depth is None else 0  # the last moment, or the first slice
        cut, where = cuts[judged], places[judged]
    rest = panels[_panel_count(view, samples) :]
    for axes, layer in zip(rest, _extras(view, samples), strict=True):
        title, name = (text.format(view.label) for text in EXTRAS[layer])
        values = samples(cut, view, layer)
        values = samples(cut, view) - values if layer == "reference" else np.abs(values)
        if len(cut.free) > 1:
            maps([axes], samples, view, [cut], [values], name, layer)
        else:
            curve(axes, domain, cut, values, name, color="C3")
            if layer != "reference":
                axes.set_ylim(bottom=0)
        axes.title.set_text(title + where)


def _profiles(axes: Axes, view: View, time: int, samples: Samples) -> None:
    domain = samples.domain
    times = view.moments(domain)
    colours = matplotlib.colormaps["plasma"](np.linspace(0, 0.85, len(times)))
    for t, colour in zip(times, colours, strict=True):
        _field_curve(axes, view.cut.moved(time, t), view, samples, colour, colour)
    legend(axes, axes.lines, [place(domain, time, t) for t in times], loc="best")


def _field_curve(
    axes: Axes, line: Cut, view: View, samples: Samples, colour: Any, dots: Any
) -> None:
    """With its band, and the observations that lie on it."""
    domain, values = samples.domain, samples(line, view)
    curve(axes, domain, line, values, view.label, color=colour)
    if samples.has(view, "band"):
        x, reach = line.points(domain)[:, line.free[0]], BAND * samples(line, view, "band")
        style = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": "95% band"}
        axes.fill_between(x, values - reach, values + reach, **style)
    x, observed = samples.data(line, view)
    if len(x):
        size = np.clip(1500 / len(x), 1, 12)  # so that many points do not hide the curve
        axes.scatter(
            x, observed, size, color=dots, linewidths=0, label="data", rasterized=len(x) > 2000
        )
