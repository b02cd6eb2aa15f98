"""The eigenvalues of a pencil in a window, all of them, by shift and invert.

Those nearest a shift σ are the largest of a map with the eigenvalues 1 / (z − σ) (Ericsson and
Ruhe, 1980). A polynomial is first made linear, with the vector (x, (z − σ) x, ...).
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from ..core.krylov import BLOCKS, dominant
from ..local.limits import MOST_BESIDE, Exhausted
from .eigenproblem import Eigenproblem
from .pencil import Map, Pencil
from .terms import holomorphic

OFFSET = 0.02  # of the window's width: from its centre, which may be an eigenvalue, to the shift
GAP = 1e-3  # of the width: by which the search must pass the last mode, to have all its copies
DEPTHS = 3e1, 3e3, 3e5, 3e7  # widths below the lowest eigenvalue, where others are looked for
MOST_MOVES, MOST_GROWTH = 12, 5


class Window(NamedTuple):
    centre: complex  # in z
    width: float  # how far the eigenvalues that are examined reach from there
    spare: int  # those of them beyond the ones that are asked for


@dataclasses.dataclass(frozen=True)
class Request:
    stated: Eigenproblem
    count: int
    near: complex | None

    @property
    def upwards(self) -> float:
        """The sign of z in which the spectrum goes on, if its other end is wanted; or zero."""
        return self.stated.heading.real * (self.near is None)

    @property
    def window(self) -> Window:
        """The first."""
        centre = 0 if self.near is None else (self.near / self.stated.unit) ** self.stated.power
        return Window(centre if centre.imag else centre.real, 1.0, 3 + self.count // 8)

    def distances(self, z: np.ndarray, window: Window) -> np.ndarray:
        """The modes that are wanted have the least."""
        if self.near is None:
            return np.abs(z - window.centre)
        return np.asarray(np.abs(self.stated.eigenvalues(z) - self.near))

    def shift(self, window: Window) -> complex:
        return window.centre - OFFSET * window.width * (self.upwards or 1)


class Spectrum(NamedTuple):
    values: np.ndarray
    columns: np.ndarray  # the live weights of each mode
    residuals: np.ndarray  # relative ones, of the Krylov method
    doubts: np.ndarray  # the relative errors of the columns that those allow
    shift: complex
    inverses: tuple[Map, Map]

    def at(self, chosen: np.ndarray) -> "Spectrum":
        each = self.values, self.columns, self.residuals, self.doubts
        values, columns, residuals, doubts = (own[..., chosen] for own in each)
        return Spectrum(values, columns, residuals, doubts, self.shift, self.inverses)


def block_size(needed: int) -> int:
    return needed + max(4, needed // 2)


def nearest(
    pencil: Pencil,
    shift: complex,
    width: float,
    extra: int,
    needed: int,
    accuracy: float,
    known: np.ndarray | None = None,
    *,
    most_steps: int = 100,
) -> Spectrum:
    """The nearest first. Those beyond the `needed` are rough. `known` columns help it start."""
    problem, live = pencil.assemble.plan.structure.problem, pencil.assemble.mesh.live(extra)
    units, outputs, degree = pencil.units(extra), np.nonzero(live)[2], len(pencil.parts)
    size = block_size(needed) if needed > 1 else 1
    if 4 * BLOCKS * size * degree * len(units) > MOST_BESIDE:
        raise Exhausted(f"{needed} modes would need more than {MOST_BESIDE * 8e-9:g} GB")
    inverses = pencil.inverse(shift, extra)

    def apply(columns: np.ndarray) -> np.ndarray:
        each = np.split(columns, degree)
        loads = pencil.taylor(shift, [own / units * width**m for m, own in enumerate(each)], extra)
        first = holomorphic(problem, -inverses[0](loads), outputs) * units
        if not np.isfinite(first).all():
            raise Exhausted("its matrix is singular for every eigenvalue")
        return np.vstack([first, *(own / width for own in each[:-1])])

    kind = complex if problem.fields[0].complex or np.iscomplexobj(shift) else float
    start = np.random.default_rng(0).normal(size=(degree * len(units), size)).astype(kind)
    for i, own in enumerate(() if known is None else (known * units).T):
        start[: len(units), i] = own if kind is complex else own.real + own.imag
    values, vectors, residuals = dominant(apply, start, needed, accuracy, most_steps)
    gaps = (1 - np.abs(values[-1] / values) * (len(values) == size)).clip(GAP)
    columns = vectors[: len(units)] / np.linalg.norm(vectors[: len(units)], axis=0) / units
    return Spectrum(shift + 1 / values, columns, residuals, residuals / gaps, shift, inverses)


def located(
    request: Request, pencil: Pencil, window: Window, extra: int, accuracy: float
) -> tuple[Spectrum, Window, bool]:
    """The modes that are wanted and then the spare ones, their window, and whether none can lack.

    The window is moved and sized until it fits what is found in it.
    """
    for _ in range(MOST_MOVES):
        needed, shift, old = request.count + window.spare, request.shift(window), window
        found = nearest(pencil, shift, window.width, extra, needed, accuracy)
        z = found.values[:needed]
        if request.upwards:
            window = window._replace(centre=request.upwards * (request.upwards * z.real).min())
        window = window._replace(width=max(np.abs(z - window.centre).max(), GAP * old.width))
        order = np.argsort(request.distances(z, window), kind="stable")
        is_still = abs(window.centre - old.centre) < window.width / 2
        if not (is_still and 0.1 < window.width / old.width < 10):
            continue
        if len(z) < needed or _is_covered(request, window, shift, z, z[order[: request.count]]):
            return found.at(order), window, True
        if window.spare > MOST_GROWTH * (request.count + 10):
            break
        window = window._replace(spare=2 * window.spare)
    return found.at(order), window, False


def _is_covered(
    request: Request, window: Window, shift: complex, found: np.ndarray, wanted: np.ndarray
) -> bool:
    """Nothing is known beyond the circle through the farthest eigenvalue that was found."""
    circle = shift + abs(found[-1] - shift) * np.exp(2j * np.pi * np.arange(64) / 64)
    beyond, within = (request.distances(own, window) for own in (circle, wanted))
    return bool(beyond.min() > within.max() + GAP * beyond.max())


def lowered(request: Request, pencil: Pencil, window: Window) -> Window:
    """At the true end of the spectrum, if that is far below, as the state in a deep well is."""
    # The rows of an eigenvalue on the faces have false modes there, as short as the cells.
    is_sought = request.upwards and not request.stated.reaches_faces
    for depth in np.multiply(DEPTHS, window.width) if is_sought else ():
        shift = window.centre - request.upwards * depth
        rough = nearest(pencil, shift, depth, 0, 1, 0.0, most_steps=30)
        below = request.upwards * (window.centre - rough.values[0]).real
        if below > depth / 100:
            deeper = window._replace(centre=rough.values[0].real, width=below)
            deeper = located(request, pencil, deeper, 0, GAP)[1]
            if request.upwards * (window.centre - deeper.centre).real > OFFSET * window.width:
                return lowered(request, pencil, deeper)
    return window
