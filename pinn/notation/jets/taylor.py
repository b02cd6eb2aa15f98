"""The fused engine: derivatives pushed forward through each layer, beside the value.

A layer written with `linear`, `elementwise`, `concatenate` and arithmetic takes either an array
or a `Taylor`. Under `vmap`, each derivative then costs one more matrix product per layer.
In many dimensions the derivatives along each axis of space are stacked and share one product, so
the size of the program does not grow with the dimension.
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

from ..expression import LAPLACIAN, Order, degree_of
from .general import along, general_jet

EACH = -2  # in an order, every axis of space in turn; the part then has a row for each
MOST_APART = 3  # axes of space whose derivatives are kept in arrays of their own


@dataclasses.dataclass(frozen=True)
class Taylor:
    """A vector and its derivatives. Of the `orders` to be kept, those missing are zero."""

    parts: dict[Order, Any]
    orders: tuple[Order, ...]
    space: tuple[int, ...]

    __array_priority__ = 1000  # so that `array * taylor` comes here

    @property
    def summed(self) -> tuple[int, ...]:
        """What a Laplacian sums over."""
        return (EACH,) if (EACH,) in self.orders else self.space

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
                _term(order, [self.parts.get(left), other.parts.get(right)], count, left)
                for (left, right), count in _splits(order, self.summed).items()
            )

        return self._with({order: leibniz(order) for order in self.orders})

    __radd__, __rmul__ = __add__, __mul__


def fused_jet(
    function: Callable[[Any], Any], point: jax.Array, orders: Sequence[Order], space: Sequence[int]
) -> list[jax.Array]:
    """One array per order, from a single pass through a function that takes a `Taylor`."""
    rows = {axis: row for row, axis in enumerate(space)}
    used = rows.keys() if LAPLACIAN in orders else rows.keys() & set(itertools.chain(*orders))
    stacked = len(used) > MOST_APART
    places = [_place(order, rows) if stacked else (order, None) for order in orders]
    summed = (EACH,) if stacked else tuple(space)
    kept = tuple(sorted({left for order, _ in places for left, _ in _splits(order, summed)}))

    def seed(axis: int) -> Any:
        if axis == EACH:
            return jax.nn.one_hot(np.array(space), len(point), dtype=point.dtype)
        return np.eye(1, len(point), axis, dtype=point.dtype)[0]

    seeds: dict[Order, Any] = {o: seed(*o) for o in kept if len(o) == 1 and o != LAPLACIAN}
    parts = function(Taylor({(): point, **seeds}, kept, tuple(space))).parts
    # All rows at once, whose transpose is one concatenation and not a padding for each.
    split = functools.cache(lambda order: jnp.unstack(parts[order]))

    def result(order: Order, row: int | None) -> jax.Array:
        if order not in parts:
            return jnp.zeros_like(parts[()])
        return parts[order] if row is None else split(order)[row]

    return [result(*place) for place in places]


def _place(order: Order, rows: dict[int, int]) -> tuple[Order, int | None]:
    """The part that holds a derivative, and its row there if it is along one axis of space."""
    if len(along := {axis for axis in order if axis in rows}) != 1:
        return order, None
    return tuple(sorted(EACH if axis in rows else axis for axis in order)), rows[along.pop()]


def of_point(function: Callable[[jax.Array], jax.Array], x: Any) -> Any:
    """Any function of the point itself, as `fused_jet` passes it, on the general engine."""
    if not isinstance(x, Taylor):
        return function(x)
    point, plain = x.parts[()], [order for order in x.orders if EACH not in order]

    def row(order: Order, each: jax.Array) -> jax.Array:
        return along(function, point, [each if a == EACH else x.parts[(a,)] for a in order])

    parts = dict(zip(plain, general_jet(function, point, plain, x.space), strict=True))
    for order in sorted(set(x.orders) - set(plain)):
        parts[order] = jax.vmap(functools.partial(row, order))(x.parts[(EACH,)])
    return x._with(parts)


def linear(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply a linear map."""
    if not isinstance(x, Taylor):
        return function(x)
    return x._with(
        {o: (jax.vmap(function) if EACH in o else function)(x.parts[o]) for o in x.parts}
    )


def concatenate(pieces: Sequence[Any]) -> Any:
    if not isinstance(pieces[0], Taylor):
        return jnp.concatenate(pieces)

    def joined(order: Order, like: Any) -> jax.Array:
        zeros = (np.zeros((*like.shape[:-1], len(p.parts[()])), like.dtype) for p in pieces)
        return jnp.concatenate([p.parts.get(order, next(zeros)) for p in pieces], axis=-1)

    present = {order: part for piece in pieces for order, part in piece.parts.items()}
    return pieces[0]._with({order: joined(order, present[order]) for order in sorted(present)})


def elementwise(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply a function that acts on each entry alone, by Faà di Bruno's formula."""
    if not isinstance(x, Taylor):
        return function(x)
    degree = max(map(degree_of, x.orders))
    slopes = _derivatives(function, x.parts[()], degree)

    def chain(order: Order) -> Any:
        by_size = collections.defaultdict(list)
        for blocks, count in _partitions(order, x.summed).items():
            factors = [x.parts.get(block) for block in blocks]
            by_size[len(blocks)].append(_term(order, factors, count, blocks[0]))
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


def _term(order: Order, factors: Sequence[Any], count: int, first: Order) -> Any:
    """One product in the rule for `order`. In a Laplacian, stacked factors are summed over."""
    product = _product(factors, count)
    return (
        product.sum(0) if product is not None and order == LAPLACIAN and EACH in first else product
    )


def _product(factors: Sequence[Any], count: int = 1) -> Any:
    if any(factor is None for factor in factors):
        return None
    first, *rest = factors
    return math.prod(rest, start=first if count == 1 else count * first)
