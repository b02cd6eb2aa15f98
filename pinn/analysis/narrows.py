"""The narrow features of a whole problem, and what of them no solve can see."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.errors import ProblemError
from ..geometry import Patches
from ..notation.expression import Expression
from ..problem.lowering import Group, Scope, blame
from ..problem.lowering.scope import call
from ..problem.problem import Problem
from .features import Features, opaque_function, survey


def features_of(problem: Problem, groups: Sequence[Group]) -> Features:
    found = [part for group in _spread(groups) for part in _of_group(problem, group)]
    return Features.joined(found, len(problem.inputs))


def blind_spot(problem: Problem, groups: Sequence[Group], features: Features) -> str | None:
    """Why no estimate can be trusted, as a clause."""
    for group in _spread(groups):
        for name, expression in group.terms.items():
            if operation := opaque_function(expression):
                return (
                    f"{name} passes the coordinates through JAX's {operation}, which cannot be "
                    "bounded, so a narrow feature could hide anywhere. Write it with jax.numpy, "
                    "or tabulate it with pinn.Table"
                )
    for i in np.flatnonzero(~features.is_resolved)[:1]:
        return (
            f"{described(problem, features, i)}, which is too fine, or one of too many, to "
            "resolve. Widen it, or state it as a subdomain or an Interface"
        )
    return None


def described(problem: Problem, features: Features, i: int) -> str:
    domain, lower, upper = problem.domain, features.lower[i], features.upper[i]
    shares = (upper - lower) / (domain.upper - domain.lower)
    return (
        f"a term has a feature near {domain.describe((lower + upper) / 2)}, of about "
        f"{shares[shares > 0].min():.0e} of the domain's width"
    )


def _spread(groups: Sequence[Group]) -> Iterator[Group]:
    """Those that hold on more than a list of points."""
    return (group for group in groups if not group.region.count)


def _of_group(problem: Problem, group: Group) -> Iterator[Features]:
    domain, region = group.domain, group.selection.faces if group.selection else group.region
    if isinstance(region, Patches):
        boxes = list(zip(region.lower, region.upper, strict=True))
    else:
        boxes = [(domain.lower.copy(), domain.upper.copy())]
        for axis, place in region.fixed.items():
            boxes[0][0][axis] = boxes[0][1][axis] = place
    inside = None if domain.is_box else domain.contains
    for expression, (lower, upper) in itertools.product(_expressions(problem, group), boxes):
        found = survey(expression, problem.values, lower, upper, inside)
        if inside and group.kind in ("boundary", "interface") and len(found.lower):
            found = Features(*(own[_touch_a_wall(group, found)] for own in found))
        yield found


def _expressions(problem: Problem, group: Group) -> Iterator[Expression]:
    """Its terms, and its predicate unless that is in plain Python."""
    yield group.expression
    if group.selection and group.selection.predicate:
        scope = Scope(problem, on_boundary=True)
        with contextlib.suppress(ProblemError), blame("where"):
            yield scope.expression(scope.add(functools.partial(call, group.selection.predicate)))


def _touch_a_wall(group: Group, found: Features) -> np.ndarray:
    """One that spans the whole of an axis is taken to."""
    domain, sizes = group.domain, found.upper - found.lower
    in_space = np.isin(np.arange(sizes.shape[1]), domain.space)
    grid = np.array(list(itertools.product(*[(-1, 0, 1) if own else (0,) for own in in_space])))
    points = (found.lower + sizes / 2)[:, None] + grid * sizes[:, None]
    is_in = domain.contains(points.reshape(-1, sizes.shape[1])).reshape(len(sizes), -1)
    spans = (2 * sizes > domain.upper - domain.lower)[:, in_space].any(axis=1)
    return np.asarray(spans | (group.kind == "interface") | is_in.any(1) & ~is_in.all(1))
