"""The fields through time, as an animated GIF."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image  # Matplotlib depends on it

from ...core.atomic import replacing
from ...core.errors import ProblemError
from ...core.figures import PLAIN, new_figure
from ...geometry import Domain
from ...results.result import Result
from .panels import curve, maps, place, sizes, streamlines
from .samples import Samples
from .titles import heading
from .views import View

FRAMES, MOST_FRAMES = 31, 300
MILLISECONDS = 100  # for each frame
COLUMNS = 2


def frame_times(
    domain: Domain, given: Mapping[str, Any], reference: object
) -> tuple[np.ndarray, dict[str, Any]]:
    """And the coordinates, with the time at the first of them."""
    if domain.time is None or not domain.space:
        raise ProblemError("a .gif is an animation, which needs both space and time. Save a .png.")
    if reference is not None:
        raise ProblemError("an animation shows no reference. Leave it out, or save a .png.")
    name, ends = domain.labels[domain.time], (domain.lower[domain.time], domain.upper[domain.time])
    times = np.asarray(given.get(name, np.linspace(*ends, FRAMES)))
    if times.ndim != 1 or not 2 <= len(times) <= MOST_FRAMES:
        raise ProblemError(
            f"for an animation, {name} is a list of 2 to {MOST_FRAMES} times. Leave it out, or "
            "save one moment as a .png."
        )
    for t in times:
        domain.fix({name: t})
    return times, {**given, name: times[0]}


def film(
    solution: Result,
    path: str | os.PathLike[str],
    views: list[View],
    samples: Samples,
    times: np.ndarray,
    notes: Sequence[str],
) -> Figure:
    """A panel for each view, on scales that hold still. The figure is left at the last frame."""
    domain, columns = samples.domain, min(len(views), COLUMNS)
    time = domain.time
    assert time is not None
    rows = math.ceil(len(views) / columns)
    width, heights = sizes([[view.cut for view in views]], domain, columns)
    figure = new_figure(path, max(columns * width, 6), rows * heights[0] + 0.7)
    canvas = FigureCanvasAgg(figure)

    def frames(movers: list[Callable[[int], None]]) -> Iterator[Image.Image]:
        for i, t in enumerate(times):
            for move in movers:
                move(i)
            figure.suptitle(heading(solution, [*notes, place(domain, time, t)]), **PLAIN)
            canvas.draw()
            figure.set_layout_engine("none")  # or the panels would shake
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    with replacing(path) as draft:
        panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(views))]
        pairs = zip(panels, views, strict=True)
        images = frames([_mover(axes, view, samples, time, times) for axes, view in pairs])
        first = next(images)
        first.save(draft, "GIF", save_all=True, append_images=images, duration=MILLISECONDS, loop=0)
    return figure


def _mover(
    axes: Axes, view: View, samples: Samples, time: int, times: np.ndarray
) -> Callable[[int], None]:
    """Draw a panel, and return what sets it to a frame."""
    cuts = [view.cut.moved(time, t) for t in times]
    values = [samples(cut, view) for cut in cuts]
    if len(view.cut.free) == 1:
        curve(axes, samples.domain, view.cut, values[0], view.label)
        finite = np.array(values)[np.isfinite(values)]
        if finite.size:
            axes.update_datalim([(0, finite.min()), (0, finite.max())], updatex=False)
            axes.autoscale_view(scalex=False)
        return lambda i: axes.lines[0].set_ydata(values[i])
    maps([axes], samples, view, cuts, values, view.label)
    drawn: list[Artist] = []

    def move(i: int) -> None:
        axes.images[0].set_data(values[i])
        while drawn:
            drawn.pop().remove()
        if view.flow:
            drawn.extend(streamlines(axes, samples, view, cuts[i]))

    return move
