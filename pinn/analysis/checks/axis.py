"""What a body of revolution would take otherwise than it is meant."""

import itertools
import re

import numpy as np

from ...core.errors import ProblemError
from ...notation.components import HOOP_NAMES
from ...problem.lowering.axis import axis_points, is_on_axis_alone
from ..probe import POINTS
from ..structure import Structure
from .dependence import probe_at

NEAR = 1e-7  # of the radius
SLACK = 1e-3


def check_axis(structure: Structure) -> None:
    if structure.problem.domain.radius is not None:
        _check_vectors(structure)
        _check_walls(structure)
        _check_exponents(structure)


def _check_vectors(structure: Structure) -> None:
    """A short array may as well be several concentrations, unless the problem shows that not."""
    problem, groups = structure.problem, structure.system.equations
    space, radius = problem.domain.space, problem.domain.radius or 0
    labels = [problem.inputs[axis] for axis in space]
    endings = [*labels, f"(?:{'|'.join(HOOP_NAMES)})"][:2]
    for names in sorted(set[tuple[str, ...]]().union(*(g.graph.vector_fields for g in groups))):
        if re.fullmatch(rf"(\w+){endings[0]} \1{endings[1]}( \w+)?", " ".join(names)):
            continue
        parts = [problem.columns[name].T for name in names]
        columns = np.vstack(parts if names[1:] else list(parts[0]))  # [entry, real or imaginary]
        if _has_directions(structure, columns) or _is_odd(structure, columns[space.index(radius)]):
            continue
        if names[1:]:
            subject, scalars = f"[{', '.join(names)}]", "apply the operator to each"
            own = ", ".join(f"u_{label}" for label in [*labels, "theta", "z"][: len(names)])
            vector = f"name its entries by their directions, as in [{own}]"
        else:
            subject, scalars = names[0], f"write jax.vmap(laplacian)({names[0]}), or a field each"
            own = ", ".join(f"{subject}[{i}]" for i in range(len(columns)))
            vector = f"list its entries under grad or laplacian, as in laplacian([{own}])"
        raise ProblemError(
            f"{subject} may be a vector, whose radial entry has a hoop term, or several scalars, "
            f"which have none. For scalars {scalars}. For a vector {vector}."
        )


def _has_directions(structure: Structure, columns: np.ndarray) -> bool:
    """Whether an equation takes two entries along different axes, as a divergence or a stress does.

    Where species diffuse into each other, the derivatives of one are among those of the other.
    """
    space = set(structure.problem.domain.space)
    for group, response in zip(structure.system.equations, structure.responses, strict=False):
        in_space = [bool(set(order) & space) for order in group.expression.orders]
        enters = np.asarray(response.by_jet[:, :, :, in_space][..., columns].any(axis=(0, 2, 5)))
        for a, b in itertools.combinations(np.moveaxis(enters, 2, 0), 2):  # [row, order]
            if ((a & ~b).any(axis=1) & (b & ~a).any(axis=1)).any():
                return True
    return False


def _is_odd(structure: Structure, outputs: np.ndarray) -> bool:
    """Whether the sources and given values of an entry are odd in r, and not all zero.

    Those of a radial component are, and those of a scalar that is smooth on the axis are even.
    """
    problem, probe = structure.problem, structure.probe
    signs = np.where(np.arange(len(problem.inputs)) == problem.domain.radius, -1, 1)
    mirror = probe_at(probe, {g: (signs * x, tags) for g, (x, tags) in enumerate(probe.samples)})
    jets = probe.jets(0 * structure.scales.offset, 0 * structure.scales.scale)
    reads = [own.by_jet[..., outputs].any(axis=(0, 2, 3, 4)) for own in structure.responses]
    here, there = (
        np.hstack([own.residual(g, jet, problem.values)[:, reads[g]] for g, jet in enumerate(jets)])
        for own in (probe, mirror)
    )
    return bool(here.any() and np.allclose(here, -there, 1e-9, 0))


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
