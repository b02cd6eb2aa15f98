"""For each case: how its reference is computed, how finely, and where it is scored."""

import dataclasses
import functools
from collections.abc import Callable

import inputs
import numpy as np
from numpy import ndarray, pi
from scipy.stats import qmc

from problems import burgers, kuramoto_sivashinsky_long

from . import cosines, elements, flows, formulas, fourier, waves


@dataclasses.dataclass(frozen=True)
class Case:
    """`solve(size, **coordinates)` gives the fields as [time, point]. A formula takes no size."""

    solve: Callable[..., dict[str, ndarray]]
    box: dict[str, tuple]  # the ends of each coordinate over which points are spread
    method: str = "closed form"  # with fields for the finer size
    sizes: tuple = ()  # the coarser and the finer
    times: ndarray | None = None  # at each of which all the points are taken
    count: int = 20_000  # of points
    inside: Callable[..., ndarray] | None = None  # if the domain is not all of the box
    file: str | None = None  # PINNacle's solution
    singular: tuple = ()  # points of the file that are left out, since the pressure is infinite
    every: int = 1  # one in so many times is scored

    def points(self) -> dict[str, ndarray]:
        """Of a scrambled Halton sequence, which keeps step with no grid and no wave."""
        low, high = np.vstack(list(self.box.values())).T
        count = self.count * (8 if self.inside else 1)
        columns = iter(qmc.scale(qmc.Halton(len(low), rng=0).random(count), low, high).T)
        points = {
            name: next(columns) if np.ndim(ends) == 1 else np.array([next(columns) for _ in ends]).T
            for name, ends in self.box.items()
        }
        kept = np.flatnonzero(self.inside(**points)) if self.inside else np.arange(count)
        return {name: values[kept[: self.count]] for name, values in points.items()}


def _clear_of(holes: list[tuple]) -> Callable[..., ndarray]:
    def inside(**coordinates: ndarray) -> ndarray:
        points = np.array(list(coordinates.values())).T
        return np.all([np.linalg.norm(points - centre, axis=1) > r for *centre, r in holes], axis=0)

    return inside


UNIT, CENTRED = (0, 1), (-1, 1)
SQUARE, CENTRED_SQUARE = {"x": UNIT, "y": UNIT}, {"x": CENTRED, "y": CENTRED}

CASES = {
    "burgers1d_c": Case(
        lambda nodes, x, t: burgers.reference(x, t, nodes),
        {"x": CENTRED, "t": UNIT},
        "Cole–Hopf, {} nodes",
        (201, 401),
    ),
    "burgers2d_c": Case(
        fourier.burgers2d_c,
        {"x": (0, 4), "y": (0, 4)},
        "Fourier, up to {}² a period",
        (800, 1024),
        np.linspace(0, 1, 11),
        8000,
    ),
    "poisson2d_c": Case(
        elements.poisson2d_c,
        {"x": (-0.5, 0.5), "y": (-0.5, 0.5)},
        "quartic elements, {} cells across",
        (30, 60),
        count=5000,
        inside=_clear_of(inputs.FOUR_DISCS),
        file="poisson1_cg_data.dat",
    ),
    "poisson2d_cg": Case(
        elements.poisson2d_cg,
        CENTRED_SQUARE,
        "quartic elements, {} cells across",
        (30, 60),
        count=5000,
        inside=_clear_of(inputs.UNEVEN_DISCS),
        file="poisson_boltzmann2d.dat",
    ),
    "poisson3d_cg": Case(
        cosines.poisson3d_cg,
        SQUARE | {"z": UNIT},
        "Galerkin, {}³ cosines",
        (64, 84),
        inside=_clear_of(inputs.BALLS),
    ),
    "poisson2d_ms": Case(
        elements.poisson2d_ms,
        {"x": (-10, 10), "y": (-10, 10)},
        "quartic elements, graded {0[1]} times",
        ((4, 12), (8, 20)),
        count=5000,
    ),
    "heat2d_vc": Case(
        elements.heat2d_vc,
        SQUARE,
        "elements of degree {0[0]} on the pixels, Lanczos",
        ((3, 1), (4, 2)),
        np.linspace(0, 5, 51),
        4000,
        file="heat_darcy.dat",
    ),
    "heat2d_ms": Case(formulas.heat2d_ms, SQUARE | {"t": (0, 5)}),
    "heat2d_cg": Case(
        elements.heat2d_cg,
        {"x": (-8, 8), "y": (-12, 12)},
        "quartic elements of size {}, Lanczos",
        (0.5, 0.25),
        np.linspace(0, 3, 31),
        5000,
        _clear_of(inputs.HOT_PIPES + inputs.COLD_PIPES),
    ),
    "heat2d_lt": Case(
        fourier.heat2d_lt,
        SQUARE,
        "sines, {0[0]}², steps of {0[1]}",
        ((128, 0.02), (192, 0.01)),
        np.linspace(0, 100, 501),
        2000,
        file="heat_longtime.dat",
        every=2,
    ),
    "ns2d_c": Case(
        flows.ns2d_c,
        SQUARE,
        "Taylor–Hood, {} cells across",
        (12, 24),
        count=5000,
        file="lid_driven_a4.dat",
        singular=((0, 1), (1, 1)),
    ),
    "ns2d_cg": Case(
        flows.ns2d_cg,
        {"x": (0, 4), "y": (0, 2)},
        "Taylor–Hood, {} cells across the inlet",
        (10, 16),
        count=5000,
        inside=lambda x, y: (x > 2) | (y < 1),
        file="ns_0_obstacle.dat",  # which suppresses backflow at the outlet, unlike the statement
        singular=((2, 1),),
    ),
    "ns2d_lt": Case(
        flows.ns2d_lt,
        {"x": (0, 2), "y": UNIT},
        "Taylor–Hood, {0[0]} cells across, steps of {0[1]}",
        ((12, 0.002), (20, 0.001)),
        np.linspace(0, 5, 51),
        3000,
    ),
    "wave1d_c": Case(formulas.wave1d_c, {"x": UNIT, "t": UNIT}),
    "wave2d_cg": Case(
        functools.partial(waves.wave2d_cg, inputs.phases()),
        CENTRED_SQUARE,
        "an element of degree {} on each pixel, Chebyshev",
        (4, 5),
        np.linspace(0, 5, 251),
        2000,
    ),
    "wave2d_ms": Case(formulas.wave2d_ms, SQUARE | {"t": (0, 100)}),
    "gs": Case(
        fourier.gs,
        CENTRED_SQUARE,
        "Fourier, {0[0]}², steps of {0[1]}",
        ((320, 1), (432, 0.5)),
        np.linspace(0, 200, 21),
        10_000,
    ),
    "ks": Case(
        lambda size, x, t: kuramoto_sivashinsky_long.reference(x, t[:, None], size),
        {"x": (0, 2 * pi)},
        "Fourier, 640",
        (1, 2),
        np.linspace(0, 1, 251),
        1000,
    ),
    "pnd": Case(formulas.pnd, {"x": (UNIT,) * 5}),
    "hnd": Case(
        formulas.hnd, {"x": (CENTRED,) * 5, "t": UNIT}, inside=lambda x, t: (x**2).sum(axis=1) < 1
    ),
    "pinv": Case(formulas.pinv, SQUARE, count=2500),
    "hinv": Case(formulas.hinv, CENTRED_SQUARE | {"t": UNIT}),
}
