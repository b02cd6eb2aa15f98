"""What a body of revolution would take otherwise than it is meant."""

import re

import numpy as np

from ...core.errors import ProblemError
from ...problem.lowering.axis import axis_points, is_on_axis_alone
from ..probe import POINTS
from ..structure import Structure
from .dependence import probe_at

NEAR = 1e-7  # of the radius
SLACK = 1e-3
VECTORS = re.compile(r"[uvwabefhj]|vel\w*|disp\w*", re.IGNORECASE)  # their usual names


def check_axis(structure: Structure) -> None:
    if structure.problem.domain.radius is not None:
        _check_vectors(structure)
        _check_walls(structure)
        _check_exponents(structure)


def _check_vectors(structure: Structure) -> None:
    """An array whose entries no derivative couples may as well be several concentrations."""
    problem, groups = structure.problem, structure.system.equations
    radius, enters = problem.inputs[problem.domain.radius or 0], []
    for group, response in zip(groups, structure.responses, strict=False):
        in_space = [bool(set(o) & set(problem.domain.space)) for o in group.expression.orders]
        enters.append(response.by_jet[:, :, :, in_space].any(axis=(0, 2, 3)))  # [row, output]
    for names in sorted(set[tuple[str, ...]]().union(*(g.graph.vector_fields for g in groups))):
        parts = [problem.columns[name].T for name in names]
        columns = np.vstack(parts if names[1:] else list(parts[0]))  # [entry, real or imaginary]
        is_coupled = (np.vstack(enters)[:, columns].any(axis=2).sum(axis=1) > 1).any()
        if is_coupled or VECTORS.fullmatch(names[0]) and not names[1:]:
            continue
        if not names[1:]:
            name = names[0]
            raise ProblemError(
                f"{name} may be a vector, whose radial entry has a hoop term, or several scalars, "
                f"which have none. For scalars write jax.vmap(laplacian)({name}), or use a field "
                f"each. For a vector list its entries, as in laplacian([{name}[0], {name}[1]])."
            )
        if not any(name[0] in "uvw" or name.endswith(radius) for name in names):
            raise ProblemError(
                f"[{', '.join(names)}] may be a vector, whose radial entry has a hoop term, or "
                "several scalars, which have none. For scalars apply the operator to each. For a "
                f"vector end its radial entry's name in {radius}, as in B{radius}."
            )


def _check_walls(structure: Structure) -> None:
    """Conditions on the axis are left out, so they cannot stand in for all the others."""
    problem, groups = structure.problem, structure.system.groups
    radius, time = problem.domain.radius, problem.domain.time
    others = (g for g in groups if g.kind != "interior" and time not in g.region.fixed)
    if any(others) or (radius, radius) not in groups[0].expression.orders:
        return
    for name, term in problem.terms.items():
        if is_on_axis_alone(problem, term):
            raise ProblemError(
                f"{name} is on the axis, where a condition moves nothing, and no wall has one. Add "
                "that. To integrate outwards from the axis, solve on the plain section."
            )


def _check_exponents(structure: Structure) -> None:
    """Near the axis an equation of the second order is u″ + b u′/r + c u/r² = 0, with solutions rᵐ
    where m² + (b − 1) m + c = 0 (Frobenius). Finiteness must rule out one of the two.
    """
    problem, radius = structure.problem, structure.problem.domain.radius
    for g, group in enumerate(structure.system.equations):
        orders = group.expression.orders
        if not group.domain.has_axis or radius is None or (radius, radius) not in orders:
            continue
        if not len(points := axis_points(group.domain)[0]):
            continue
        points = np.resize(points, (POINTS, points.shape[1]))
        points[:, radius] = r = NEAR * problem.domain.upper[radius]
        probe, scales = probe_at(structure.probe, {g: (points, 0 * points)}), structure.scales
        # Fields all but at rest, or what is not linear in u/r would swamp the rest.
        jets = probe.jets(scales.offset, NEAR**2 * scales.scale)
        by_jet = probe(jets, structure.varied_parameters(0.3))[g].by_jet.sum(axis=2)
        slopes = dict(zip(orders, np.moveaxis(by_jet, 2, 0), strict=True))
        value, first, second = (slopes.get((radius,) * k, 0 * by_jet[:, :, 0]) for k in range(3))
        is_higher = [own.any(axis=0) for order, own in slopes.items() if len(order) > 2]
        is_own = second.all(axis=0) & ~np.any([0 * second[0], *is_higher], axis=(0, 2))[:, None]
        b, c = first * r / second, value * r**2 / second
        is_open = (b < 1 - SLACK) & (c > -SLACK) & ((1 - b) ** 2 > 4 * c)
        is_alone = is_own.sum(axis=1, keepdims=True) == 1
        for row, output in np.argwhere(is_open.all(axis=0) & is_own & is_alone):
            name, label = problem.outputs[output], problem.inputs[radius]
            raise ProblemError(
                f"{group.rows[row]}: it would need a condition for {name} on the axis, which takes "
                f"none. A term such as d({name}, {label}) / {label} may be missing, which "
                "laplacian and div supply. For a stream function ψ, solve for ψ / r, whose curl is "
                "the flow. Or solve on the plain section, with a condition on its side."
            )
