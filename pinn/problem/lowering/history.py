"""Fields before the start of time."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from ...core.errors import ProblemError, choices
from ...geometry.regions import SLACK
from ...notation.expression import Read, batch_of
from ...notation.graph import Graph
from ...notation.store import leading
from .. import terms
from ..problem import Problem


def histories(problem: Problem) -> dict[str, str]:
    """For each field that has a past, the name of the term that gives it."""
    found: dict[str, str] = {}
    for name, term in problem.terms.items():
        for field in term.values if isinstance(term, terms.History) else ():
            if field not in problem.axes:
                raise ProblemError(
                    f"{name}: {field!r} is not a field. {choices(field, problem.axes)} "
                    "Derivatives follow from the field's own past."
                )
            if problem.domain.time not in problem.axes[field]:
                raise ProblemError(
                    f"{name}: {field} does not depend on a time, so it has no past. Give the "
                    "domain and the field a Time, or remove the term."
                )
            if found.setdefault(field, name) != name:
                raise ProblemError(f"{found[field]} and {name} both give {field}. Remove one.")
    return found


def with_past(
    problem: Problem, graph: Graph, target: int, past: Callable[[str], int | None]
) -> int:
    """Each read before the start takes its value from `past`, the node of a field's history.

    It comes after all differentiation, which therefore never meets the switch.
    """
    if (time := problem.domain.time) is None:
        return target
    start, end = float(problem.domain.lower[time]), float(problem.domain.upper[time])

    def split(t: jax.Array) -> tuple[jax.Array, ...]:
        # Each side is evaluated only where it is defined, since a NaN would reach the gradient.
        early = t < start
        return early, jnp.where(early, t, start - SLACK * (end - start)), jnp.where(early, start, t)

    def choose(
        batch: tuple[int, ...], early: jax.Array, old: jax.Array, new: jax.Array
    ) -> jax.Array:
        return jnp.where(leading(early, new.shape, batch), old.astype(new.dtype), new)

    replacements = {}
    for i in graph.reads(target):
        read, site, *_ = node = graph.nodes[i]
        assert isinstance(read, Read)
        if site[time] == graph.point[time] or (given := past(read.field)) is None:
            continue
        batch = batch_of(graph.nodes, site)
        early, before, after = graph.apply(split, site[time])
        there = dict(zip(graph.point, site, strict=True))
        old = graph.spread(
            graph.partial(given, read.order), there | {graph.point[time]: before}, batch
        )
        new = graph.add(node._replace(inputs=(*site[:time], after, *site[time + 1 :])))
        replacements[i] = graph.apply(functools.partial(choose, batch), early, old, new)[0]
    return graph.substitute(target, replacements) if replacements else target
