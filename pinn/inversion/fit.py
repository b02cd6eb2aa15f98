"""The likeliest fields in one basis, and how far they may be from the truth."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..estimate.maps import modulo, sample
from ..local.limits import Unsettled
from ..spaces.model import Units
from .basis import Basis
from .evidence import Evidence, Posterior, inverse
from .rows import Rows

DRAWS = 64  # changes of the weights, whose sum of squares is the band
POINTS = 2048
LOOSENESS = 1e9, 1e3, 1e2, 1e1  # of the equations in the first steps, which thus begin at the data
STILL = 0.15  # of the band: a step that ends the iteration
MOST_STEPS, TUNED_STEPS = 8, 3
MOST_RETRIED = 1200  # weights, with which a second search for the priors is still cheap


class Point(NamedTuple):
    """Where a search stands."""

    vector: np.ndarray
    traits: np.ndarray
    doubt: np.ndarray


class Size(NamedTuple):
    """Of a field or an unknown, as root mean squares."""

    change: float
    spread: float
    value: float


@dataclasses.dataclass(frozen=True, eq=False)
class Gauge:
    """Measures changes of the weights by what they do to each field and unknown number."""

    basis: Basis

    @functools.cached_property
    def _sample(self) -> tuple[list[np.ndarray], dict[int, np.ndarray]]:
        setup = self.basis.plan.setup
        points, levels = sample(setup.problem.domain, setup.structure.free_parts)
        some = np.linspace(0, len(points) - 1, POINTS).astype(int)
        tables = [own.table(points[some]) for own in self.basis.series]
        return tables, {output: own[some] for output, own in levels.items()}

    def series(self, vectors: np.ndarray) -> np.ndarray:
        """[vector, point, output], before the fields' units."""
        pairs = zip(self._sample[0], self.basis.series, strict=True)
        return np.stack([vectors[:, own.span] @ table.T for table, own in pairs], axis=-1)

    def sizes(self, vector: np.ndarray, changes: np.ndarray) -> dict[str, Size]:
        """The changes add in quadrature."""
        plan, found = self.basis.plan, {}
        problem, free = plan.setup.problem, plan.setup.structure.free_parts
        z = self.series(np.vstack([vector, changes]))
        for units, own in zip(plan.units, problem.columns.values(), strict=True):
            z[1:, :, own.ravel()] *= rates(units, z[0][:, own.ravel()])
            z[0][:, own.ravel()] = units(z[0][:, own.ravel()])
        z = modulo(z, free, self._sample[1])
        for name, own in problem.columns.items():
            values = z[0][:, own.ravel()]
            parts = z[1:, :, own.ravel()], values - values.mean(axis=0), values
            found[name] = Size(*(float(np.linalg.norm(part)) / POINTS**0.5 for part in parts))
        for name, position in self.basis.positions(vector).items():
            units = plan.numbers[name].units
            moves = changes[:, self.basis.numbers[name]] * rates(units, position).ravel()
            value = float(np.linalg.norm(units(position)))
            found[name] = Size(float(np.linalg.norm(moves)), value, value)
        return found

    def share(self, vector: np.ndarray, change: np.ndarray, band: np.ndarray) -> float:
        """The most that a change is of a band."""
        moves, bands = self.sizes(vector, change[None]), self.sizes(vector, band)
        return max(own.change / (bands[name].change + 1e-300) for name, own in moves.items())

    def stride(self, change: np.ndarray) -> float:
        """The share of a change over which the fields' bounds leave them nearly linear."""
        plan, z = self.basis.plan, np.abs(self.series(change[None])[0]).max(axis=0)
        pairs = zip(plan.units, plan.setup.problem.columns.values(), strict=True)
        moves = [(units, z[own.ravel()]) for units, own in pairs]
        moves += [
            (plan.numbers[n].units, abs(own)) for n, own in self.basis.positions(change).items()
        ]
        bends = (
            np.max(move * units.scale / abs(units.offset - bound))
            for units, move in moves
            for bound in units.bounds or ()
            if bound is not None
        )
        return 1 / max(1.0, *bends, 0.0)


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    gauge: Gauge
    evidence: Evidence
    point: Point
    cost: float
    band: np.ndarray  # [draw, weight]
    covariance: np.ndarray  # of the positions of the unknown numbers
    rest: np.ndarray  # the last step
    misfits: list[np.ndarray]  # by column
    losses: dict[str, float]  # by term: its scaled mean square
    points: int

    @property
    def basis(self) -> Basis:
        return self.gauge.basis

    def averaged(self, random: np.random.Generator) -> "Fit":
        """Over all the priors that the data allow."""
        vector, root = self.evidence.averaged(*self.point[1:], random)
        band, covariance = _folded(self.gauge, root, random)
        point = self.point._replace(vector=vector)
        return dataclasses.replace(self, point=point, band=band, covariance=covariance)


