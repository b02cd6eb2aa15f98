"""A domain: its boundary parts by name, points inside, and outward normals."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from mpl_toolkits.mplot3d import Axes3D

from ..core.errors import ProblemError
from ..core.figures import PLAIN, Path, full_digits, legend, new_figure, saved
from .bodies import Body
from .faces import Face, on_faces
from .frames import Frame
from .regions import Region, low_discrepancy

# By the dimension of space: points inside, on the whole boundary, and with a normal.
INSIDE, ON_BOUNDARY, ARROWS = {1: 60, 2: 900}, {1: 2, 2: 4000, 3: 40_000}, {1: 2, 2: 48, 3: 60}
EYES = ((28, -60), (-28, 120))  # elevation and azimuth: from above, and from the far side below
SIGHT = 200  # points along a line of sight
ARROW = 0.06  # of the domain's size
MOST_NAMES = 18
ELONGATED, ELONGATED_SHAPE = 5, 10  # the ratio of sides beyond which a map is stretched
UNNAMED = "(no name)"
TAB20 = matplotlib.colormaps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]
COLOURS = np.delete(TAB20, [7, 17], axis=0)  # grey is for what has no name


class Dots(NamedTuple):
    """Points of the boundary."""

    points: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    arrows: np.ndarray  # whether each shows its normal


def aspect(sides: np.ndarray, is_box: bool) -> float | None:
    """Height over width of a plane that is drawn to scale; None if it is stretched."""
    ratio, most = sides[1] / sides[0], ELONGATED if is_box else ELONGATED_SHAPE
    return ratio if 1 / most <= ratio <= most else None


def plot_domain(
    domain: Frame, body: Body | None, interior: Region, is_box: bool, path: Path
) -> Figure:
    """A domain of time alone has no body."""
    space, dimension = list(domain.space), len(domain.space)
    if dimension > 3:
        raise ProblemError(
            f"plot: a domain is drawn in up to three dimensions of space, not {dimension}. "
            "Print its `parts`, or plot one of its factors."
        )
    size = (domain.upper - domain.lower)[space or [0]]
    shape = aspect(size, is_box) if dimension == 2 else None
    to_scale = shape is not None if dimension == 2 else size.max() <= 10 * size.min()
    parts = _parts(body.walls) if body else {}
    dots = _dots(parts, space or [0])
    if body and dimension == 3:
        figure = new_figure(path, 11, 4.8)
        for i, (elevation, azimuth) in enumerate(EYES, 1):
            axes = figure.add_subplot(
                1,
                len(EYES),
                i,
                projection="3d",
                elev=elevation,
                azim=azimuth,
                computed_zorder=False,
            )
            _draw_solid(axes, domain, body, dots, size, to_scale)
    else:
        figure = new_figure(path, 8, 2.2 if dimension < 2 else 1.4 + 4.6 * min(shape or 0.8, 1))
        _draw_flat(figure.add_subplot(), domain, interior, dots, size, to_scale)
    for axes in figure.axes:
        _frame(axes, domain, size, to_scale)
    _legend(figure, {name: _colour(i, name) for i, name in enumerate(parts)})
    figure.suptitle(repr(domain), fontsize="medium", **PLAIN)
    return saved(figure, path)


def _parts(walls: Sequence[Face]) -> dict[str, list[Face]]:
    """Each face under the narrowest of its names."""
    counts = Counter(name for face in walls for name in face.names)
    found: dict[str, list[Face]] = {}
    for face in walls:
        name = min(face.names, key=lambda name: counts[name], default=UNNAMED)
        found.setdefault(name, []).append(face)
    return found


def _colour(number: int, name: str) -> np.ndarray:
    return np.full(3, 0.5) if name == UNNAMED else COLOURS[number % len(COLOURS)]


def _dots(parts: dict[str, list[Face]], space: list[int]) -> Dots:
    """A small part gets more than its measure would give it, and at least one arrow."""
    total, dimension = sum(face.measure for faces in parts.values() for face in faces), len(space)
    found = [(np.zeros((0, dimension)),) * 2 + (np.zeros((0, 3)), np.zeros(0, bool))]
    for i, (name, faces) in enumerate(parts.items()):
        share = 0.85 * sum(face.measure for face in faces) / total + 0.15 / len(parts)
        points, normals = on_faces(faces, math.ceil(share * ON_BOUNDARY[dimension]))
        count = math.ceil(share * ARROWS[dimension])
        unit = (np.arange(count) + 0.5) / count if dimension < 3 else low_discrepancy(count, 1)
        arrows = np.isin(np.arange(len(points)), (unit * len(points)).astype(int))
        colours = np.tile(_colour(i, name), (len(points), 1))
        found.append((points[:, space], normals[:, space], colours, arrows))
    return Dots(*map(np.concatenate, zip(*found, strict=True)))


def _steps(normals: np.ndarray, size: np.ndarray, to_scale: bool) -> np.ndarray:
    """Arrows, which on stretched axes are square to the boundary as it is drawn."""
    unit = size.max() if to_scale else size
    return ARROW * unit * normals * unit / np.linalg.norm(normals * unit, axis=1, keepdims=True)


def _draw_flat(
    axes: Axes, domain: Frame, interior: Region, dots: Dots, size: np.ndarray, to_scale: bool
) -> None:
    def planar(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.pad(array, [(0, 0), (0, 2 - len(size))]).T
        return x, y

    inside = interior.spread(INSIDE[len(size)], len(domain.axes))[0]
    axes.scatter(*planar(inside[:, list(domain.space) or [0]]), s=3, color="0.6", linewidths=0)
    if len(dots.points):
        area = 60 if len(size) == 1 else 5
        axes.scatter(*planar(dots.points), s=area, c=dots.colours, linewidths=0, rasterized=True)
        tails = planar(dots.points[dots.arrows])
        steps = planar(_steps(dots.normals[dots.arrows], size, to_scale))
        colours = dots.colours[dots.arrows]
        axes.quiver(
            *tails, *steps, color=colours, angles="xy", scale_units="xy", scale=1, width=0.003
        )
        axes.update_datalim(np.add(tails, steps).T)


def _draw_solid(
    axes: Axes3D, domain: Frame, body: Body, dots: Dots, size: np.ndarray, to_scale: bool
) -> None:
    """Dense, shaded points, of which the nearer hide the farther."""
    up, around = np.radians([axes.elev, axes.azim])
    eye = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    eye *= 1 if to_scale else size / size.max()
    facing = dots.normals @ eye / np.linalg.norm(eye)
    seen = facing > -0.2
    shades = dots.colours[seen] * (0.6 + 0.4 * facing[seen, None])
    axes.scatter(*dots.points[seen].T, s=9, c=shades, lw=0, depthshade=False, rasterized=True)
    shown = np.flatnonzero(dots.arrows & (facing > 0))
    # An arrow is hidden if the solid lies anywhere between it and the eye.
    sights = np.tile(domain.middle, (len(shown), SIGHT, 1))
    reach = np.linspace(0.01, 2, SIGHT)[:, None] * size.max() * eye
    sights[..., domain.space] = dots.points[shown, None] + reach
    blocked = body.contains(sights.reshape(-1, len(domain.axes))).reshape(-1, SIGHT)
    shown = shown[~blocked.any(axis=1)]
    steps = 1.3 * _steps(dots.normals[shown], size, to_scale)
    axes.quiver(*dots.points[shown].T, *steps.T, color="0.1", linewidth=0.7)


def _frame(axes: Axes, domain: Frame, size: np.ndarray, to_scale: bool) -> None:
    lines = [axes.xaxis, axes.yaxis, *([axes.zaxis] if isinstance(axes, Axes3D) else [])]
    for line, axis in zip(lines, domain.space or [0], strict=False):
        line.set_label_text(domain.labels[axis], **PLAIN)
        line.set_major_formatter(full_digits())
        line.labelpad = 10 if len(size) == 3 else line.labelpad
    axes.autoscale_view()
    axes.locator_params(nbins=5)
    if len(size) == 1:
        axes.yaxis.set_visible(False)
        axes.spines[["left", "right", "top"]].set_visible(False)
    elif to_scale:
        axes.set_aspect("equal")
    if isinstance(axes, Axes3D):
        axes.set_box_aspect(axes.get_box_aspect(), zoom=0.84)


def _legend(figure: Figure, entries: dict[str, np.ndarray]) -> None:
    names = list(entries)[:MOST_NAMES]
    marks = [Line2D([], [], color=tuple(entries[name]), linewidth=3) for name in names]
    if len(entries) > MOST_NAMES:
        marks.append(Line2D([], [], linewidth=0))
        names.append(f"and {len(entries) - MOST_NAMES} more")
    if names:
        columns = math.ceil(len(names) / (4 * figure.get_figheight() - 2))
        legend(figure, marks, names, loc="outside right center", frameon=False, ncols=columns)
