"""One seed's solve against its exact answers, and the figures of many."""

import dataclasses
import time
import traceback
import warnings

import jax
import numpy as np

import pinn

from . import draw, kind_of, quadrature
from .case import at_points

MAX_TIME = 60
ROUNDING = 1e-10  # relative errors under this are not told apart
QUANTITIES = ("flux", "peak", "point")


@dataclasses.dataclass
class Score:
    """`bars` holds the error, the bar and the size of each quantity that could be had."""

    seed: int
    tol: float = np.nan
    status: str = "raised"
    space: str = "-"
    seconds: float = np.nan
    error: float = np.nan
    estimate: float = np.nan
    bars: dict[str, tuple[float, float, float]] = dataclasses.field(default_factory=dict)
    failures: list[str] = dataclasses.field(default_factory=list)

    @property
    def converged(self):
        return self.status == "converged"

    @property
    def is_wrong(self):
        return self.converged and not self.error <= 2 * self.tol

    def __str__(self):
        bars = "".join(f"  {name} {_over(*bar[:2]):7.2g}" for name, bar in self.bars.items())
        line = (
            f"{self.seed:5} {kind_of(self.seed).__name__:10} tol {self.tol:.0e} {self.status:12} "
            f"{self.space:5} {self.seconds:5.1f} s  error/tol {self.error / self.tol:7.2g}  "
            f"estimate/error {_over(self.estimate, self.error):7.2g}"
            f"{'  error/bar:' * bool(bars)}{bars}{'  WRONG' * self.is_wrong}"
        )
        return "\n".join([line, *self.failures])


def _over(a, b):
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(a, b)


def true_error(case, solution):
    """The worst field's RMS error over its standard deviation, which is what `tol` bounds."""
    points, weights = quadrature.interior(case.patches)
    found, errors = solution(**case.coordinates(points)), []
    for name, field in case.fields.items():
        exact = at_points(field)(points)
        gaps = found[name] - exact, exact - np.average(exact, axis=0, weights=weights)
        error, deviation = (np.sqrt(np.sum(weights @ abs(gap) ** 2)) for gap in gaps)
        errors.append(error / deviation)
    return float(np.max(errors))


def _flux(case, solution, point):
    fn, exact, where = case.flux
    return solution.integrate(fn, where), exact(), solution.error.integrate(fn, where)


def _peak(case, solution, point):
    found = solution.maximum(case.peak.fn)
    return found.value, case.peak.exact(), found.error


def _point(case, solution, point):
    at = case.coordinates(point[None])
    return solution(**at)["u"], at_points(case.fields["u"])(point[None]), solution.error(**at)["u"]


def _failure(what, error):
    return f"      {what}: {traceback.format_exception_only(error)[-1].strip()}"


def measure(seed, with_bars=True):
    """An exception is recorded, and counts against the solver."""
    score = Score(seed)
    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            case, score.tol, point = draw(seed)
            began = time.perf_counter()
            solution = pinn.solve(case.problem, tol=score.tol, max_time=MAX_TIME, progress=False)
            score.seconds, score.space = time.perf_counter() - began, solution.stats["space"]
            score.error, score.estimate = true_error(case, solution), float(solution.error_estimate)
            score.status = solution.status
        except Exception as error:
            score.failures.append(_failure("solve", error))
            return score
        for name, ask in zip(QUANTITIES, (_flux, _peak, _point), strict=True) if with_bars else ():
            try:
                found, exact, bar = ask(case, solution, point)
                parts = np.ravel(found) - np.ravel(exact), bar, exact
                score.bars[name] = tuple(float(np.linalg.norm(np.ravel(part))) for part in parts)
            except Exception as error:
                score.failures.append(_failure(name, error))
    return score


def _share(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / max(len(flags), 1):.1%})"


def summary(scores, with_bars=True):
    """Yields lines. Every solution has its estimate and bars judged, converged or not."""
    wrong = sorted(score.seed for score in scores if score.is_wrong)
    yield f"Converged with an error over 2 × tol: {len(wrong)} {wrong or ''}"
    yield f"Converged: {_share([score.converged for score in scores])}"
    solved = [score for score in scores if score.status != "raised"]
    judged = [s for s in solved if not (s.error < ROUNDING and s.estimate < ROUNDING)]
    close = [s.error / 2 <= s.estimate <= 2 * s.error for s in judged]
    yield (
        f"Estimate within 2× of the error: {_share(close)}. Apart from those, both are under "
        f"{ROUNDING:.0e} in {len(solved) - len(judged)}, and {len(scores) - len(solved)} raised."
    )
    for name in QUANTITIES if with_bars else ():
        rows = [score.bars.get(name, (np.nan,) * 3) for score in solved]
        judged = [row for row in rows if not np.max(row[:2]) < ROUNDING * row[2]]
        ratios = [_over(bar, error) for error, bar, _ in judged]
        median = np.median([ratio for ratio in ratios if not np.isnan(ratio)] or [np.nan])
        yield (
            f"{name.capitalize()}: error ≤ 2 × bar in {_share([r >= 0.5 for r in ratios])}, median "
            f"bar/error {median:.2g}. Apart from those, both are under {ROUNDING:.0e} of the value "
            f"in {len(rows) - len(judged)}."
        )
