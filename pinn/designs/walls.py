"""The morph of a problem: the walls of its shapes, and the surfaces where its terms jump."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..core.errors import ProblemError
from ..geometry.polytopes import Polytope
from ..geometry.regions import low_discrepancy
from ..geometry.solids import Combination, Primitive, Slab, Solid, Sphere
from ..geometry.sweeps import Swept, blend, numbers_of
from ..local.switches import switches_in
from ..notation.formula import Formula
from ..notation.switches import JUMPS, levels_of
from ..problem.lowering import Scope
from ..problem.lowering.rows import rows_of
from ..problem.lowering.scope import call, flat_residual
from ..problem.problem import Problem
from ..problem.terms import Boundary, Energy, Equation, Interface, PrescribedOnBoundary
from ..spaces.morph import Morph, Outline

MOST_PRIMITIVES, MOST_EDGES, MOST_SWITCHES = 200, 1000, 32
FLOOR = 1e-10  # of the shape's size
ON_WALL, ON_FACE = 2048, 256  # points


def morph_of(problem: Problem) -> Morph:
    domain, numbers = problem.sweeps[0], list[np.ndarray]()
    ends = np.array(
        list(itertools.product(*np.transpose([domain.lower, domain.upper])[list(domain.ranges)]))
    )
    corners = np.hstack([np.tile(domain.middle[: domain.ranges[0]], (len(ends), 1)), ends])

    def outline(solids: Sequence[Solid]) -> Outline:
        if isinstance(first := solids[0], Combination):
            columns = zip(*(own.operands for own in solids), strict=True)  # type: ignore[attr-defined]
            return first.operator, tuple(map(outline, columns))
        assert isinstance(first, Primitive)
        table = np.array([_sizes(own) for own in solids])
        if not isinstance(first, Slab):
            table = np.c_[table, np.tile(_slides(problem.sweeps, solids, corners), (len(table), 1))]
        slopes, sizes = np.zeros((len(domain.axes), table.shape[1])), domain.sizes
        slopes[sizes] = (table[1:] - table[0]) / (domain.upper - domain.lower)[sizes, None]
        numbers.append(np.vstack([table[0] - domain.lower @ slopes, slopes[list(domain.ranges)]]))
        kind = {Slab: "slab", Sphere: "ball", Polytope: "polygon"}[type(first)]
        return kind, first.axes, len(numbers) - 1

    # A subdomain is the domain and a shape, of which only the shape is new.
    shapes = [[own.operands[1] for own in each.solids] for each in problem.sweeps[1:]]  # type: ignore[attr-defined]
    outlines = tuple(map(outline, [domain.solids, *shapes]))
    if len(numbers) > MOST_PRIMITIVES:
        raise ProblemError(
            f"A shape whose size is a Range may have {MOST_PRIMITIVES} balls, polygons and "
            f"intervals, and this has {len(numbers)}. Solve a repeating part of it."
        )
    floor = np.array(FLOOR * (domain.upper - domain.lower)[list(domain.space)].max())
    logs = tuple(axis in domain.logarithmic for axis in domain.ranges)
    switches = _switches(problem, corners)
    return jax.device_put(Morph(tuple(numbers), switches, floor, outlines, domain.space, logs))  # type: ignore[arg-type]


def _sizes(solid: Solid) -> np.ndarray:
    if not isinstance(solid, Polytope):
        return numbers_of(solid)
    if len(solid.axes) > 2 or len(solid.facets) > MOST_EDGES:
        raise ProblemError(
            f"A shape whose size is a Range may have flat outlines of up to {MOST_EDGES:,} edges, "
            "and no Mesh in three dimensions. Solve problem.given(values) for each size."
        )
    return solid.corners.transpose(1, 2, 0).ravel()


def _slides(sweeps: Sequence[Swept], solids: Sequence[Solid], corners: np.ndarray) -> np.ndarray:
    """For a ball, or each edge: whether another wall cuts it at a place on it that changes."""
    domain, found = sweeps[0], []
    count = len(solids[0].facets) if isinstance(solids[0], Polytope) else 1
    cells = np.arange(count).repeat(max(ON_WALL // count, ON_FACE))
    for corner in corners:
        solid, shape = (
            blend(solids, domain.shares(values := corner[domain.sizes])),
            domain.at(values),
        )
        assert isinstance(solid, Primitive)
        unit = low_discrepancy(len(cells), len(corner) + solid.parameters)
        points = shape.lower + unit[:, : len(corner)] * (shape.upper - shape.lower)
        step = np.zeros_like(points)
        points[:, solid.axes], step[:, solid.axes], _ = solid.surface(cells, unit[:, len(corner) :])
        step *= FLOOR * np.abs([shape.lower, shape.upper])[:, solid.axes].max()
        shapes = [own.at(values).shape for own in sweeps]
        found.append([own.inside(points + k * step) for own in shapes for k in (-1, 1)])
    return np.asarray(
        np.any(np.array(found) != found[0], axis=(0, 1)).reshape(count, -1).any(axis=1)
    )


def _switches(problem: Problem, corners: np.ndarray) -> Formula | None:
    """Those that can move with the walls, since no wall passes over them."""
    domain, scope = problem.sweeps[0], Scope(problem, on_boundary=True, elementary=True)
    shapes = [domain.at(corner[domain.sizes]) for corner in corners]
    faces = [[face.sample(ON_FACE)[0] for face in shape.body.faces] for shape in shapes]
    kept = []
    for node in switches_in(scope.graph, list(_outputs(problem, scope)), JUMPS, ()):
        with contextlib.suppress(ProblemError):  # it is no smooth formula
            levels = levels_of(Formula.of(scope.expression(node), problem.values), {})[0]
            sides = set()
            for corner, own in zip(corners, faces, strict=True):
                is_space = np.isin(np.arange(len(corner)), domain.space)
                signs = [levels(np.where(is_space, points, corner)) > 0 for points in own]
                sides.add(
                    np.array([[each.any(axis=0), each.all(axis=0)] for each in signs]).tobytes()
                )
            kept += [node] * (len(sides) == 1)
    if not 0 < sum(np.prod(scope.graph.nodes[i].shape) for i in kept) <= MOST_SWITCHES:
        return None
    (joined,) = scope.graph.apply(lambda *each: jnp.concatenate(list(map(jnp.ravel, each))), *kept)
    return Formula.of(scope.expression(joined), problem.values)


def _outputs(problem: Problem, scope: Scope) -> Iterator[int]:
    """The nodes of the terms, and of the predicates that choose their walls."""
    for term in problem.terms.values():
        if isinstance(term, Equation | Boundary | Interface | PrescribedOnBoundary):
            with contextlib.suppress(ProblemError):  # a solve says what is wrong with it
                yield scope.add(lambda names, own=term: flat_residual(rows_of(problem, own)(names)))  # type: ignore[misc]
        if isinstance(term, Energy):
            with contextlib.suppress(ProblemError):
                yield scope.add(lambda names, own=term: jnp.asarray(call(own.fn, names)))  # type: ignore[misc]
        if callable(where := getattr(term, "where", None)):
            with contextlib.suppress(Exception):  # plain Python hides its edges
                yield scope.add(lambda names, own=where: jnp.asarray(call(own, names)))  # type: ignore[misc]
