"""One solve at one resolution: Radau collocation, cell after cell, with all of the past."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from ..core.radau import Radau, radau, units
from ..local.limits import Unsettled, Unsuited
from ..notation.fractional import RIESZ
from ..spaces.model import Model
from .basis import Basis
from .memory import caputo_weights, cut_of, shortest
from .newton import newton
from .plan import Plan
from .rows import Levels, Reading, Rows
from .series import Resolution, Series
from .start import first_state

MOST_CELLS = 2000
FLOOR = 1e-3  # of an output's scale: the least size that Newton's steps are measured against


class Stuck(Unsettled):
    """In the cell that starts at this time."""

    def __init__(self, cause: str, elapsed: float) -> None:
        super().__init__(cause)
        self.elapsed = elapsed


@dataclasses.dataclass(eq=False)
class Cell:
    """Its unknowns are the weights of each output's highest rate, at the stages."""

    basis: Basis
    rows: list[Rows]
    tables: list[np.ndarray]  # by output, the units at the nodes
    state: Levels  # at its start
    times: np.ndarray
    integrals: np.ndarray  # [stage, stage]: from rates to changes
    span: float  # of time, over which a rate is set against a value
    readings: list[Reading] = dataclasses.field(default_factory=list)

    def solved(self) -> list[list[np.ndarray]]:
        """From rates of zero, which is safe however stiff it is."""
        pairs = zip(self.state, self.basis.plan.rates, strict=True)
        guess = [np.tile(own[0] * (not rate), len(self.times)).ravel() for own, rate in pairs]
        return self.levels(newton(self, np.concatenate(guess)))

    def levels(self, unknowns: np.ndarray, is_change: bool = False) -> list[list[np.ndarray]]:
        ends = np.cumsum([len(self.times) * len(own) for own in self.basis.powers])
        found = [[own.reshape(len(self.times), -1)] for own in np.split(unknowns, ends[:-1])]
        for own, state, rate in zip(found, self.state, self.basis.plan.rates, strict=True):
            for start in reversed(state[:rate]):
                own.insert(0, self.integrals @ own[0] + (0 if is_change else start))
        return found

    def residual(self, unknowns: np.ndarray) -> np.ndarray:
        levels = self.levels(unknowns)
        self.readings = [own.read(self.times, levels) for own in self.rows]
        found = np.concatenate(list(map(Rows.residual, self.rows, self.readings)))
        if len(found) != len(unknowns):
            amount = "few" if len(found) < len(unknowns) else "many"
            raise Unsuited(f"it has too {amount} boundary conditions for its derivatives in space")
        return found

    def jacobian(self) -> np.ndarray:
        maps = [
            {k: np.linalg.matrix_power(self.integrals, rate - k) for k in range(rate + 1)}
            for rate in self.basis.plan.rates
        ]
        pairs = zip(self.rows, self.readings, strict=True)
        return np.block(
            [[own.jacobian(at, *each) for each in enumerate(maps)] for own, at in pairs]
        )

    def measure(self, unknowns: np.ndarray, step: np.ndarray) -> Callable[[np.ndarray], float]:
        def sizes(levels: Levels) -> np.ndarray:
            kept = [own[:-1] or own for own in levels]
            return np.array(
                [
                    np.max(
                        [
                            np.abs(level @ table.T).max() * self.span**k
                            for k, level in enumerate(own)
                        ]
                    )
                    for own, table in zip(kept, self.tables, strict=True)
                ]
            )

        both = sizes(self.levels(unknowns)) + sizes(self.levels(step, True))
        usual = both + FLOOR * self.basis.plan.structure.scales.scale
        return lambda change: float(np.max(sizes(self.levels(change, True)) / usual))


