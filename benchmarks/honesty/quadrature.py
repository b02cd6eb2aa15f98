"""Gauss rules graded towards hot spots, and a search for maxima. None of it uses the solver."""

import functools
import typing

import numpy as np
from scipy import ndimage

ORDER = {1: 6, 2: 3, 3: 3}  # by dimension: the norm of an error needs only two digits
WALL_ORDER = 12
STARTS = 8  # local maxima that are followed up


class Patch(typing.NamedTuple):
    """A box cut into panels, and a map from its points to those of the domain and the Jacobian."""

    axes: list[np.ndarray]
    place: typing.Callable = lambda points: (points, 1.0)


class Wall(typing.NamedTuple):
    points: np.ndarray
    weights: np.ndarray
    normals: np.ndarray


def cuts(low, high, hot=(), finest=None, panels=29, ratio=2.0):
    """The ends of even panels, and of more that shrink to `finest` on both sides of hot spots.

    The even ones are odd in number, so that the nodes do not fall in step with a solver's halving.
    """
    finest = finest or 1e-8 * (high - low)
    steps = finest * ratio ** np.arange(np.log((high - low) / finest) / np.log(ratio))
    steps = steps[steps * (ratio - 1) < (high - low) / panels]
    graded = np.add.outer(np.asarray(hot, float), [0, *steps, *-steps]).ravel()
    return np.union1d(np.linspace(low, high, panels + 1), graded[(low < graded) & (graded < high)])


def fine_cuts(low, high, hot=(), finest=None):
    """For one dimension, where panels cost little."""
    return cuts(low, high, hot, finest, panels=199, ratio=1.25)


def gauss(edges, order):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()


def _grid(axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _product(rules):
    nodes, weights = zip(*rules, strict=True)
    return _grid(nodes), _grid(weights).prod(axis=1)


def plane(z):
    return np.stack([z.real, z.imag], axis=-1)


def interior(patches):
    rules = []
    for axes, place in patches:
        nodes, weights = _product([gauss(edges, ORDER[len(axes)]) for edges in axes])
        points, jacobian = place(nodes)
        rules.append((points, weights * jacobian))
    return tuple(map(np.concatenate, zip(*rules, strict=True)))


def fan(corners, centre, inner=0.0, outer=np.inf, finest=1e-8):
    """What lies between two radii of an anticlockwise polygon that is all seen from `centre`."""

    def place(start, side, nodes):
        ray = start + nodes[:, 0] * side - centre
        depth = np.minimum(abs(ray), outer) - inner
        radius = inner + nodes[:, 1] * depth
        return plane(centre + radius * ray / abs(ray)), (side / ray).imag * radius * depth

    patches = []
    for start, side in zip(corners, np.roll(corners, -1) - corners, strict=True):
        foot = (centre - start) / side
        if foot.imag > 1e-9:  # else the edge ends at the centre
            axes = [cuts(0, 1, [foot.real], foot.imag / 4, 15), cuts(0, 1, [0], finest, 15)]
            patches.append(Patch(axes, functools.partial(place, start, side)))
    return patches


def face(axes, axis, end, dimensions=None):
    """The first (0) or last (-1) face of a box along an axis, with normals in space alone."""
    rules = [gauss(edges, WALL_ORDER) for edges in axes]
    rules[axis] = axes[axis][[end]], np.ones(1)
    return Wall(*_product(rules), np.eye(dimensions or len(axes))[axis] * (1 if end else -1))


def edge(start, stop):
    """Of an anticlockwise polygon."""
    (nodes, weights), side = gauss(cuts(0, 1, [0, 1], 1e-6, 199), WALL_ORDER), stop - start
    return Wall(plane(start + nodes * side), weights * abs(side), plane(-1j * side / abs(side)))


def rim(centre, radius):
    """Of a hole."""
    turns = np.exp(2j * np.pi * np.arange(256) / 256)
    weights = np.full(len(turns), 2 * np.pi * radius / len(turns))
    return Wall(plane(centre + radius * turns), weights, plane(-turns))


def maximum(function, patches):
    """The highest local maxima among the nodes, each followed on grids that close in on it."""
    starts = []
    for patch in patches:
        nodes = [gauss(edges, ORDER[len(patch.axes)])[0] for edges in patch.axes]
        points, gaps = _grid(nodes), _grid([np.gradient(along) for along in nodes])
        values = function(patch.place(points)[0]).reshape([len(along) for along in nodes])
        tops = np.flatnonzero(values == ndimage.maximum_filter(values, 3, mode="nearest"))
        starts += [(values.flat[i], patch, points[i], 2 * gaps[i]) for i in tops]
    starts.sort(key=lambda start: -start[0])
    return max(_climb(function, *start) for start in starts[:STARTS])


def _climb(function, best, patch, point, reach):
    lower, upper = np.array([edges[[0, -1]] for edges in patch.axes]).T
    offsets = _grid([np.linspace(-1, 1, 9)] * len(point))
    for step in range(100):
        points = np.clip(point + offsets * reach * 0.75**step, lower, upper)
        values = function(patch.place(points)[0])
        if np.nanmax(values) > best:
            best, point = np.nanmax(values), points[np.nanargmax(values)]
    return best
