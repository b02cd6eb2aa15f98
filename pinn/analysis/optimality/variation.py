"""The first variation of a term, by integrating by parts the derivatives as they were written.

This is reverse-mode differentiation in which the transpose of ∂ₐ is −∂ₐ, and leaves a term on the
boundary. So the adjoint of div(k grad u) is div(k grad p), and keeps its flux.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...core.errors import ProblemError
from ...notation.dataflow import FLAT
from ...notation.expression import (
    LAPLACIAN,
    Coordinate,
    Expression,
    Node,
    Order,
    Parameter,
    Read,
    ancestors,
    array_leaves,
    evaluate,
)
from ...notation.graph import Graph
from ...notation.jaxprs import partial_p
from ...problem import terms
from ...problem.lowering import Scope, blame
from ...problem.lowering.scope import WHOLE, Names, call, flat_residual
from ...problem.problem import Problem

Jet = Mapping[tuple[str, Order], jax.Array]  # of the fields, and of the unknowns at order ()


class Flux(NamedTuple):
    """What integration by parts leaves on the boundary: n[axis] · factor · δ(operand)."""

    operand: int
    axis: int
    factor: jax.Array


class Integrand:
    """The rows of a term, traced so that they can be varied. Methods take the names at a point."""

    def __init__(
        self, problem: Problem, name: str, rows: Callable[[Names], object], on_wall: bool = False
    ) -> None:
        self.problem, self.name = problem, name

        @functools.cache
        def traced(_: object) -> tuple[Graph, int]:
            scope = Scope(problem, on_wall)
            with blame(name):
                return scope.graph, scope.add(lambda names: flat_residual(rows(names)))

        self._traced = lambda: traced(jax.dtypes.canonicalize_dtype(float))
        self.expression = Expression.of(self.graph.nodes, [self.root])
        self.size = self.expression.shapes[0][0]

    @property
    def graph(self) -> Graph:
        return self._traced()[0]

    @property
    def root(self) -> int:
        return self._traced()[1]

    def written(self) -> list[int]:
        """The nodes that the user wrote, without those that carry out a derivative."""
        found, roots = set[int](), [self.root]
        while roots:
            outermost = self.graph.outermost(roots)
            found.update(ancestors(self.graph.nodes, roots, stop=outermost.__contains__))
            roots = [operand for parts in outermost.values() for operand, _ in parts]
        return sorted(found)

    def at(
        self,
        targets: Sequence[int],
        names: Names,
        jet: Jet,
        normal: Any = None,
        known: Mapping[int, jax.Array] | None = None,
    ) -> list[jax.Array]:
        """Nodes, with the fields and the unknowns taken from `jet`."""
        domain = self.problem.domain

        def leaf(node: Node) -> Any:
            match node.source:
                case Coordinate(axis):
                    index = domain.coordinates[name := domain.axes[axis].coordinate]
                    return names[name][axis - index[0]] if index.ndim else names[name]
                case Parameter(name, index):
                    own = names.get(WHOLE.format(name), names[name])
                    return jet[name, ()] if (name, ()) in jet else array_leaves(own)[index]
                case Read(field, order):
                    return sum_of([jet[field, own] for own in self._plain(order)])
            return normal

        return list(map(jnp.asarray, evaluate(self.graph.nodes, targets, leaf, known)))

    def reads(self, targets: Sequence[int]) -> set[tuple[str, Order]]:
        sources = (self.graph.nodes[i].source for i in self.graph.reads(*targets))
        return {(s.field, o) for s in sources if isinstance(s, Read) for o in self._plain(s.order)}

    def _plain(self, order: Order) -> list[Order]:
        return [(a, a) for a in self.problem.domain.space] if order == LAPLACIAN else [order]

    def varied(self, names: Names, multiplier: jax.Array) -> tuple[Jet, list[Flux]]:
        """Of ∫ multiplier · rows: the factor of each field's variation inside, and the fluxes."""
        graph, values = self.graph, values_of(self.problem, names)
        inside, fluxes, factors = [], list[Flux](), {self.root: multiplier}
        while roots := list(factors):
            outermost = list(graph.outermost(roots))
            jet = {(f, o): partial(values[f, ()], o) for f, o in sorted(self.reads(outermost))}
            known = dict(zip(outermost, self.at(outermost, names, values | jet), strict=True))
            pull = jax.vjp(
                lambda own, known: self.at(roots, names, own, None, known), values, known
            )
            direct, slopes = pull[1](list(factors.values()))
            inside.append(direct)
            found = [Flux(*part, slopes[i]) for i in known for part in graph.operands[i]]
            # With the weight r, the transposes of ∂f/∂r and of ∂(r f)/∂r / r are each other.
            plain = [i not in graph.radial for i in known for _ in graph.operands[i]]
            fluxes, factors = fluxes + found, {}
            for (operand, axis, factor), is_plain in zip(found, plain, strict=True):
                is_radial = is_plain and axis == self.problem.domain.radius
                change = -partial_p.bind(factor, axis=axis, is_radial=is_radial)
                factors[operand] = factors[operand] + change if operand in factors else change
        return {key: sum_of([each[key] for each in inside]) for key in values}, fluxes


def density(term: terms.Energy | terms.Minimize | terms.Penalty, names: Names) -> jax.Array:
    value = call(term.fn, names)
    if isinstance(term, terms.Penalty):
        value = sum_of([(v * jnp.conj(v)).real.sum() for v in jax.tree.leaves(value)])
    value = jnp.asarray(value)
    if value.size != 1 or value.dtype.kind not in "fi":
        raise ProblemError(
            f"it must return one real number, not {value.dtype} of shape {value.shape}. "
            "For a vector, write jnp.sum(u**2), and for a complex number jnp.abs(u)**2."
        )
    return term.weight * value


def require_differentiable(integrand: Integrand) -> None:
    nodes, unknowns = integrand.graph.nodes, integrand.problem.unknowns
    if not integrand.expression.is_local:
        raise ProblemError(
            f"{integrand.name} reads the fields at other points, which cannot be varied. "
            "For a wall, give where=, and for a cost at the end, write Minimize(fn, t=end)."
        )
    for i in integrand.written():
        if nodes[i].dtype.kind in "fc" and getattr(nodes[i].source, "name", "") not in FLAT:
            continue
        for source in (nodes[j].source for j in ancestors(nodes, nodes[i].inputs)):
            if (
                isinstance(source, Read)
                or isinstance(source, Parameter)
                and source.name in unknowns
            ):
                raise ProblemError(
                    f"{integrand.name} compares or rounds what is solved for, so it may jump, and "
                    "a jump has no slope. Use jnp.maximum, jnp.minimum or a smooth step."
                )


def values_of(problem: Problem, names: Names) -> dict[tuple[str, Order], jax.Array]:
    """The jet of order zero. Complex fields are pairs of real ones."""
    values = {name: names[name] for name in [*problem.axes, *problem.unknowns]}
    return {
        (name, ()): jnp.stack([value.real, value.imag]) if jnp.iscomplexobj(value) else value
        for name, value in values.items()
    }


def normal_of(problem: Problem, names: Names) -> jax.Array:
    """Along all the axes of the point, and without the hoop entry of a body of revolution."""
    space = problem.domain.space
    entries = dict(zip(space, names["normal"], strict=False))
    return jnp.stack([entries.get(axis, 0.0) for axis in range(len(problem.inputs))])


def partial(value: jax.Array, order: Order) -> jax.Array:
    for axis in order:
        value = partial_p.bind(value, axis=axis)
    return value


def sum_of(parts: Sequence[jax.Array]) -> jax.Array:
    return sum(parts[1:], parts[0])
