"""The fields that a solve found, with the verdict on them."""

import dataclasses
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import display
from ..core.errors import by_name
from ..problem.problem import Problem
from ..problem.terms import Where
from ..spaces.model import Model
from . import designs, evaluation, integration
from .balances import Balance
from .bars import Errors
from .confidence import Interval, intervals
from .decisions import Decisions
from .peaks import Peak, figures, peak
from .walls import SIZES


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A `Solution` without its ways out to files and pictures, which are made from this."""

    problem: Problem
    network: Model
    status: str
    message: str
    error_estimates: dict[str, float]
    undetermined: dict[str, str]
    history: dict[str, np.ndarray]
    stats: dict[str, Any]
    standard_errors: dict[str, Any] = dataclasses.field(default_factory=dict)
    correlations: dict[tuple[str, str], float] = dataclasses.field(default_factory=dict)
    decisions: Decisions = Decisions()
    goals: dict[str, Any] = dataclasses.field(default_factory=dict)
    balances: dict[str, Balance] = dataclasses.field(default_factory=dict)
    # From points [n, input] to the estimated error [n, output], in the fields' own units.
    _error_map: Callable[[np.ndarray], np.ndarray] | None = None
    _band_map: Callable[[np.ndarray], np.ndarray] | None = None  # the same, for the standard error
    _unfinished: Any = None  # of a march that was cut short: what `start=` goes on from
    _operator: Any = None  # with a `RandomFunction`: what gives the weights for each member

    @property
    def converged(self) -> bool:
        """Whether the estimated error met `tol`, or a fit reached the noise in its data."""
        return self.status == "converged"

    @property
    def error_estimate(self) -> float:
        """The largest of `error_estimates`; NaN if there are none, as after `tol=None`."""
        return float(np.max([*self.error_estimates.values()] or np.nan))

    @property
    def error(self) -> Errors:
        """The estimated absolute errors of values and integrals, in their own units.

        `solution.error(...)`, `solution.error.evaluate(...)` and `solution.error.integrate(...)`
        take the same arguments as the solution's own call, `evaluate` and `integrate`.
        """
        maps = self._error_map, self._band_map
        return Errors(
            self.problem, self.network, *maps, self.undetermined, self.stats.get(SIZES, ())
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter's value by name, with unknowns as inferred. A law is a module."""
        values = self.problem.stated | self.network.parameters
        return {
            name: v if callable(v) else np.array(v) if np.ndim(v) else np.asarray(v).item()
            for name, v in values.items()
        }

    def confidence_intervals(self, level: float = 0.95) -> dict[str, Interval]:
        """The confidence interval of each unknown number or array.

        It is the value ± Student's t times the standard error, cut off at the unknown's bounds.
        It is infinite if the data do not determine the unknown.

        Args:
            level: The probability that an interval holds the true value.

        Returns:
            The `lower` and `upper` ends, by the unknown's name.
        """
        return intervals(
            self.problem,
            self.parameters,
            self.standard_errors,
            self.error_estimates,
            self.stats,
            self.status,
            level,
        )

    @by_name(lambda self: f"Give the coordinates by name, as in solution({_keywords(self)}).")
    def __call__(self, /, **coordinates: Any) -> dict[str, np.ndarray]:
        """The values of the fields at points.

        Args:
            **coordinates: Numbers or arrays by name, which broadcast together. A `Range` counts as
                a coordinate. If one is left out, so are the fields that depend on it. Points wrap
                around a periodic axis, and are otherwise refused outside the domain.

        Returns:
            An array for each field by name, with the shape of the points. The components of a
                vector come last.

        Example:
            ```python
            u = solution(x=np.linspace(0, 1, 101), t=0.5)["u"]
            ```
        """
        if self.problem.sweeps and designs.is_traced(coordinates):
            return designs.traced_fields(self.problem, self.network, coordinates)
        return evaluation.fields_at(self.problem, self.network, coordinates)

    @by_name(
        lambda self: (
            f"evaluate takes points by name, as in evaluate(fn, {_keywords(self)}). For a profile "
            "along a boundary part, give points that lie on it; dn and normal work there. For the "
            "total over a part, use integrate(fn, part)."
        )
    )
    def evaluate(self, fn: Callable[..., Any], /, **coordinates: Any) -> Any:
        """The values of any expression at points.

        Args:
            fn: A function of one point, written as an equation is. It can use `normal` and `dn`
                where the points lie on the boundary.
            **coordinates: Numbers or arrays by name, which broadcast together. Those that the
                expression does not depend on may be left out.

        Returns:
            An array with the shape of the points and then that of the expression. If `fn` returns
                a list, its entries are stacked; if a dict, the result is a dict.

        Example:
            ```python
            slope = solution.evaluate(lambda u, x: d(u, x), x=[0.0, 0.5], t=0.5)
            ```
        """
        if self.problem.sweeps and designs.is_traced(coordinates):
            return designs.traced(self.problem, self.network, fn, coordinates)
        return evaluation.evaluate(self.problem, self.network, fn, coordinates)

    def integrate(self, fn: Callable[..., Any], /, where: Where = None, **coordinates: Any) -> Any:
        """The integral of an expression over every coordinate that is not given, time included.

        In up to three dimensions the quadrature is adaptive, follows the edges of comparisons such
        as `T > 350`, and warns if it does not settle. In more it is quasi-random.

        Args:
            fn: A function of one point, written as an equation is.
            where: A boundary part, a list of parts or a predicate, as in a condition; `fn` can then
                use `normal` and `dn`. It may also be a subdomain. Left out, it is the whole
                interior. In one dimension a boundary part is a point, of measure one.
            **coordinates: Values to hold fixed. They broadcast, and give one integral each. A
                `Range` is never integrated over, so it needs a value.

        Returns:
            The integral, with the shape of the given coordinates and then that of the expression.

        Example:
            ```python
            totals = solution.integrate(lambda u: u, t=[0.0, 0.5])  # over space, at two times
            flux = solution.integrate(lambda u: dn(u), "x_max")  # through a side, over all time
            ```
        """
        return integration.integrate(self.problem, self.network, fn, where, coordinates)

    def maximum(self, fn: Callable[..., Any], /, where: Where = None, **coordinates: Any) -> Peak:
        """The greatest value of an expression, with its error and its place.

        Args:
            fn: A function of one point that returns one real number.
            where: Boundary parts or a subdomain to search, as for `integrate`. Left out, it is the
                whole domain with its boundary.
            **coordinates: Values to hold fixed, so `t=ts` gives a peak for each time.

        Returns:
            The `value`, its `error` and the place `at`. A peak at a singular point, as of the
                stress at a crack's tip, is `unbounded`.

        Example:
            ```python
            peak = solution.maximum(lambda u: u, t=0.5)
            print(peak.value, "±", peak.error, "at", peak.at["x"])
            ```
        """
        return peak(self.error, fn, where, coordinates, 1)

    def minimum(self, fn: Callable[..., Any], /, where: Where = None, **coordinates: Any) -> Peak:
        """The least value of an expression. The arguments and the result are as for `maximum`."""
        return peak(self.error, fn, where, coordinates, -1)

    def __repr__(self) -> str:
        lines = [f"Solution: {self.status}"]
        lines += [_wrap("  ", line) for line in self.message.splitlines()]
        for title, entries in self._rows().items():
            text = ("; " if title == "undetermined" else ", ").join(entries)
            lines += [_wrap(f"  {title:<17}", text)] if text else []
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        unjudged = self.status in ("finished", "running")
        colour = display.GOOD if self.converged else display.NEUTRAL if unjudged else display.BAD
        rows = {"verdict": self.message.splitlines()} | self._rows()
        return display.summary(f"Solution: {self.status}", rows, colour)

    def _rows(self) -> dict[str, list[str]]:
        values, cost = self.parameters, _cost(self.stats)
        caveats = dict.fromkeys(self.undetermined, " apart from what is undetermined")
        return {
            "estimated error": [
                f"{n} {e:.1e}{caveats.get(n, '')}" for n, e in self.error_estimates.items()
            ],
            "undetermined": [f"{n}: {what}" for n, what in self.undetermined.items()],
            "inferred": [
                f"{n} = {_measured(values[n], self.standard_errors.get(n, 0.0))}"
                for n in self.problem.unknowns
            ],
            "goals": [
                f"{n} = {_measured(v, self.error_estimates.get(n, 0) * self.stats['spreads'][n])}"
                for n, v in self.goals.items()
            ],
            "cost": [cost] if cost else [],
        }


def _keywords(solution: Result) -> str:
    return ", ".join(f"{name}=..." for name in solution.problem.domain.coordinates)


def _measured(value: Any, error: Any) -> str:
    """With its standard error, if it has one, and as many digits as that makes good."""
    if not np.any(error):
        return figures(value)
    with np.errstate(all="ignore"):
        digits = np.floor(np.log10(np.abs(value))) - np.floor(np.log10(np.abs(error))) + 2
    known = np.asarray(digits)[np.isfinite(digits)]
    most = int(np.clip(known.max(), 2, 15)) if known.size else 6
    return f"{figures(value, most)} ± {figures(error, 2)}"


def _wrap(start: str, text: str) -> str:
    indent = " " * len(start)
    return textwrap.fill(
        text, 100, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )


def _cost(stats: dict[str, Any]) -> str:
    forms = {
        "steps": "1 step" if stats.get("steps") == 1 else "{:,} steps",
        "time": "{:.1f} s",
        "compile_time": "{:.1f} s of it compiling",
        "weights": "{:,} weights",
    }
    return ", ".join(form.format(stats[key]) for key, form in forms.items() if key in stats)
