"""`reference`: from a stated problem to its classical solution."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ..analysis.optimality import optimality_system
from ..core.errors import ConvergenceWarning, ProblemError, choices, require_positive, warn
from ..core.precision import precision
from ..geometry import Domain
from ..problem.data import Data
from ..problem.lowering import blame
from ..problem.problem import Problem, require_problem
from ..problem.terms import Minimize, Penalty
from ..results.result import Result
from .evolution import Evolution
from .refinement import refine
from .result import Reference
from .start import state_of


def reference(
    problem: Problem,
    *,
    parameters: Mapping[str, Any] | Result | None = None,
    until: float | None = None,
    tol: float = 1e-8,
) -> Reference:
    """Solve an initial-value problem without a network, to check a solution or to forecast.

    It takes ordinary equations, and partial ones in time on one interval of space. The method is
    collocation in space and Radau IIA in time. `Data` and penalties are ignored.

    Args:
        problem: The problem to solve.
        parameters: Values by name, in place of the problem's. Each `Unknown`, `Range` and
            `RandomFunction` needs one. A `Solution` gives what it inferred, and any part of the
            starting state that no condition states.
        until: The time to stop at, which may lie past the end of the domain.
        tol: The root-mean-square error to reach, over each field's standard deviation. It is
            estimated by refinement, and missing it issues a `ConvergenceWarning`.

    Returns:
        A result that is called like a `Solution`.

    Example:
        ```python
        forecast = pinn.reference(problem, until=2.0)
        print(forecast(x=0.5, t=2.0)["u"], forecast.error_estimate)
        ```
    """
    require_problem(problem)
    if any(isinstance(term, Minimize) for term in problem.conditions):
        raise ProblemError(
            "reference: it steps forward in time, and cannot find the control that Minimize asks "
            "for. Use pinn.solve, or state the problem with a given control."
        )
    if sizes := problem.shape_parameters:
        with blame("reference"):
            values = _values(problem, parameters)
        problem = problem.given({name: values[name] for name in sizes})
    problem = optimality_system(problem)
    if not problem.domain.is_box:
        raise ProblemError(
            f"reference: it solves on a Time, or on a Box of one interval times a Time, and not on "
            f"{problem.domain}. Use pinn.solve."
        )
    if problem.domain.has_axis:
        raise ProblemError(
            "reference: its grid has a point on the axis, where an Axisymmetric problem has no "
            "condition. Use pinn.solve."
        )
    tol = require_positive("tol", tol)
    with precision("float64"), blame("reference"):
        values = _values(problem, parameters)
        evolution = Evolution.of(_restated(problem, problem.domain, values))
        if until is not None:
            evolution = Evolution.of(_restated(problem, _extended(evolution, until), values))
        known = state_of(parameters, evolution) if isinstance(parameters, Result) else None
        trajectory, errors = refine(evolution, tol, known)
    worst = max(errors.values())
    if worst > tol:
        warn(
            f"reference: the estimated error is {worst:.1e}, above tol = {tol:.1e}, and refining "
            "further is out of reach. Jumps, kinks and chaos have this effect. Loosen tol, or "
            "shorten the interval with until=.",
            ConvergenceWarning,
        )
    return Reference(evolution.problem, errors, worst <= tol, evolution, trajectory)


def _values(problem: Problem, given: object) -> dict[str, Any]:
    if isinstance(given, Result):
        given = {name: v for name, v in given.parameters.items() if name in problem.parameters}
    if not isinstance(given, Mapping | None):
        raise ProblemError(f"parameters must be a dict of values or a Solution, not {given!r}.")
    for name in given or {}:
        if name not in problem.parameters:
            raise ProblemError(f"{name!r} is not a parameter. {choices(name, problem.parameters)}")
    values = problem.parameters | dict(given or {})
    return values | {
        name: own.standing_for(values[name]) for name, own in problem.functions.items()
    }


def _restated(problem: Problem, domain: Domain, values: Mapping[str, Any]) -> Problem:
    conditions = [term for term in problem.conditions if not isinstance(term, Data | Penalty)]
    fields = [
        dataclasses.replace(f, of=f.of and [name for name in f.of if name not in problem.ranges])
        for f in problem.fields
    ]
    restated = problem.replace(
        domain=domain, fields=fields, conditions=conditions, parameters=values
    )
    for name, span in restated.ranges.items():
        raise ProblemError(
            f"{name!r} is a Range, and one value is solved for at a time. Choose it, as in "
            f"parameters={{{name!r}: {_shown(span.lower)}}}."
        )
    for name in restated.functions:
        raise ProblemError(
            f"{name!r} is a RandomFunction, and one member is solved for at a time. Choose it, as "
            f"in parameters={{{name!r}: problem.draw({name!r})}}."
        )
    for name in [*restated.unknowns, *restated.laws]:
        raise ProblemError(
            f"the unknown {name!r} has no value. Pass parameters=solution to use what a solve "
            f"inferred, or parameters={{{name!r}: value}}."
        )
    return restated


def _shown(value: float | tuple[float, ...]) -> str:
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, tuple) else f"{value:g}"


def _extended(evolution: Evolution, until: Any) -> Domain:
    axes, start = list(evolution.problem.domain.axes), evolution.start
    number = isinstance(until, Real) or getattr(until, "shape", None) == ()
    if not number or not 0 < (float(until) - start) / evolution.span < math.inf:
        raise ProblemError(
            f"until must be a finite number {'above' if evolution.span > 0 else 'below'} "
            f"{axes[evolution.time].label} = {start:g}, where the conditions hold, not {until!r}."
        )
    lower, upper = sorted([start, float(until)])
    axes[evolution.time] = dataclasses.replace(axes[evolution.time], lower=lower, upper=upper)
    return Domain(axes)
