"""Conditions on the axis of a body of revolution.

A line has no area, so they move nothing. They are left out, and checked against the solution.
"""

import dataclasses

import numpy as np

from ...geometry import Domain
from .. import terms
from ..problem import Problem
from .selection import TRIALS, Selection

POINTS = 128


def axis_points(domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """Even points of the axis where that is in the domain, and the normals of the section."""
    ((axis, sign),) = domain.axis_sides
    points = domain.box().section({axis: 0.0}).spread(POINTS, len(domain.axes))[0]
    points = points[domain.contains(points)]
    return points, np.zeros_like(points) + sign * np.eye(len(domain.axes))[axis]


def is_on_axis_alone(problem: Problem, term: terms.Term) -> bool:
    domain = problem.domain
    if domain.has_axis and isinstance(term, terms.Point):
        # At a single point, or with unknowns, it may be there to fix a constant.
        is_line = len(domain.axes) > 1 and not (problem.unknowns or problem.laws)
        return is_line and domain.fix(term.at) == {domain.radius: 0}
    if not (domain.has_axis and isinstance(term, terms.PrescribedOnBoundary | terms.Boundary)):
        return False
    if not callable(term.where):
        names = _names(term.where)
        return bool(names) and all(name in domain.axis_names for name in names)
    selection = Selection(problem, term.where)
    walls = selection.faces.spread(selection.faces.count or TRIALS, len(domain.axes))
    return not any(selection.chooses(*walls)) and any(selection.chooses(*axis_points(domain)))


def stated_on_axis(problem: Problem, term: terms.Term) -> tuple[np.ndarray, np.ndarray] | None:
    """The points and normals, if a condition names the axis or selects nothing else."""
    domain, where = problem.domain, getattr(term, "where", None)
    if isinstance(term, terms.Point) and is_on_axis_alone(problem, term):
        return axis_points(domain)
    if not (domain.has_axis and isinstance(term, terms.PrescribedOnBoundary | terms.Boundary)):
        return None
    points, normals = axis_points(domain)
    if callable(where) and is_on_axis_alone(problem, term):
        chosen = Selection(problem, where).chooses(points, normals)
    elif named := [name for name in _names(where) if name in domain.axis_names]:
        section = [dataclasses.replace(axis, is_radius=False) for axis in domain.axes]
        chosen = Domain(section, domain.solid).boundary(named).holds(points, normals)
    else:
        return None
    return (points[chosen], normals[chosen]) if chosen.any() else None


def _names(where: terms.Where) -> list[str]:
    if isinstance(where, str):
        return [where]
    return list(where) if isinstance(where, list | tuple) else []
