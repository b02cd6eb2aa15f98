"""What is asked of a solution whose shape changes with its ranges."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import ProblemError
from ..core.precision import precision
from ..core.trainable import pack
from ..estimate import ErrorMap
from ..estimate.variants import Variant
from ..notation.expression import Expression
from ..problem.lowering import Layout, blame
from ..problem.problem import Problem
from ..spaces.model import Model
from .evaluation import Quantity, fields_of, outputs_at
from .points import gather_points, require_coordinates

Found = TypeVar("Found")
Given = Mapping[str, ArrayLike]
# For quadrature, the rounding and the nodes to spare: no panels follow the boxes of all members.
ROUGH = 1e-7, 2**15


class DesignMap(ErrorMap):
    """A design is linear in its members, so its variants are designs, and share its program."""

    @functools.cached_property
    def _models(self) -> list[Model]:
        with precision("float64"):
            vector, skeleton = pack(self.model)
            return [skeleton.rebuild(vector + own) for own in self.directions]

    def variants(self, network: Model) -> Iterator[Variant]:
        return cast(Iterator[Variant], iter(self._models))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        values = outputs_at(self.model, points)
        return np.sqrt(np.mean([(outputs_at(m, points) - values) ** 2 for m in self._models], 0))


def by_shape(
    problem: Problem, label: str, given: Given, ask: Callable[[Problem, Given], Found]
) -> Found:
    """What `ask` gives for the problem with each of the shapes that the given sizes make."""
    domain = problem.sweeps[0]
    with blame(label):
        require_coordinates(domain, given, domain.sizes)
        points, shape = gather_points(problem, given, ())
    groups = list(domain.groups(points)) or [(domain.middle[domain.sizes], np.zeros(0, int))]
    found = [
        ask(
            problem.shaped(domain.named(values)),
            {name: points[rows][:, domain.index(name)] for name in given},
        )
        for values, rows in groups
    ]
    order = np.argsort(np.concatenate([rows for _, rows in groups]))

    def joined(*parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts)[order].reshape(shape + parts[0].shape[1:])

    whole = jax.tree.map(joined, *found)
    return {key: whole[key] for key in found[0]} if isinstance(whole, dict) else whole  # type: ignore[attr-defined, return-value]


def shown_shape(problem: Problem, given: Given, is_picture: bool) -> Problem:
    """The problem with the one shape that a picture or a file shows, if it shows just one."""
    domain = problem.sweeps[0]
    values = {domain.labels[i]: given.get(domain.labels[i]) for i in domain.sizes}
    is_cut = is_picture and any(a.coordinate not in given for a in domain.axes if not a.range)
    if any(not is_cut if own is None else np.ndim(own) for own in values.values()):
        return problem
    with blame("plot" if is_picture else "export"):
        fixed = domain.fix({name: own for name, own in values.items() if own is not None})
    return problem.shaped({domain.labels[i]: fixed.get(i, domain.middle[i]) for i in domain.sizes})


def is_traced(given: Given) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(dict(given)))


def traced_fields(problem: Problem, model: Model, given: Given) -> dict[str, np.ndarray]:
    with blame("solution"):
        fields = fields_of(problem, given)
    return traced(problem, model, lambda **names: {name: names[name] for name in fields}, given)  # type: ignore[return-value]


def traced(
    problem: Problem, model: Model, fn: Callable[..., object], given: Given
) -> jax.Array | dict[str, jax.Array]:
    """`evaluate` under `jax.grad`, `jit` or `vmap`. Points are checked if they have values."""
    domain = problem.domain
    with blame("evaluate"):
        quantity = Quantity.of(problem, model, fn)
        require_coordinates(domain, given, quantity.axes)
        if quantity.needs_normal:
            raise ProblemError(
                "JAX cannot trace the normal of a wall. Write it out from the coordinates."
            )
        arrays = {name: jnp.asarray(own, float) for name, own in given.items()}
        if not is_traced(plain := jax.lax.stop_gradient(arrays)):
            gather_points(problem, plain, quantity.fields)
    entries: dict[int, jax.Array] = {}
    for name, own in arrays.items():
        if (index := domain.index(name)).ndim:
            own = jnp.broadcast_to(own, own.shape[:-1] + index.shape)
        entries |= dict(
            zip(index.flat, jnp.unstack(own, axis=-1) if index.ndim else [own], strict=True)
        )
    columns = jnp.broadcast_arrays(*(entries.get(i, own) for i, own in enumerate(domain.middle)))
    points = jnp.stack(columns, axis=-1).reshape(-1, len(columns))
    found = _values(Layout.of(problem), quantity.expression, problem.values, model, points)
    return quantity.arrange(found, columns[0].shape)


@jax.jit
def _values(
    layout: Layout, expression: Expression, known: Given, model: Model, points: jax.Array
) -> list[jax.Array]:
    def at(point: jax.Array) -> list[jax.Array]:
        return layout.apply(
            expression, point, point, known, expression.jet(model.jet, point, point, known)
        )

    return jax.vmap(at)(points)
