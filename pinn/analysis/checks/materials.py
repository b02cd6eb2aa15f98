"""Mistakes in a problem of several subdomains."""

import numpy as np

from ...core.errors import ProblemError, warn
from ...problem.lowering.interfaces import gaps
from ...problem.lowering.orders import order_along
from ...problem.lowering.placement import fields_here, trial_points
from ..structure import Structure
from .dependence import probe_at

EXAMPLE = "Interface(a, b, lambda u1, u2: [u1 - u2, k1 * dn(u1) - k2 * dn(u2)])"
SPLIT = "Give each material its own field, as in Field('u1', where=a), and join them with "


def check_materials(structure: Structure) -> None:
    problem, groups = structure.problem, structure.system.groups
    for group in groups:
        if group.kind == "interface" and not problem.subdomains:
            raise ProblemError(
                f"{group.names[0]}: no field has where=, so all are smooth across it and nothing "
                f"can jump or kink. {SPLIT}{EXAMPLE}."
            )
    if not structure.system.is_divided:
        return
    _check_smooth_fields(structure)
    if any(group.kind in ("data", "penalty") for group in groups):
        return  # these stand in for equations and conditions
    _check_covered(structure)
    for gap in gaps(structure.system):
        if gap.is_sure:
            raise ProblemError(
                f"Too few conditions at the edge of the subdomain of {' and '.join(gap.fields)}, "
                f"as at {problem.domain.describe(gap.point)}: the equations take {gap.needed} and "
                f"have {gap.given}, so many solutions fit. Conduction, for one, takes the value "
                f"and the flux: {EXAMPLE}."
            )


def _check_covered(structure: Structure) -> None:
    problem, equations = structure.problem, structure.system.equations
    for field, axes in problem.axes.items():
        own = [g.domain for g in equations if field in fields_here(problem, g.expression)]
        if own and set(problem.domain.space) <= set(axes):
            points = trial_points(problem, problem.domain_of(field).interior())
            for point in points[~np.any([domain.contains(points) for domain in own], axis=0)][:1]:
                raise ProblemError(
                    f"No equation speaks of {field} at {problem.domain.describe(point)}, so "
                    "nothing determines it there. Add an Equation(fn, where=...) for that part, "
                    f"or confine the field with Field({field!r}, where=...)."
                )


def _check_smooth_fields(structure: Structure) -> None:
    """One field with two conductivities has a solution, but not one that conserves the flux."""
    problem, equations, space = (
        structure.problem,
        structure.system.equations,
        structure.problem.domain.space,
    )
    probe = probe_at(
        structure.probe, dict.fromkeys(range(len(equations)), structure.probe.samples[0])
    )
    responses = probe(
        probe.jets(structure.scales.offset, 0 * structure.scales.scale), problem.values
    )
    for field in problem.axes:
        sizes = []
        for group, response in zip(equations, responses, strict=False):
            orders = group.expression.orders
            second = [sum(order_along(order, a, space) for a in space) > 1 for order in orders]
            slopes = response.by_jet[:, :, :, np.array(second, bool)][..., problem.columns[field]]
            if group.domain is not problem.domain_of(field) and slopes.any():
                sizes.append(np.abs(slopes).reshape(len(slopes), -1).max(axis=1))
        if any((np.abs(size - sizes[0]) > 1e-6 * size).all() for size in sizes[1:]):
            warn(
                f"The coefficient of the highest derivatives of {field} differs between "
                f"subdomains, but {field} is smooth across them, so the flux is not conserved. "
                f"{SPLIT}{EXAMPLE}."
            )
