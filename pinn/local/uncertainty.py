"""What noise in the data does to the fit of a pass, to first order."""

import dataclasses
import functools
import weakref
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
from .linearisation import State, misfits_at, slope
from .newton import settle
from .passes import Pass
from .plan import Plan
from .pointwise import Pointwise

UNTESTED: Causes = (
    "",
    "The misfit was not tested in time, so the standard errors assume independent noise and "
    "right conditions.",
)


class Uncertainty(NamedTuple):
    changes: list[State]  # independent errors, each of one standard deviation
    noise: np.ndarray  # by column
    columns: list[Column]  # of noisy data
    causes: Causes = NO_CAUSES  # of the widening


# The verdict and the result both need it, and it costs a factorisation.
_KNOWN = weakref.WeakKeyDictionary[Estimate, Uncertainty]()


def independent(plan: Plan, last: Pass) -> Uncertainty:
    """For white noise and right conditions."""
    inverse, found, noise = plan.fit.influence(last.slopes, last.misfits)
    changes = [_along(last, shares) for shares in _root(inverse * plan.fit.by_row(noise))]
    return Uncertainty(changes, noise, list(plan.fit.columns(last.misfits, found)))


def widened(plan: Plan, last: Pass) -> Uncertainty:
    """With what else the misfit shows, unless the clock rings."""
    if last.estimate not in _KNOWN:
        white = independent(plan, last)
        is_testable = _has_noise(plan, last, white) and np.isfinite(white.noise).all()
        try:
            _KNOWN[last.estimate] = _widened(plan, last, white) if is_testable else white
        except TimeoutError:
            _KNOWN[last.estimate] = white._replace(causes=UNTESTED)
    return _KNOWN[last.estimate]


def has_reached_noise(plan: Plan, last: Pass, tol: float, share: float = BELOW) -> bool:
    """Whether each error that misses `tol` is under this share of its standard error."""
    white, found = independent(plan, last), last.estimate
    if not (white.changes and _has_noise(plan, last, white)):
        return False
    outputs = np.array([found.mesh.norms(change.weights) for change in white.changes])
    sizes = {
        n: float(np.linalg.norm(outputs[:, i.ravel()])) for n, i in plan.problem.columns.items()
    }
    moved = [plan.fit.values(found.state.moved(own, 1e-3).positions) for own in white.changes]
    for name, value in plan.fit.values(found.state.positions).items():
        sizes[name] = 1e3 * float(np.linalg.norm(np.ravel([own[name] - value for own in moved])))
    return is_below(found.errors, found.spreads, {n: share * own for n, own in sizes.items()}, tol)


def _has_noise(plan: Plan, last: Pass, white: Uncertainty) -> bool:
    error = max(last.estimate.relative[name] for name in plan.problem.columns)
    return any(is_noise(own.misfit / spread_of(own.values), error) for own in white.columns)


def _along(last: Pass, shares: np.ndarray) -> State:
    """The sum of the responses, with these shares."""
    found = last.estimate.state.times(0)
    for response, share in zip(last.responses, shares, strict=True):
        found = found.moved(response, share)
    return found


def _root(effects: np.ndarray) -> np.ndarray:
    """As few independent errors as there are responses, from those [response, row] of each row."""
    return np.asarray(np.linalg.qr(effects.T, "r")) if effects.size else np.zeros((0, 0))


@one_thread()
def _widened(plan: Plan, last: Pass, white: Uncertainty) -> Uncertainty:
    state, mesh, size = last.estimate.state, last.estimate.mesh, plan.fit.by_row(white.noise)
    rows, counts = np.flatnonzero(size), [len(column.points) for column in white.columns]
    if len(rows) != sum(counts):  # a column has no misfit at all
        return white
    inverse = plan.fit.influence(last.slopes, last.misfits)[0]
    assemble, offsets = Assembler(plan, mesh, mesh.rule, clock.check), offsets_of(plan.structure)
    misfits = functools.partial(misfits_at, assemble)
    settled = settle(assemble, state, 1.0, 0)
    moves, effects = [], np.zeros((len(rows), len(offsets)))
    for i, offset in enumerate(offsets):
        # With no positions given, a plan keeps its own form.
        shifted = dataclasses.replace(assemble, plan=_shifted(plan, state, offset))
        same = State(state.weights, np.zeros(0))
        load = shifted(*same).residual - settled.at.residual
        move = State(-settled.coarse.jacobian.solve(load), 0 * state.positions)
        effect = slope(misfits, state, move) + misfits_at(shifted, same) - last.misfits
        moves.append(move.moved(_along(last, -inverse @ effect)))
        effects[:, i] = (effect - last.slopes @ (inverse @ effect))[rows] / size[rows]
    places = np.split(np.arange(len(rows)), np.cumsum(counts)[:-1])
    followed = last.slopes @ _root(inverse * size).T
    found = widening(
        plan.problem.domain,
        [Series(c.term, own, c.points) for c, own in zip(white.columns, places, strict=True)],
        misfits(last.estimate.richer)[rows] / size[rows],  # which has less numerical error
        span(followed[rows] / size[rows, None], 1e-3),
        effects,
        [offset.name for offset in offsets],
    )
    more = [moves[i].times(amount) for i, amount in found.offsets.items()]
    more += [_along(last, inverse[:, rows] @ (own * size[rows])) for own in found.data]
    return white._replace(changes=white.changes + more, causes=found.causes)


def _shifted(plan: Plan, state: State, offset: Offset) -> Plan:
    """At the state's unknowns, and with one condition off."""
    form, condition = plan.form_at(state.positions), plan.structure.system.groups[offset.group]

    class Shifted(Pointwise):
        def rows(self, expression: Expression, *rest: Any) -> Any:  # type: ignore[override]
            rows, slopes = super().rows(expression, *rest)
            if expression is condition.expression:
                rows = rows + np.outer(offset.shape(rest[1]), np.eye(rows.shape[1])[offset.row])
            return rows, slopes

    pointwise = Shifted(form.pointwise.layout, form.pointwise.parameters)
    return dataclasses.replace(plan, form=dataclasses.replace(form, pointwise=pointwise))
