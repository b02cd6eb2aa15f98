"""One panel: a curve, or a map with its outline and its streamlines."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from ...core.figures import PLAIN, full_digits, label
from ...geometry import Domain
from .samples import Layer, Samples
from .views import Cut, View

WIDTH, HEIGHT = 4.8, 3.2  # of a panel with its labels, in inches
FLAT, WIDENED = 0.4, 1.5  # a map of less height for its width gets a wider panel
STRADDLE = 0.05  # of the larger side: how far past zero a field must go to get two hues


def sizes(cuts: list[list[Cut]], domain: Domain, columns: int) -> tuple[float, list[float]]:
    """The width of a panel, and the height of each row of cuts."""
    shapes = [[cut.true_shape(domain) for cut in row] for row in cuts]
    flat = all(shape is not None and shape < FLAT for row in shapes for shape in row)
    width = WIDTH * (0.8 if columns > 3 else WIDENED if flat and columns < 3 else 1)
    across = max(width, WIDTH) - 0.42 * WIDTH
    heights = [[HEIGHT if s is None else 0.8 + across * min(s, 1.3) for s in row] for row in shapes]
    return width, [max(row) for row in heights]


def curve(
    axes: Axes, domain: Domain, cut: Cut, values: np.ndarray, name: str, **style: Any
) -> None:
    (axis,) = cut.free
    axes.plot(cut.points(domain)[:, axis], values, **style)
    axes.set_xlim(domain.lower[axis], domain.upper[axis])
    axes.grid(True, alpha=0.3)
    if axis in domain.logarithmic:
        axes.set_xscale("log")
    _label(axes, domain.labels[axis], name, name)


def maps(
    panels: list[Axes],
    samples: Samples,
    view: View,
    cuts: list[Cut],
    frames: list[np.ndarray],
    name: str,
    layer: Layer = "value",
) -> None:
    """With one colour bar between them, which spans all the frames even if some have no panel."""
    domain = samples.domain
    style = _colours(np.concatenate([frame.ravel() for frame in frames]), layer)
    for axes, cut, frame in zip(panels, cuts, frames, strict=False):
        x, y = cut.free
        shape = cut.true_shape(domain)
        extent = (domain.lower[x], domain.upper[x], domain.lower[y], domain.upper[y])
        aspect: Any = "equal" if shape else "auto"
        image = axes.imshow(frame, origin="lower", extent=extent, aspect=aspect, **style)
        if len(edges := samples.edges(cut, view)):
            lines = LineCollection(list(edges), colors="0.15", linewidths=0.9, capstyle="round")
            axes.add_collection(lines, autolim=False)
        _label(axes, domain.labels[x], domain.labels[y], name)
    # An inset is as tall as the map, however much the map shrinks to keep its shape.
    width = 0.05 * (max(1, shape or 1) if (shape or 1) > FLAT else 0.6)
    inset = axes.inset_axes((1 + width, 0, width, 1))
    axes.figure.colorbar(image, cax=inset, format=full_digits()).set_label(name, **PLAIN)
    inset.yaxis.get_offset_text().set_horizontalalignment("left")


def streamlines(axes: Axes, samples: Samples, view: View, cut: Cut) -> list[Artist]:
    """Of the part of the velocity that lies in the plane."""
    domain, (x, y) = samples.domain, cut.free
    grid, table = cut.points(domain), samples.table(cut, view)
    u, v = (table[..., view.flow[domain.space.index(axis)]] for axis in cut.free)
    density = np.clip((cut.true_shape(domain) or 1) ** np.array([-0.3, 0.3]), 0.5, 2)
    before, limits = set(axes.get_children()), axes.axis()
    style: dict[str, Any] = {"color": "w", "linewidth": 0.6, "arrowsize": 0.7}
    axes.streamplot(grid[0, :, x], grid[:, 0, y], u, v, density=tuple(density), **style)
    axes.axis(limits)
    return [artist for artist in axes.get_children() if artist not in before]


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
    axes.yaxis.set_major_formatter(full_digits())
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_formatter(full_digits())
        axes.locator_params(axis="x", nbins=5)  # the default crowds long numbers


def place(domain: Domain, axis: int, value: float) -> str:
    return f"{domain.labels[axis]} = {value:.6g}"
