"""What noise in the data does to the fit of a pass, to first order."""

import dataclasses
import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import clock
from ..core.threads import one_thread
from ..estimate.correlation import span
from ..estimate.noise_floor import BELOW, is_below, is_noise, spread_of
from ..estimate.offsets import Offset, offsets_of
from ..estimate.widening import NO_CAUSES, Causes, Series, widening
from ..notation.expression import Expression
from ..results.inference import Column
from .assembly import Assembler
from .estimate import Estimate
from .fit import Held
from .linearisation import State, misfits_at, slope
from .newton import settle
from .passes import Pass
from .plan import Plan
from .pointwise import Pointwise
from .regression import Regression, root_of

UNTESTED: Causes = (
    "",
    "The misfit was not tested in time, so the standard errors assume independent noise and "
    "right conditions.",
)


class Uncertainty(NamedTuple):
    changes: list[State]  # independent errors, each of one standard deviation
    noise: np.ndarray  # by column
    freedom: np.ndarray  # the degrees of it, by position
    columns: list[Column]  # of noisy data
    causes: Causes = NO_CAUSES  # of the widening


class Excess(NamedTuple):
    """The independent errors that one part's misfit shows, beyond white noise."""

    shares: np.ndarray  # [error, column]
    moves: Sequence[State] = ()  # of its own fields, which go with the first of those
    causes: Causes = NO_CAUSES


# The verdict and the result both need it, and it costs a factorisation.
_KNOWN = weakref.WeakKeyDictionary[Estimate, Uncertainty]()


def independent(plan: Plan, last: Pass) -> Uncertainty:
    """For white noise and right conditions."""
    return uncertainty_of(Regression.of(plan, last), 0)


def widened(plan: Plan, last: Pass) -> Uncertainty:
    """With what else the misfit shows, unless the clock rings."""
    if last.estimate not in _KNOWN:
        fitted = Regression.of(plan, last)
        _KNOWN[last.estimate] = uncertainty_of(fitted, 0, [excess_of(fitted, 0)])
    return _KNOWN[last.estimate]


def uncertainty_of(fitted: Regression, i: int, excesses: Sequence[Excess] = ()) -> Uncertainty:
    """Of one part. Any `excesses` are those of the parts in turn, and then of them all."""
    part, noise = fitted.parts[i], fitted.noises[i]
    shares, moves, causes = excesses[i] if excesses else Excess(fitted.errors[:0])
    others = [own.shares for k, own in enumerate(excesses) if k != i]
    own = np.eye(len(fitted.basis))[part.columns]
    root = root_of(np.vstack([fitted.errors, shares[len(moves) :], *others]) @ own.T) @ own
    changes = [move.moved(part.along(each)) for move, each in zip(moves, shares, strict=False)]
    positions = np.reshape(
        [r.positions for r in part.last.responses], (len(own), part.plan.fit.size)
    )
    columns = list(part.plan.fit.columns(part.last.misfits, noise.found))
    freedom = fitted.freedom(positions.T @ own)
    return Uncertainty([*map(part.along, root), *changes], noise.taken, freedom, columns, causes)


def has_reached_noise(plan: Plan, last: Pass, tol: float, share: float = BELOW) -> bool:
    """Whether each error that misses `tol` is under this share of its standard error."""
    white = independent(plan, last)
    return has_noise(plan, last, white.columns) and is_within(plan, last, white, tol, share)


def has_noise(plan: Plan, last: Pass, columns: Sequence[Column]) -> bool:
    error = max(last.estimate.relative[name] for name in plan.problem.columns)
    return any(is_noise(own.misfit / spread_of(own.values), error) for own in columns)


def is_within(plan: Plan, last: Pass, white: Uncertainty, tol: float, share: float) -> bool:
    """The same test, if the noise is known to be real."""
    if not white.changes:
        return False
    found = last.estimate
    outputs = np.array([found.mesh.norms(change.weights) for change in white.changes])
    sizes = {
        n: float(np.linalg.norm(outputs[:, i.ravel()])) for n, i in plan.problem.columns.items()
    }
    moved = np.array([own.positions for own in white.changes]) * plan.fit.rates(found.state[1])
    sizes |= {name: float(np.linalg.norm(moved[:, i])) for name, i in plan.fit.places.items()}
    return is_below(found.errors, found.spreads, {n: share * own for n, own in sizes.items()}, tol)


