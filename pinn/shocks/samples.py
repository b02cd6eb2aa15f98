"""The states that a problem's data give at points, and whether those data jump."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from ..local.limits import Unsuited
from ..local.materials import Materials
from .amounts import CHUNK
from .conditions import Conditions
from .suitability import jumps

INSIDE, ON_WALL = 512, 128  # points
# Of a field's scale: gaps between initial and boundary values that may be a jump, and surely are.
CLASH, SURE_CLASH = 0.01, 0.1


class Samples:
    def __init__(self, materials: Materials, initial: Conditions, boundary: Conditions) -> None:
        if not initial.terms or any(group.expression.orders != ((),) for group in initial.groups):
            raise Unsuited("its initial conditions do not give one state")
        self._materials, self._boundary, scales = materials, boundary, materials.structure.scales

        def first(point: jax.Array) -> tuple[jax.Array, jax.Array]:
            holds, guess = [np.ones(())] * len(initial.groups), scales.offset + scales.scale / 2
            found, fixed = initial.met(list(point), list(point), holds, list(guess))
            w = jnp.stack(found)
            is_met = initial.misfit(point, w) < 1e-8 * (1 + jnp.abs(w / scales.scale).max())
            return w, is_met & (fixed > len(w) - 0.5)

        self._first = functools.partial(in_chunks, quick_jit(jax.vmap(first)), size=CHUNK)
        self._met = quick_jit(jax.vmap(lambda *given: jnp.stack(boundary.met(*given)[0])))
        domain, (lower, upper, _) = materials.domain, materials.features
        narrow = ((lower + upper) / 2)[domain.contains((lower + upper) / 2)]
        inside = self._at_start(
            np.vstack([domain.interior().spread(INSIDE, len(lower.T))[0], narrow])
        )
        points, states, self._clash = [inside], [self.first(inside)], 0.0
        for g, walls, normals in self.walls():
            before = self.first(materials.inset(start := self._at_start(walls), normals))
            now, later = (self.met(g, at, normals, before) for at in (start, walls))
            self._clash = max(self._clash, np.abs((now - before) / scales.scale).max())
            points, states = [*points, materials.inset(walls, normals)], [*states, later]
        self.points, self.states = np.vstack(points), np.vstack(states)

    def first(self, points: np.ndarray) -> np.ndarray:
        """The initial state [point, output]."""
        states, is_met = self._first(points)
        if not is_met.all():
            raise Unsuited("its initial conditions do not give one state")
        return np.asarray(states)

    def walls(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each group that gives values on the boundary, with some of its points and normals."""
        for g in sorted({g for g, *_ in self._boundary.terms}):
            region = self._boundary.groups[g].region
            points, normals = region.spread(ON_WALL, len(self._materials.step))
            yield g, points, normals if normals.shape == points.shape else 0 * points

    def met(self, g: int, points: np.ndarray, normals: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The nearest states that meet the conditions of one of those."""
        holds = np.eye(len(self._boundary.groups))[np.full(len(points), g)]
        return np.asarray(in_chunks(self._met, points, normals, holds, w))

    @property
    def may_clash(self) -> bool:
        return self._clash > CLASH

    @property
    def have_jumps(self) -> bool:
        """At the start."""
        domain = self._materials.domain

        def initial(points: np.ndarray, _: np.ndarray) -> np.ndarray:
            states = self._first(self._at_start(points))[0]
            return np.where(domain.contains(points)[:, None], states, np.nan)

        return self._clash > SURE_CLASH or any(jumps(domain, initial, a) for a in domain.space)

    def _at_start(self, points: np.ndarray) -> np.ndarray:
        return np.where(self._materials.is_spanned, points, self._materials.domain.lower)
