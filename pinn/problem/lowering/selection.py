"""What a `where` selects of the boundary."""

import functools
from collections.abc import Callable, Hashable, Iterable

import jax
import jax.numpy as jnp
import numpy as np

from ...core.arrays import Array
from ...core.errors import ProblemError
from ...core.precision import precision
from ...geometry import Cloud, Pool, Region
from ...notation.expression import Expression, Tag
from ...notation.graph import Graph
from ...notation.interpreter import at_points
from ...notation.jaxprs import trace
from ..fields import Unknown
from ..problem import Problem
from ..terms import Remainder, Where
from .scope import call

TRIALS = 2**14  # points per face on which a predicate is tried


class Selection:
    """Whole `faces`, cut down by a predicate if there is one."""

    def __init__(self, problem: Problem, where: Where, periodic: Iterable[int] = ()) -> None:
        self._problem = problem
        self.predicate = where if callable(where) else None
        if where is None or callable(where):
            self.faces = problem.domain.boundary(skip=periodic)
        elif isinstance(where, Remainder):
            self.faces = problem.domain.boundary(skip=periodic, keeps=where.has_face)
            self.predicate = _joined(where)
        elif isinstance(where, str | list | tuple) and len(where):
            self.faces = problem.domain.boundary([where] if isinstance(where, str) else where)
        else:
            raise ProblemError(
                f"where must be a part's name, a list of names or a predicate, not {where!r}. "
                "Give values by keyword, as in Dirichlet('x_min', u=0.0)."
            )
        if not self.faces.pieces and problem.domain.has_axis and not callable(where) and where:
            radius = problem.inputs[problem.domain.radius or 0]
            raise ProblemError(
                f"{where!r} is the axis, which is no wall and has no area. For values there, "
                f"give {radius}=0."
            )
        if not self.faces.pieces:
            raise ProblemError(
                "the domain has no boundary in space, or all of it is periodic. Use Initial or "
                "Final for the ends of time, and Point for a chosen place."
            )

    @property
    def key(self) -> Hashable:
        """Equal for selections that are surely the same."""
        faces = self.faces
        return (
            faces.origin if isinstance(faces, Cloud) else faces.normals.tobytes()
        ), self.predicate

    def holds(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Whether each point of the boundary is selected."""
        return self.faces.holds(points, normals) & self.chooses(points, normals)

    def chooses(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The same, for points that are known to lie on the faces."""
        if self.predicate is None:
            return np.ones(len(points), bool)
        with precision("float64"):
            try:
                chosen = at_points(_chosen, (self._lowered,), points, normals)
            except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError):
                # Nothing is differentiated here, so plain Python and NumPy will do.
                chosen = np.array(list(map(self._decide, points, normals)))
        if chosen.dtype != bool or chosen.shape != (len(points),):
            raise ProblemError(
                "the predicate must return one True or False, as lambda x: x < 0.5 does. Give "
                "values by keyword, as in Dirichlet(u=lambda x: x)."
            )
        return chosen

    def _decide(self, point: Array, normal: Array) -> jax.Array:
        domain = self._problem.domain
        fixed = {n: v for n, v in self._problem.parameters.items() if not isinstance(v, Unknown)}
        names = {name: point[index] for name, index in domain.coordinates.items()}
        normal = normal[np.array(domain.space)]
        return call(self.predicate, fixed | names | {"normal": normal})

    @functools.cached_property
    def _lowered(self) -> Expression:
        graph = Graph(size := len(self._problem.inputs), (), {}, {})
        inputs = *graph.apply(lambda *x: jnp.stack(x), *graph.point), graph.leaf(Tag(), (size,))
        program = trace(lambda *at: jnp.asarray(self._decide(*at)), *np.zeros((2, size)))
        return Expression.of(graph.nodes, graph.insert(program, inputs, stated=True))

    def region(self) -> Region:
        """The selection, sampled directly."""
        if self.predicate is None:
            return self.faces
        faces, domain = self.faces, self._problem.domain
        count = 8 if isinstance(faces, Cloud) else faces.pieces
        trials = faces.count or count * TRIALS
        points, normals = faces.spread(trials, len(domain.axes))
        chosen = self.chooses(points, normals)
        if not chosen.any():
            raise ProblemError(
                f"the predicate selects none of {trials} points tried on the boundary "
                f"({self._problem.domain}). Check its numbers and compare with jnp.isclose, or "
                f"name a part: {', '.join(self._problem.domain.parts[:8])}. For a single "
                "point or an inner line use Point, and for the start of time Initial."
            )
        if isinstance(faces, Cloud):
            return self._of_cloud(faces) or Pool(points[chosen], normals[chosen], bool(faces.count))
        share = chosen.reshape(count, -1).mean(axis=1)
        if np.isin(share, (0, 1)).all():
            return faces.subset(share == 1)
        return Pool(points[chosen], normals[chosen])

    def _of_cloud(self, faces: Cloud) -> Cloud | None:
        """Its pool thinned out, unless the predicate varies with more than the place."""
        dots, dimension = faces.source.dots, len(faces.in_space)
        others = faces.frame.spread(len(dots.points), dimension)[0]
        chosen, again = (
            self.chooses(np.where(faces.in_space, dots.points, each), dots.normals)
            for each in (others, np.roll(others, 1, axis=0))
        )
        return faces.kept(chosen) if (chosen == again).all() and not faces.count else None


def _joined(rest: Remainder) -> Callable[..., jax.Array] | None:
    """Its predicates as one."""
    tests = [(w, w in rest.within) for w in (*rest.within, *rest.beyond) if callable(w)]
    if not tests:
        return None
    return lambda **names: jnp.stack([call(w, names) == holds for w, holds in tests]).all()


def _chosen(predicate: Expression, point: Array, normal: Array) -> Array:
    return predicate(point, normal, {})[0]
