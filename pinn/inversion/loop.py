"""Fitting in ever larger bases, until the answer moves by less than the data can tell."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import jax
import numpy as np

from ..core.clock import Clock
from ..estimate.errors import CONSTANT_SPREAD
from ..estimate.noise_floor import spread_of
from ..local.limits import Unsuited
from ..results.decisions import Row
from ..results.inference import is_systematic
from ..spaces.model import Model, Units
from .basis import Basis
from .evidence import beliefs, first_doubt, places
from .fit import Fit, Point, fitted
from .plan import Plan
from .prior import described
from .resolution import is_too_coarse
from .rows import Rows

FIRST_COUNTS = {1: 16, 2: 10, 3: 8, 4: 5}  # along an axis, by the number of axes
GROWTHS, MOST_COUNT, MOST_WEIGHTS = (1.3, 1.15), 256, 3000
EXACT = 1e-6  # of the scale: a misfit that may be the series' own error
MOST_ENTRIES = 2**27  # of the rows of one group
FELT = 0.15  # of the largest: what the last degrees along an axis must hold for it to grow
GAIN, WIDER = 3.0, 1.2  # a rise of the log evidence, or of a band, that shows a basis was too small


@dataclasses.dataclass
class Progress:
    """What a round begins from: the answer in the last basis, and the next one."""

    counts: tuple[int, ...]
    last: tuple[int, ...] | None
    point: Point
    cost: float
    bands: dict[str, float]
    steps: int
    decisions: Sequence[Row]


@dataclasses.dataclass(frozen=True)
class Round:
    """The dicts are by field and unknown, in its own units."""

    fit: Fit
    changes: np.ndarray  # of the weights, whose sum of squares is the numerical error
    errors: dict[str, float]  # numerical
    bands: dict[str, float]
    spreads: dict[str, float]
    is_settled: bool  # whether the evidence and the bands are those of the last basis

    @classmethod
    def of(cls, fit: Fit, changes: np.ndarray, is_settled: bool) -> "Round":
        errors, bands = (fit.gauge.sizes(fit.point.vector, own) for own in (changes, fit.band))
        spreads = {}
        for name, (band, spread, value) in bands.items():
            # What the band does not tell from a constant is measured against its size.
            is_flat = spread < math.hypot(band, errors[name].change)
            size = min(fit.basis.plan.scale_of(name), value)
            spreads[name] = max(spread, CONSTANT_SPREAD * size * is_flat, 1e-300)
        numerical, widths = ({n: s.change for n, s in own.items()} for own in (errors, bands))
        return cls(fit, changes, numerical, widths, spreads, is_settled)

    @property
    def figures(self) -> dict[str, float]:
        return {n: math.hypot(e, self.bands[n]) / self.spreads[n] for n, e in self.errors.items()}

    def meets(self, tol: float) -> bool:
        return self.is_settled and all(
            own <= tol or self.errors[name] < self.bands[name] for name, own in self.figures.items()
        )


def begin(plan: Plan, start: Model | None) -> Progress:
    domain, count = plan.setup.problem.domain, FIRST_COUNTS[plan.dimension]
    # In time the fields are usually smoother, and each degree there multiplies the cost.
    is_brief = [axis == domain.time and plan.dimension > 2 for axis in range(plan.dimension)]
    basis = Basis(plan, tuple(5 if own else count for own in is_brief))
    if not _fits(basis):
        raise Unsuited("it has too many fields or data for dense matrices")
    while is_too_coarse(basis, vector := _guessed(basis, start)):
        basis = Basis(plan, tuple(math.ceil(GROWTHS[0] * n) for n in basis.counts))
        if not _fits(basis):
            raise Unsuited("its equations make a layer or a wave that is too fine for them")
    reason = "series with priors that the data choose, for "
    reason += ", ".join(own.label for own in plan.outputs if not own.is_state)
    point = Point(vector, beliefs(plan)[0], first_doubt(plan))
    return Progress(basis.counts, None, point, math.inf, {}, 0, (Row(0, "start", reason),))


def solve(
    plan: Plan,
    progress: Progress,
    tol: float,
    budget: tuple[float, float],
    seed: int,
    report: Callable[[Round, Progress, Progress], bool],
) -> tuple[Round, Progress, str]:
    """Returns the last round, what follows it, and why it stopped. The first is never cut short."""
    last = None
    while True:
        try:
            with Clock().until(budget[1] if last else math.inf):
                found, after = _round(plan, progress, budget[0], seed)
                if is_met := found.meets(tol):
                    last, fit = found, found.fit.averaged(np.random.default_rng(seed))
                    found = Round.of(fit, found.changes, True)
        except (TimeoutError, KeyboardInterrupt) as error:
            if last is None:
                raise
            return last, progress, "max_time" if isinstance(error, TimeoutError) else "interrupted"
        endings = {
            "converged": is_met,
            "stopped": report(found, progress, after),
            "max_steps": after.steps >= budget[0],
            "stalled": not _fits(Basis(plan, after.counts)),
        }
        last, progress = found, after
        for ending in filter(endings.__getitem__, endings):
            return last, progress, ending


def _round(plan: Plan, before: Progress, most_steps: float, seed: int) -> tuple[Round, Progress]:
    basis, random = Basis(plan, before.counts), np.random.default_rng(seed)
    first = basis.taken(Basis(plan, before.last or before.counts), before.point.vector)
    point, left = before.point._replace(vector=first), most_steps - before.steps
    fit, steps = fitted(basis, point, left, before.last is None, random)
    vector, traits, _ = fit.point
    changes = np.array([vector - first, fit.rest])
    found = Round.of(fit, changes, before.cost - fit.cost < GAIN and not _leaves_signal(fit))
    if any(found.bands[name] > WIDER * own for name, own in before.bands.items()):
        found = dataclasses.replace(found, is_settled=False)
    steps += before.steps
    priors = "; ".join(described(s, traits[at]) for s, at in places(basis) if not s.output.is_state)
    degrees = " × ".join(map(str, basis.counts))
    decisions = *before.decisions, Row(steps, "choose prior", f"with {degrees} degrees, {priors}")
    return found, Progress(
        _grown(fit), basis.counts, fit.point, fit.cost, found.bands, steps, decisions
    )


def _leaves_signal(fit: Fit) -> bool:
    """Whether detail that is too fine for the series has passed for noise that was not stated."""
    plan = fit.basis.plan
    return any(
        is_systematic(plan.setup.problem.domain, c.points, own, own.std() / spread_of(c.values))
        for c, own in zip(plan.columns, fit.misfits, strict=True)
        if np.isnan(c.stated) and own.std() > EXACT * c.size
    )


def _grown(fit: Fit) -> tuple[int, ...]:
    """Along the axes where the last degrees hold most of some output, against its band."""
    tails = np.zeros(len(fit.basis.counts))
    for series in fit.basis.series:
        variances = np.sum(fit.band[:, series.span] ** 2, axis=0)[:-1]
        squares = variances * (not series.output.is_state) + fit.point.vector[series.span][:-1] ** 2
        is_last = series.degrees[:-1] >= np.maximum(0.8 * np.array(series.counts) - 1, 1)
        tails = np.maximum(tails, squares @ is_last / variances.sum())
    for growth in GROWTHS:
        factors = np.where(tails >= FELT**2 * tails.max(), growth, 1)
        counts = tuple(map(math.ceil, factors * fit.basis.counts))
        if _fits(Basis(fit.basis.plan, counts)):
            break
    return counts


def _fits(basis: Basis) -> bool:
    setup = basis.plan.setup
    rows = max((group.region.count or 0) * len(group.rows) for group in setup.system.groups)
    is_small = basis.size <= MOST_WEIGHTS and rows * basis.size <= MOST_ENTRIES
    return is_small and max(basis.counts) <= MOST_COUNT


def _guessed(basis: Basis, start: Model | None) -> np.ndarray:
    """The weights nearest to the start, or to the fields' guesses."""
    plan, vector, rows = basis.plan, np.zeros(basis.size), Rows(basis)
    problem, guesses = plan.setup.problem, plan.setup.system.guesses
    points, tags, _ = rows.samples[0]
    offsets = np.concatenate([own.offset for own in plan.units])
    values = np.tile(offsets, (len(points), 1))
    if start is not None:
        values = np.array(jax.jit(jax.vmap(start))(points))
    elif guesses:
        guessed = [problem.columns[f.name].ravel() for f in problem.fields if f.guess is not None]
        values[:, np.concatenate(guessed)] -= rows.respond(guesses[0], points, tags, vector)[0]
    for units, own in zip(plan.units, problem.columns.values(), strict=True):
        values[:, own.ravel()] = _before(units, values[:, own.ravel()])
    for series in basis.series:
        if (own := values[:, series.output.column]).any():
            vector[series.span] = np.linalg.lstsq(series.table(points), own, 1e-4)[0]
    return vector


def _before(units: Units, values: np.ndarray) -> np.ndarray:
    """What the units take to these values. They only rise, so bisection finds it."""
    if units.bounds is None:
        return (values - units.offset) / units.scale
    z = 0 * values
    for reach in 10 * 0.5 ** np.arange(20):
        z -= reach * np.sign(units(z) - values)
    return z
