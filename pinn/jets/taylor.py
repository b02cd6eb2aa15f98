"""The fused engine: derivatives pushed forward through each layer, beside the value.

A layer written with `linear`, `elementwise`, `concatenate` and arithmetic takes either an array
or a `Taylor`. Under `vmap`, each derivative then costs one more matrix product per layer.
"""

import collections
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..notation.expression import LAPLACIAN, Order


@dataclasses.dataclass(frozen=True)
class Taylor:
    """A vector and its derivatives. Of the `orders` to be kept, those missing are zero."""

    parts: dict[Order, Any]
    orders: tuple[Order, ...]
    space: tuple[int, ...]

    __array_priority__ = 1000  # so that `array * taylor` comes here

    def _with(self, parts: dict[Order, Any]) -> "Taylor":
        present = {order: part for order, part in parts.items() if part is not None}
        return dataclasses.replace(self, parts=present)

    def __add__(self, other: Any) -> "Taylor":
        theirs: dict[Order, Any] = other.parts if isinstance(other, Taylor) else {(): other}
        return self._with({o: _sum([self.parts.get(o), theirs.get(o)]) for o in self.orders})

    def __sub__(self, other: Any) -> "Taylor":
        return self + linear(operator.neg, other)

    def __mul__(self, other: Any) -> "Taylor":
        if not isinstance(other, Taylor):
            return linear(lambda part: part * other, self)

        def leibniz(order: Order) -> Any:
            return _sum(
                _product([self.parts.get(left), other.parts.get(right)], count)
                for (left, right), count in _splits(order, self.space).items()
            )

        return self._with({order: leibniz(order) for order in self.orders})

    __radd__, __rmul__ = __add__, __mul__


def fused_jet(
    function: Callable[[Any], Any], point: jax.Array, orders: Sequence[Order], space: Sequence[int]
) -> list[jax.Array]:
    """One array per order, from a single pass through a function that takes a `Taylor`."""
    space = tuple(space)
    kept = tuple(sorted({left for order in orders for left, _ in _splits(order, space)}))
    unit = np.eye(len(point), dtype=point.dtype)
    seeds: dict[Order, Any] = {(axis,): unit[axis] for axis in range(len(point)) if (axis,) in kept}
    parts = function(Taylor({(): point, **seeds}, kept, space)).parts
    return [parts[order] if order in parts else jnp.zeros_like(parts[()]) for order in orders]


def linear(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply a linear map."""
    if isinstance(x, Taylor):
        return x._with({order: function(part) for order, part in x.parts.items()})
    return function(x)


def concatenate(pieces: Sequence[Any]) -> Any:
    if not isinstance(pieces[0], Taylor):
        return jnp.concatenate(pieces)
    return pieces[0]._with(
        {
            order: jnp.concatenate([p.parts.get(order, 0 * p.parts[()]) for p in pieces])
            for order in sorted({order for piece in pieces for order in piece.parts})
        }
    )


def elementwise(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply a function that acts on each entry alone, by Faà di Bruno's formula."""
    if not isinstance(x, Taylor):
        return function(x)
    degree = max(2 if order == LAPLACIAN else len(order) for order in x.orders)
    slopes = _derivatives(function, x.parts[()], degree)

    def chain(order: Order) -> Any:
        by_size = collections.defaultdict(list)
        for blocks, count in _partitions(order, x.space).items():
            by_size[len(blocks)].append(_product([x.parts.get(b) for b in blocks], count))
        return _sum(_product([slopes[size], _sum(terms)]) for size, terms in by_size.items())

    return x._with({order: chain(order) if order else slopes[0] for order in x.orders})


def has_closed_form(function: Any) -> bool:
    """Whether `elementwise` knows the derivatives of this very function."""
    return any(function is f for f in (jnp.sin, jnp.cos, jnp.tanh, jax.nn.tanh, jax.nn.sigmoid))


def _derivatives(function: Callable[[Any], Any], z: jax.Array, degree: int) -> list[Any]:
    """f(z), f′(z), …; closed forms make a much smaller program than nested `jvp` does."""
    value = function(z)
    if function is jnp.sin or function is jnp.cos:
        slope = jnp.cos(z) if function is jnp.sin else -jnp.sin(z)
        return [[value, slope, -value, -slope][k % 4] for k in range(degree + 1)]
    if function is jnp.tanh or function is jax.nn.tanh:
        return _autonomous(value, np.polynomial.Polynomial([1, 0, -1]), degree)
    if function is jax.nn.sigmoid:
        return _autonomous(value, np.polynomial.Polynomial([0, 1, -1]), degree)
    derivatives = [value]
    for _ in range(degree):
        function = functools.partial(_slope, function)
        derivatives.append(function(z))
    return derivatives


def _slope(function: Callable[[Any], Any], z: jax.Array) -> jax.Array:
    return jax.jvp(function, (z,), (jnp.ones_like(z),))[1]


def _autonomous(y: jax.Array, rate: np.polynomial.Polynomial, degree: int) -> list[Any]:
    """Where y′ = rate(y), every derivative is rate(y) times a polynomial in y."""

    def horner(polynomial: np.polynomial.Polynomial) -> Any:
        *lower, result = polynomial.coef.tolist()
        for coefficient in reversed(lower):
            result = result * y + coefficient if coefficient else result * y
        return result

    derivatives, factor = [y, horner(rate)], rate.deriv()
    for _ in range(degree - 1):
        derivatives.append(derivatives[1] * horner(factor))
        factor = (factor * rate).deriv()
    return derivatives


@functools.cache
def _splits(order: Order, space: tuple[int, ...]) -> dict[tuple[Order, Order], int]:
    """The terms of the product rule, with their multiplicities."""
    if order == LAPLACIAN:
        return {(order, ()): 1, ((), order): 1} | {((a,), (a,)): 2 for a in space}
    return collections.Counter(
        (
            tuple(itertools.compress(order, mask)),
            tuple(itertools.compress(order, (not bit for bit in mask))),
        )
        for mask in itertools.product((False, True), repeat=len(order))
    )


@functools.cache
def _partitions(order: Order, space: tuple[int, ...]) -> dict[tuple[Order, ...], int]:
    """The ways to cut a derivative into blocks, with their multiplicities."""
    if order == LAPLACIAN:
        return {(order,): 1} | {((a,), (a,)): 1 for a in space}
    if not order:
        return {(): 1}
    found: dict[tuple[Order, ...], int] = collections.Counter()
    for (mates, rest), ways in _splits(order[1:], space).items():
        for blocks, count in _partitions(rest, space).items():
            found[tuple(sorted([(order[0], *mates), *blocks]))] += ways * count
    return found


def _sum(terms: Iterable[Any]) -> Any:
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def _product(factors: Sequence[Any], count: int = 1) -> Any:
    if any(factor is None for factor in factors):
        return None
    first, *rest = factors
    return math.prod(rest, start=first if count == 1 else count * first)
