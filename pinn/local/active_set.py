"""The solution of an obstacle problem on one mesh, and the richer one that shows its error.

Each step takes the points that touch from the last, which is the primal–dual active set method, or
semismooth Newton (Hintermüller, Ito and Kunisch, 2002). One step in the richer space would keep
those points, and miss the error of the free boundary. So the richer solution is iterated too.
"""

import dataclasses
import functools
import math
import time
from collections.abc import Iterator

import numpy as np

from ..core.frontal import Front
from .assembly import Assembled, Assembler
from .contact import Contact
from .limits import Unsettled, Unsuited
from .linearisation import Jacobian, Linearisation, State, size_of
from .matrix import Matrix
from .mesh import FINE_POINTS, RICHER
from .newton import SETTLED, SHORTEST, Settled, fronts_of, require_room

MOST_STEPS = 80
ROUGH, SLIGHT = 0.01, 0.05  # a last step: of tol, or of the way so far
# Times the points of a fine rule along each axis, by the dimension: contact ends at one of them.
DENSITY = {1: 1.5, 2: 1.5, 3: 1.1}
OTHER = 1.15  # times as many again, to confirm the estimate


def settle_on_obstacles(
    assemble: Assembler, start: State, tol: float, most_steps: float, deadline: float = math.inf
) -> Settled:
    mesh = assemble.mesh
    require_room(mesh, 4 * mesh.sizes @ mesh.sizes)
    inside = mesh.fine_rule(1, DENSITY[mesh.cells.dimension]).inside
    search = _Search(dataclasses.replace(assemble, rule=mesh.rule._replace(inside=inside)), tol)
    first = Contact.at(assemble, start, 0)(*start).squares
    each, steps, is_over = search.steps(start, start, 0), 0, False
    while not is_over:
        (state, coarse, is_done), steps = next(each), steps + 1
        is_cut = not is_done and time.perf_counter() > deadline
        is_over = is_done or is_cut or steps >= most_steps
    state = state if most_steps else start
    richer, at = search.richer(state, state)
    return Settled(state, at, first, coarse, richer, int(min(steps, most_steps)), is_cut)


def on_other_points(settled: Settled, tol: float) -> tuple[Linearisation, Assembled]:
    """The richer solution again, by a finer rule."""
    state, old = settled.state, settled.richer.assemble
    rule = old.mesh.fine_rule(FINE_POINTS, OTHER * DENSITY[old.mesh.cells.dimension])
    search = _Search(Assembler(old.plan, old.mesh, rule, old.watch), tol)
    return search.richer(state, state.moved(settled.richer.step(state, settled.at.residual)))


@dataclasses.dataclass(eq=False)
class _Search:
    assemble: Assembler
    tol: float
    _faces: tuple[Matrix, list[Front]] | None = None

    def richer(self, coarse: State, start: State) -> tuple[Linearisation, Assembled]:
        """With the points that touch in the richer solution, so one step from `coarse` gives it."""
        found = next(own for _, own, is_done in self.steps(coarse, start, RICHER) if is_done)
        return found, found.assemble(*coarse)

    def steps(
        self, origin: State, state: State, extra: int
    ) -> Iterator[tuple[State, Linearisation, bool]]:
        """Each with whether it was small, or added little to the way from `origin`."""
        sizes, is_linear = list[float](), self.assemble.plan.form.is_linear
        while len(sizes) < MOST_STEPS:
            contact = Contact.at(self.assemble, state, extra)
            residual, jacobian = self._linearised(contact, state)
            linear = Linearisation.of(contact, jacobian, state, [])
            step = linear.step(state, residual)
            measure = functools.partial(size_of, contact, moved := state.moved(step))
            if not np.isfinite(size := measure(step)):
                raise Unsuited("its terms are not finite at the start, or have no slope there")
            way = min(measure(moved.moved(origin, -1)), SLIGHT)
            # A few points may take turns to touch. That is rounding, or a shorter step ends it.
            repeats = sum(abs(size - own) < 0.01 * size for own in sizes)
            is_done = size < max(ROUGH * self.tol, SLIGHT * way) or size < SETTLED and repeats > 0
            share = 0.5 ** min(repeats, 3)
            while not (is_done or is_linear or size < SETTLED):
                trial = state.moved(step, share)
                if measure(linear.step(trial, contact(*trial).residual)) <= (1 - share / 4) * size:
                    break
                if (share := share / 2) < SHORTEST:
                    raise Unsettled("Newton's method found no solution near the start")
            state, sizes = state.moved(step, share), [*sizes, size]
            yield state, linear, is_done
        raise Unsettled(f"the points that touch did not settle in {MOST_STEPS} steps")

    def _linearised(self, contact: Contact, state: State) -> tuple[np.ndarray, Jacobian]:
        """If the equations are linear, contact changes nothing but each cell's own block."""
        at = contact.only(is_inside=True)(*state, with_slopes=True)
        is_known = self._faces is not None and contact.plan.form.is_linear
        faces = contact.only(is_inside=False)(*state, with_slopes=not is_known)
        if not (self._faces and is_known):
            self._faces = faces.matrix, fronts_of(contact.mesh, faces.matrix)
        fixed, fronts = self._faces
        own = {key: block + fixed.blocks.get(key, 0) for key, block in at.matrix.blocks.items()}
        self.assemble.complete(matrix := dataclasses.replace(fixed, blocks=fixed.blocks | own))
        return at.residual + faces.residual, Jacobian.of(contact, matrix, fronts, contact.extra)