def fitted(
    basis: Basis, point: Point, most_steps: float, is_first: bool, random: np.random.Generator
) -> tuple[Fit, int]:
    """By Gauss–Newton steps, with the priors chosen anew for each. Also returns their count."""
    rows, gauge, (vector, traits, doubt) = Rows(basis), Gauge(basis), point
    step, share, before = 0 * vector, 1.0, np.inf

    def advanced() -> Evidence:
        nonlocal vector
        for part in share * gauge.stride(step) * 0.5 ** np.arange(10):
            if linear := rows.linear(vector + part * step):
                vector = vector + part * step
                return Evidence.of(basis, linear, traits)
        raise Unsettled("a term has no value near the fields that fit the data")

    for looseness in LOOSENESS * (is_first and most_steps > 0):
        evidence = advanced()
        evidence = dataclasses.replace(evidence, looseness=max(looseness, evidence.looseness))
        step = evidence.posterior(traits, False).mean - vector
    for steps in range(MOST_STEPS + 1):
        evidence = advanced()
        if steps < TUNED_STEPS:
            found = [evidence.tuned(traits, doubt)]
            if not (steps or is_first) and basis.size <= MOST_RETRIED:
                found.append(evidence.retried(found[0][0]))
                if any(np.isnan(column.stated) for column in basis.plan.columns):
                    found.append(evidence.finest())
            traits, doubt, best = min(found, key=lambda own: own[2].cost)
        else:
            best = evidence.posterior(traits, False)
        step = best.mean - vector
        size = gauge.share(vector, step, _draws(best, random))
        if size < STILL or steps >= most_steps:
            break
        share, before = max(share / 2, 0.1) if size > before else min(1.5 * share, 1.0), size
    if size < STILL and steps < most_steps:
        vector, steps = best.mean, steps + 1
    band, point = _folded(gauge, inverse(best.root)[:-1, :-1], random), Point(vector, traits, doubt)
    misfits, losses, points = rows.left(vector)
    return Fit(gauge, evidence, point, best.cost, *band, step, misfits, losses, points), steps


def rates(units: Units, z: np.ndarray) -> np.ndarray:
    """Of the quantity, by its series."""
    if units.bounds is None:
        return np.broadcast_to(units.scale, z.shape)
    return (np.asarray(units(z + 1e-5)) - np.asarray(units(z - 1e-5))) / 2e-5


def _draws(posterior: Posterior, random: np.random.Generator) -> np.ndarray:
    normal = random.normal(size=(len(posterior.root) - 1, 16))
    return scipy.linalg.solve_triangular(posterior.root[:-1, :-1], normal).T / 4


def _folded(
    gauge: Gauge, root: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A few changes with about the same sum of squares at every point. Each holds one of the
    principal components, and the lesser ones are shared out with random signs.

    And the covariance of the numbers.
    """
    basis, z = gauge.basis, gauge.series(root.T)[:, ::4]
    parts = [*np.moveaxis(z, -1, 0), *(root[span].T for span in basis.numbers.values())]
    effects = np.hstack([own / np.linalg.norm(own) for own in parts])
    components = (root @ np.linalg.eigh(effects @ effects.T)[1]).T[::-1]
    components = components * random.choice([-1, 1], (len(components), 1))
    numbers = root[basis.series[-1].span.stop :]
    return np.array([components[i::DRAWS].sum(axis=0) for i in range(DRAWS)]), numbers @ numbers.T
