"""Numbers that a solve is to find within its tolerance."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from ..notation.expression import Read, Tag
from ..problem.lowering import Group, Scope, Selection, blame
from ..problem.lowering.scope import Names, call, flat_residual
from ..problem.problem import Problem
from ..problem.terms import Where, require_function
from .extents import meant
from .points import gather_points, normals_at, periodic_axes, require_coordinates
from .result import Result

MOST_ENTRIES = 16  # of one goal, each of which takes an adjoint


class Goal:
    """A number, such as a drag or a heat flow, whose relative error `tol` is to bound too.

    It is what `solution.integrate(fn, where, **coordinates)` gives, or the value of `fn` at a point
    if every coordinate is given. Its value appears in `solution.goals`, and its relative error in
    `solution.error_estimates`.

    Args:
        fn: A function of one point. It may return up to 16 entries, which are judged together.
        where: A boundary part, a list of parts, a predicate or a subdomain to integrate over. Left
            out, it is the whole interior.
        **coordinates: One number for each coordinate to hold fixed.

    Example:
        ```python
        outflow = pinn.Goal(lambda u: -dn(u), "x_max")
        solution = pinn.solve(problem, goals={"outflow": outflow})
        print(solution.goals["outflow"], solution.error_estimates["outflow"])
        ```
    """

    def __init__(self, fn: Callable[..., Any], /, where: Where = None, **coordinates: Any) -> None:
        self.fn = require_function("The quantity of Goal(fn, where)", fn)
        self.where, self.coordinates = where, coordinates


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """A goal, lowered for a problem."""

    goal: Goal
    group: Group  # whose rows are its real entries
    fixed: dict[int, float]
    point: tuple[np.ndarray, np.ndarray] | None  # and the normal there, if it is no integral

    @classmethod
    def of(
        cls, problem: Problem, name: str, goal: Goal, complete: Callable[[Names], Names] = dict
    ) -> "Target":
        """`complete` adds the names that the problem has put in."""

        def entries(names: Names) -> jax.Array:
            if isinstance(value := call(goal.fn, complete(names)), Mapping):
                raise ProblemError("it returns a dict. Make a Goal of each entry.")
            return flat_residual(1.0 * jnp.asarray(value))

        scope, given = Scope(problem, bool(problem.domain.space)), goal.coordinates
        expression = scope.expression(output := scope.add(entries))
        sources = [node.source for node in expression.nodes]
        fields = {source.field for source in sources if isinstance(source, Read)}
        if expression.shapes[0][0] > MOST_ENTRIES:
            raise ProblemError(f"it has more than {MOST_ENTRIES} entries. Make several Goals.")
        fixed, (domain, where) = problem.domain.fix(given), meant(problem, fields, goal.where)
        require_coordinates(domain, given, domain.ranges)
        point = selection = None
        if len(fixed) == len(domain.axes) and where is None:
            place = gather_points(problem, given, fields)[0]
            if problem.absent(place)[0, [problem.columns[f].flat[0] for f in fields]].any():
                raise ProblemError("the point is outside the subdomain of its field. Move it.")
            point = place, normals_at(domain, place) if Tag() in sources else 0 * place
        elif where is not None:
            selection = Selection(problem.confined(domain), where, periodic_axes(problem))
            if not selection.faces.section(fixed).pieces:
                raise ProblemError("the part already fixes a coordinate that is given. Drop that.")
        elif Tag() in sources:
            raise ProblemError("only a boundary has a normal. Name the part, as in where='x_min'.")
        region = selection.region() if selection else domain.interior()
        place_of = region, domain, selection, (), scope.graph, (output,)
        return cls(goal, Group("goal", (name,), expression, *place_of), fixed, point)

    def value(self, result: Result, correction: np.ndarray | None = None) -> Any:
        """With a `correction` of its real entries added."""
        value = self._asked(result)
        if correction is not None:
            parts = correction.reshape(-1, *np.shape(value))
            value = value + (parts[0] + 1j * parts[1] if np.iscomplexobj(value) else parts[0])
        return value if np.ndim(value) else value.item()

    def error(self, result: Result) -> float:
        """The numerical one, of all its entries together."""
        return float(np.linalg.norm(self._asked(dataclasses.replace(result.error, band_map=None))))

    def _asked(self, source: Any) -> np.ndarray:
        fn, where, given = self.goal.fn, self.goal.where, self.goal.coordinates
        found = source.evaluate(fn, **given) if self.point else source.integrate(fn, where, **given)
        return np.asarray(found)[()]


def targets_of(problem: Problem, goals: Any) -> dict[str, Target]:
    found = {}
    is_dict = isinstance(goals, Mapping) and all(isinstance(name, str) for name in goals)
    if not is_dict or not all(isinstance(goal, Goal) for goal in goals.values()):
        raise ProblemError("goals must be a dict of Goals by name, as {'heat': Goal(fn, 'wall')}.")
    for name, goal in goals.items():
        with blame(f"Goal {name!r}"):
            if name in problem.axes or name in problem.parameters:
                raise ProblemError("a field or a parameter has that name too. Rename the goal.")
            found[name] = Target.of(problem, name, goal)
    return found