@np.errstate(all="ignore")  # a trial step may overflow
def march(
    plan: Plan,
    resolution: Resolution,
    positions: np.ndarray,
    earlier: Model | None = None,
    may_split: bool = False,
) -> Series:
    """Raises `Stuck`, or if it `may_split` cuts that cell, and stops short if nothing else helps.

    Without a time, Newton's method starts from the `earlier` fields.
    """
    domain, values = plan.problem.domain, plan.problem.values | plan.fit.values(positions)
    basis = Basis(plan, resolution.counts, tuple(plan.exponents(values).tolist()))
    rows, rule, edges = _rows(basis, values), radau(resolution.stages), list(resolution.edges)
    parts = [[each.part(values) for each in own.terms.operators] for own in rows]
    tables = [basis.table(output, basis.rule[0]) for output in range(len(plan.rates))]
    start = 0.0 if domain.time is None else float(domain.lower[domain.time])
    state, failure = first_state(basis, values, start, earlier), ""
    found: list[list[np.ndarray]] = []

    def entered() -> Cell:
        """The cell after those that were found."""
        so_far = np.array(edges[: len(found) + 2])
        lower, upper = so_far[-2:]
        times = start + lower + (upper - lower) * rule.nodes
        weights = functools.cache(functools.partial(caputo_weights, rule, so_far))
        if upper in plan.breaks.switches:  # the last node belongs to this side of it
            times[-1] -= min(shortest(plan, upper) / 10, (times[-1] - times[-2]) / 2)
        for own, orders in zip(rows, parts, strict=True):
            if not found:
                own.begin(start, state)
            own.enter(weights, orders)
        integrals = (upper - lower) * _integrals(rule)
        return Cell(basis, rows, tables, state, times, integrals, edges[-1])

    if plan.walls and plan.rates.max() > 1:
        # A jump to the walls' values within the first cell would swamp the rates with rounding.
        with contextlib.suppress(Unsettled):
            pairs = zip(dataclasses.replace(entered(), span=0.0).solved(), state, strict=True)
            state = [[new[0][-1:], *old[1:]] if len(old) > 1 else old for new, old in pairs]
    while len(found) < len(edges) - 1:
        (lower, upper), cell = edges[len(found) : len(found) + 2], entered()
        try:
            levels = cell.solved()
        except Unsettled as error:
            if not may_split or domain.time is None:
                raise Stuck(str(error), lower) from None
            if upper - lower < shortest(plan, lower) or len(edges) > MOST_CELLS:
                failure = f"{error} at {domain.labels[domain.time]} = {start + lower:.6g}"
                break
            edges.insert(len(found) + 1, cut_of(plan, lower, upper))
            continue
        for own, reading in zip(rows, cell.readings, strict=True):
            own.leave(reading)
        found.append(
            [_series(rule, upper - lower, *pair) for pair in zip(state, levels, strict=True)]
        )
        state = [[level[-1:] for level in own[:-1] or own] for own in levels]
    if not found:
        raise Stuck(failure, 0.0)
    if failure:
        edges[len(found) + 1 : -1] = []
        found.append([np.eye(rule.stages + 2, 1) * own[0] for own in state])
    return Series.of(basis, resolution._replace(edges=np.array(edges)), positions, found, failure)


def _rows(basis: Basis, values: Mapping[str, Any]) -> list[Rows]:
    plan, nodes = basis.plan, basis.rule[0]
    found = [Rows(plan.equations, basis, values, nodes, 0 * nodes, tests=basis.tests)]
    riesz = functools.cache(basis.riesz)
    for i, own in enumerate(plan.equations.operators):
        if own.kind == RIESZ:
            found[0].matrices[i] = riesz(own.part(values), plan.exponent_of(own, values))
    for terms, kept in plan.walls:
        if (chosen := _selected(basis, terms.group.selection)).any():
            places, normals = (own[chosen] for own in basis.wall)
            found.append(Rows(terms, basis, values, places, normals, kept))
    return found


def _selected(basis: Basis, selection: Any) -> np.ndarray:
    """Of the wall's nodes."""
    domain, (nodes, normals), trials = basis.plan.problem.domain, basis.wall, 16
    if not len(nodes):
        return np.zeros(0, bool)
    times = np.linspace(domain.lower, domain.upper, trials)[:, domain.time or 0]
    points, tags = (np.concatenate(own) for own in basis.places(times, nodes, normals))
    chosen = selection.holds(points, tags).reshape(trials, -1)
    if (chosen != chosen[0]).any():
        raise Unsuited("the place of a boundary condition changes with time")
    return np.asarray(chosen[0])


@functools.cache
def _integrals(rule: Radau) -> np.ndarray:
    return rule.integrals(rule.nodes)


def _series(rule: Radau, width: float, state: Any, levels: Any) -> np.ndarray:
    """[unit of time, unit]: of one output. It integrates the rate, to keep that in a tiny cell."""
    if len(levels) == 1:
        return np.pad(rule.series @ levels[0], [(0, 2), (0, 0)])
    if len(levels) == 2:
        rates = np.pad(rule.series @ levels[1], [(0, 1), (0, 0)])
    else:
        table = units(np.r_[0, rule.nodes], rule.stages + 1)
        rates = np.linalg.solve(table, np.vstack([state[1], levels[1]]))
    norms = np.sqrt(2 * np.arange(rule.stages + 2) + 1)[:, None]
    found = legendre.legint(rates * norms[:-1], lbnd=-1, scl=width / 2) / norms
    return np.asarray(found + np.eye(len(found), 1) * state[0])
