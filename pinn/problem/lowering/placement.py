"""Where a term holds, when equations or fields belong to subdomains."""

import copy
from collections.abc import Collection, Iterable, Sequence

import jax.numpy as jnp
import numpy as np

from ...core.errors import ProblemError
from ...geometry import Domain, Region
from ...notation.expression import Coordinate, Expression, Read
from .. import terms
from ..data import Data
from ..problem import Problem
from .axis import is_on_axis_alone
from .observations import observed_fields
from .rows import rows_of
from .scope import Scope, call, flat_residual
from .selection import Selection

TRIALS = 2048


def placed(problem: Problem, term: terms.Term) -> list[tuple[terms.Term, Domain]]:
    """The term and its domain. Values for fields of several subdomains make a term for each."""
    if is_on_axis_alone(problem, term):
        return []
    if isinstance(term, terms.Equation) and term.where is not None:
        return [(term, problem.piece(term.where))]
    if not problem.subdomains or isinstance(term, terms.Interface | Data):
        return [(term, problem.domain)]
    if not isinstance(term, terms.Prescribed):
        return [(term, _home(problem, term))]
    keys: dict[Domain, list[str]] = {}
    for key in term.values:
        keys.setdefault(_home(problem, _only(term, [key])), []).append(key)
    return [(_only(term, own), domain) for domain, own in keys.items()]


def _only(term: terms.Prescribed, keys: Sequence[str]) -> terms.Prescribed:
    part = copy.copy(term)
    part.values = {key: term.values[key] for key in keys}
    return part


def _home(problem: Problem, term: terms.Term) -> Domain:
    scope = Scope(problem, on_boundary=True)
    if not isinstance(term, terms.Integral):
        rows = rows_of(problem, term)
        node = scope.add(lambda names: flat_residual(rows(names)))
        return common_domain(problem, fields_here(problem, scope.expression(node)), problem.domain)
    node = scope.add(lambda names: jnp.asarray(call(term.fn, names)))
    return common_domain(problem, fields_here(problem, scope.expression(node)))


def common_domain(
    problem: Problem, fields: Collection[str], default: Domain | None = None
) -> Domain:
    """That one of the fields' domains in which they all exist."""
    own = [problem.subdomains[field] for field in problem.subdomains if field in fields]
    if len(set(own)) < 2:
        return own[0] if own else problem.domain
    for domain in own:
        points = trial_points(problem, domain.interior())
        if all(other.contains(points).all() for other in own):
            return domain
    if default is None:
        names = " and ".join(field for field in problem.subdomains if field in fields)
        raise ProblemError(f"{names} exist in different subdomains. Integrate each by itself.")
    return default


def fields_here(problem: Problem, expression: Expression) -> list[str]:
    """Those that are read at the point's own place in space."""
    nodes = expression.nodes
    found = (
        read.field
        for read, site, *_ in nodes
        if isinstance(read, Read)
        if all(nodes[site[axis]].source == Coordinate(axis) for axis in problem.domain.space)
    )
    return list(dict.fromkeys(found))


def trial_points(problem: Problem, region: Region) -> np.ndarray:
    return region.spread(region.count or TRIALS, len(problem.inputs))[0]


def require_present(problem: Problem, fields: Iterable[str], points: np.ndarray, fix: str) -> None:
    for field in filter(problem.subdomains.__contains__, fields):
        for point in points[~problem.subdomains[field].contains(points)][:1]:
            raise ProblemError(
                f"it uses {field} at {problem.domain.describe(point)}, which is outside the "
                f"subdomain of {field}. {fix}"
            )


def require_observed_present(
    problem: Problem, data: Data, fields: Sequence[str], region: Region
) -> None:
    points, tags = region.spread(region.count or 0, len(problem.inputs))
    present, fix = np.split(tags, 2, axis=1)[1] > 0, "Drop the row, or mark that value NaN."
    if data.fn:
        return require_present(problem, fields, points[present.any(axis=1)], fix)
    first = 0
    for field in observed_fields(problem, data):
        last = first + problem.columns[field].size
        require_present(problem, [field], points[present[:, first:last].any(axis=1)], fix)
        first = last


def touched(problem: Problem, where: terms.Where, domain: Domain) -> terms.Where:
    """Of the named parts, those that a subdomain touches."""
    if domain is problem.domain or not isinstance(where, str | list | tuple):
        return where
    Selection(problem, where)  # refuses a wrong name
    names = [where] if isinstance(where, str) else where
    if kept := [name for name in names if name in domain.parts]:
        return kept
    raise ProblemError(
        f"the subdomain of its field ({domain}) does not touch {', '.join(names)}. Name the field "
        "that exists there, or use Interface for a condition between subdomains."
    )


def periodic_axes(problem: Problem, term: terms.Term) -> set[int]:
    """The axes across which none of the term's fields has a boundary."""
    named = term.values if isinstance(term, terms.Prescribed) else problem.axes
    fields = [field for field in named if field in problem.axes] or list(problem.axes)
    repeated = set[int]().union(*problem.periodic.values())
    bounded = {
        axis
        for field in fields
        for axis in set(problem.axes[field]) - problem.periodic[field]
        if axis not in repeated or problem.ends_reached(field, axis)
    }
    return set(problem.domain.space) - bounded


def selection_of(
    problem: Problem, term: terms.PrescribedOnBoundary | terms.Boundary, domain: Domain
) -> Selection:
    where = touched(problem, term.where, domain)
    return Selection(problem.confined(domain), where, periodic_axes(problem, term))