def followed_by(fitted: Regression, i: int) -> tuple[np.ndarray, np.ndarray]:
    """A part's noisy rows, and a basis of their changes, over their noise, that the fit follows."""
    size = fitted.sizes[fitted.rows[i]]
    rows = np.flatnonzero(size)
    return rows, span(
        fitted.slopes[fitted.rows[i]][rows] @ fitted.errors.T / size[rows, None], 1e-3
    )


def excess_of(fitted: Regression, i: int) -> Excess:
    (plan, last, _), none = fitted.parts[i], Excess(fitted.errors[:0])
    columns = list(plan.fit.columns(last.misfits, fitted.noises[i].found))
    count = np.count_nonzero(
        fitted.sizes[fitted.rows[i]]
    )  # fewer, if a column has no misfit at all
    is_testable = np.isfinite(fitted.sizes).all() and count == sum(len(c.points) for c in columns)
    try:
        is_noisy = is_testable and has_noise(plan, last, columns)
        return _tested(fitted, i, columns) if is_noisy else none
    except TimeoutError:
        return none._replace(causes=UNTESTED)


def held(plan: Plan, positions: np.ndarray) -> Plan:
    """With these values of the unknowns, for states that have no positions."""
    fit = Held(plan.structure, plan.fit.numbers, is_frozen=True)
    return dataclasses.replace(plan, form=plan.form_at(positions), fit=fit)


@one_thread()
def _tested(fitted: Regression, i: int, columns: Sequence[Column]) -> Excess:
    (plan, last, own), (rows, basis) = fitted.parts[i], followed_by(fitted, i)
    state, mesh = State(last.estimate.state.weights, np.zeros(0)), last.estimate.mesh
    size, inverse = fitted.sizes[fitted.rows[i]][rows], fitted.inverse[:, fitted.rows[i]]
    whole = Assembler(plan, mesh, mesh.rule, clock.check)
    assemble = dataclasses.replace(whole, plan=held(plan, last.estimate.state.positions))
    misfits, offsets = functools.partial(misfits_at, assemble), offsets_of(plan.structure)
    settled = settle(assemble, state, 1.0, 0)
    moves, shares, effects = [], [], np.zeros((len(rows), len(offsets)))
    for k, offset in enumerate(offsets):
        shifted = dataclasses.replace(assemble, plan=_shifted(assemble.plan, offset))
        load = shifted(*state).residual - settled.at.residual
        move = State(-settled.coarse.jacobian.solve(load), state.positions)
        effect = slope(misfits, state, move) + misfits_at(shifted, state) - last.misfits
        moves.append(State(move.weights, 0 * last.estimate.state.positions))
        shares.append(-inverse @ effect)
        effects[:, k] = (effect + last.slopes @ shares[-1][own])[rows] / size
    places = np.split(np.arange(len(rows)), np.cumsum([len(c.points) for c in columns])[:-1])
    found = widening(
        plan.problem.domain,
        [Series(c.term, place, c.points) for c, place in zip(columns, places, strict=True)],
        misfits_at(whole, last.estimate.richer)[rows] / size,  # which has less numerical error
        basis,
        effects,
        [offset.name for offset in offsets],
    )
    freed = [shares[k] * amount for k, amount in found.offsets.items()]
    return Excess(
        np.vstack([*freed, found.data * size @ inverse[:, rows].T]),
        [moves[k].times(amount) for k, amount in found.offsets.items()],
        found.causes,
    )


def _shifted(plan: Plan, offset: Offset) -> Plan:
    """With one condition off."""
    form, condition = plan.form, plan.structure.system.groups[offset.group]

    class Shifted(Pointwise):
        def rows(self, expression: Expression, *rest: Any) -> Any:  # type: ignore[override]
            rows, slopes = super().rows(expression, *rest)
            if expression is condition.expression:
                rows = rows + np.outer(offset.shape(rest[1]), np.eye(rows.shape[1])[offset.row])
            return rows, slopes

    pointwise = Shifted(form.pointwise.layout, form.pointwise.parameters)
    return dataclasses.replace(plan, form=dataclasses.replace(form, pointwise=pointwise))
