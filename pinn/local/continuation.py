"""The way to a steady flow that Newton's method does not find from its start.

Each term r(u) is made (1 − λ) r(rest), for a share λ that rises to one. That is the flow with λ
times the speeds, heat and forces that drive it, so the Reynolds or Rayleigh number rises with λ.
The boxes are refined on the way, since rows on too large ones have solutions that are no flow.
"""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core import clock
from ..notation.expression import Expression, Order
from .assembly import Assembler
from .estimate import Estimate, estimate
from .fit import Fit
from .limits import Exhausted, Unsettled
from .linearisation import State
from .mesh import Mesh
from .newton import settle
from .passes import Carried
from .plan import Plan
from .pointwise import Pointwise
from .refinement import refined
from .rules import Cells
from .stability import relaxed
from .tree import Tree

FIRST, RISE, LEAST_RISE = 1 / 8, 3.0, 1.03  # λ, and its factor in a stage, at most and at least
ROUGH, LOST = 0.05, 0.2  # errors from which the boxes are refined, and from which λ waits for that
MOST_FAILURES = 16
EASY = 4  # steps of Newton's method, after which the factor grows


class Reached(NamedTuple):
    share: float
    tree: Tree
    carried: Carried | None
    steps: int
    stages: int


def continued(plan: Plan, tree: Tree, budget: tuple[float, float]) -> Reached:
    """As far as the steps and the deadline allow. The unknowns stay at their guesses."""

    def watch() -> None:
        clock.check()
        if time.perf_counter() > budget[1]:
            raise TimeoutError

    positions = plan.fit.positions({})
    plan = dataclasses.replace(plan, fit=Fit(plan.structure, (), is_frozen=True), targets={})
    last, share, rise, failures = Reached(0.0, tree, None, 0, 0), FIRST, RISE, 0
    with contextlib.suppress(TimeoutError, Exhausted):
        while last.share < 1 and last.steps < budget[0] and failures < MOST_FAILURES:
            try:
                found, steps = _stage(plan, last, share, budget[0] - last.steps, watch)
            except Unsettled:
                failures += 1
                if share > LEAST_RISE * last.share > 0:
                    share = last.share * (rise := math.sqrt(share / last.share))
                else:  # the first share, or the last on new boxes
                    share /= RISE if last.share else 1 / FIRST
                continue
            error = max(own for name, own in found.relative.items() if name not in plan.pressures)
            tree = refined(found, found.worst / 2, False) if error > ROUGH else last.tree
            carried = Carried.at(found.mesh, State(found.richer.weights, positions))
            last = Reached(share, tree, carried, last.steps + steps, last.stages + 1)
            rise = min(rise**1.5, RISE) if steps <= EASY else rise
            share = share if error > LOST else min(share * rise, 1.0)
    return last


def from_rest(plan: Plan, mesh: Mesh, watch: Callable[[], None]) -> Carried | None:
    """The state at which it settles, if it does. Newton's method may have passed that by."""
    start = State(mesh.even(plan.rest), np.zeros(0))
    found = relaxed(Assembler(plan, mesh, mesh.rule, watch), start)
    return None if found is start else Carried.at(mesh, found)


def _stage(
    plan: Plan, last: Reached, share: float, most_steps: float, watch: Callable[[], None]
) -> tuple[Estimate, int]:
    mesh, terms = Mesh(Cells.of(plan.form.materials, last.tree)), plan.form.pointwise
    eased = _Eased(terms.layout, terms.parameters, share=share, rest=plan.rest)
    plan = dataclasses.replace(plan, form=dataclasses.replace(plan.form, pointwise=eased))
    weights = last.carried(mesh).weights if last.carried else mesh.even(plan.rest)
    start = State(weights * mesh.live(0), np.zeros(0))
    found = settle(Assembler(plan, mesh, mesh.rule, watch), start, 1.0, most_steps)
    return estimate(found.richer, found.state, found.at, None), found.steps


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Eased(Pointwise):
    """Each term, less all but a share of its value at rest."""

    share: float
    rest: np.ndarray  # by output

    def rows(
        self,
        expression: Expression,
        orders: tuple[Order, ...],
        points: np.ndarray,
        tags: np.ndarray,
        jets: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        still = np.broadcast_to(np.outer([not order for order in orders], self.rest), jets.shape)
        rows, slopes = super().rows(expression, orders, points, tags, jets)
        at_rest = super().rows(expression, orders, points, tags, still)[0]
        return rows - (1 - self.share) * at_rest, slopes
