"""Members of a family that are solved all at once, by Newton's method on one mesh."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from ..local import loop
from ..local.assembly import Assembled, Assembler, Batch
from ..local.estimate import Estimate, completed, estimate
from ..local.limits import MOST_LEAVES, Exhausted, Unsuited
from ..local.linearisation import Jacobian, Linearisation, State, size_of
from ..local.mesh import RICHER, Mesh, Tiles
from ..local.network import model_with
from ..local.newton import fronts_of, settle
from ..local.passes import Carried
from ..local.plan import Plan
from ..local.refinement import refined
from ..local.rules import Cells
from ..local.smoothness import Record
from ..notation.expression import Order
from ..spaces.local import Mosaic
from ..spaces.model import Model
from .inputs import Draws
from .sampler import Checked, Sampler, count_of, for_members

SETTLED = 3e-3  # of tol: the error of the iteration
FAST, MOST_STEPS = 0.1, 12  # a correction over the last, at which the same factors are kept
SHORTEST = 1 / 16  # stage of the way from one member to another
MOST_KEPT = 5 * 10**6  # points times features


@dataclasses.dataclass(frozen=True, eq=False)
class Repeating(Assembler):
    """It keeps its tables, if they are few enough."""

    kept: dict[int, list[tuple[Tiles, list[np.ndarray]]]] = dataclasses.field(default_factory=dict)

    def tables(
        self, batch: Batch, orders: tuple[Order, ...]
    ) -> Iterator[tuple[Tiles, list[np.ndarray]]]:
        if len(self.rule.inside.weights) * self.mesh.live(0).shape[1] > MOST_KEPT:
            return super().tables(batch, orders)
        if (key := hash((id(batch), orders))) not in self.kept:
            self.kept[key] = list(super().tables(batch, orders))
        return ((tiles, [own.copy() for own in tables]) for tiles, tables in self.kept[key])


@dataclasses.dataclass(eq=False)
class Steady(Sampler):
    carried: Carried  # a member's solution, from which the others start
    record: Record | None
    first: Draws  # that member

    def __post_init__(self) -> None:
        self._assemble = Repeating(self.plan, self.mesh, self.mesh.rule, lambda: None)
        start = self.carried(self.mesh)
        self._start = start._replace(weights=start.weights * self.mesh.live(0))
        self._shared: dict[int, Linearisation] = {}
        self._serves: bool | None = None  # whether the first member's Jacobian does for others
        self._found: list[Estimate] = []

    @classmethod
    def of(
        cls, plan: Plan, first: Draws, tol: float, loose: float, budget: tuple[float, float]
    ) -> "Steady":
        """On the tree of an ordinary solve of the first member, to a `loose` tolerance."""
        found = loop.adapt(plan, loop.begin(plan, None), None, loose, budget).last.estimate
        return cls(
            for_members(plan), found.mesh, tol, Carried.of(found), found.smoothness.record, first
        )

    def solve(self, draws: Draws) -> np.ndarray:
        return self._stacked([self._solved(draws, k) for k in range(count_of(draws))])

    def enrich(self, draws: Draws) -> Checked:
        richer, pairs = self._linearisation(RICHER), []
        for k in range(count_of(draws)):
            state = self._solved(draws, k)
            better = state.moved(richer.step(state, self._assemble(*state).residual))
            pairs.append((self._whole(state), self._whole(better, RICHER)))
        coarse, finer = np.swapaxes(pairs, 0, 1)
        return Checked(coarse, finer - coarse)

    def check(self, draws: Draws) -> Checked:
        """The rows are taken on other points, which show what the usual ones miss."""
        fine = Repeating(self.plan, self.mesh, self.mesh.gauss_rule(RICHER + 3), lambda: None)
        self._found, states, squares = [], [], []
        for k in range(count_of(draws)):
            states.append(state := self._solved(draws, k))
            if not np.isfinite(state.weights).all():
                self._found = []
                return Checked(*[np.nan * self._stacked(states)] * 2)
            richer = self._factorised(state, RICHER)[0]
            self._found.append(found := estimate(richer, state, fine(*state), self.record))
            squares.append([found.errors[name] ** 2 for name in self.plan.problem.columns])
        errors = np.array([self._level(own.error.weights) for own in self._found])[:, :, :, None]
        return Checked(self._stacked(states), self.enlarged(errors, np.array(squares)))

    def refined(self, spreads: np.ndarray, gain: float) -> "Steady":
        if not self._found:
            raise Exhausted("Newton's method found no solution for a member")
        names, cells = self.plan.problem.columns, self.mesh.cells
        sizes = [np.linalg.norm([own.errors[n] for n in names] / spreads) for own in self._found]
        worst, pairs = self._found[np.argmax(sizes)], zip(self._found, sizes, strict=True)
        parts = np.sum([own.parts * size**2 / own.parts.sum() for own, size in pairs], axis=0)
        tree = refined(
            dataclasses.replace(worst, parts=parts), worst.worst / gain, self.plan.has_waves
        )
        if tree is cells.tree or len(tree.leaves) > MOST_LEAVES:
            raise Exhausted("its boxes are as small or as many as they can be")
        mesh, record = Mesh(Cells.of(cells.materials, tree)), worst.smoothness.record
        return dataclasses.replace(
            self, mesh=mesh, record=record, carried=Carried.at(self.mesh, self._start)
        )

    def model(self, plain: np.ndarray) -> Model:
        return model_with(self.plan, self.mesh, State(plain[:, :, 0], np.zeros(0)), Mosaic)

    @np.errstate(all="ignore")
    def _solved(self, draws: Draws, member: int) -> State:
        """It leaves the member chosen."""
        shared = self._linearisation(0)
        self.ensemble.choose(draws, member)
        if self._serves is not False:
            if (state := self._by_chords(shared)) is not None:
                self._serves = True
                return state
            self._serves = self._serves or False
        if not self.plan.form.is_linear:
            return self._continued({name: own[[member]] for name, own in draws.items()})
        own, at = self._factorised(self._start, 0)
        return self._start.moved(own.step(self._start, at.residual))

    def _continued(self, member: Draws) -> State:
        """From the first member, in as few stages as Newton's method can follow."""
        state, reached, stride = self._start, 0.0, 1.0
        while reached < 1 and stride >= SHORTEST:
            share = min(reached + stride, 1)
            blend = {n: share * own + (1 - share) * self.first[n] for n, own in member.items()}
            self.ensemble.choose(blend, 0)
            try:
                state, reached = settle(self._assemble, state, self.tol, math.inf).state, share
            except Exhausted:
                raise
            except Unsuited:
                stride /= 4
        return state if reached == 1 else state.times(np.nan)

    def _by_chords(self, linear: Linearisation) -> State | None:
        state, last = self._start, math.inf
        for _ in range(MOST_STEPS):
            state = state.moved(step := linear.step(state, self._assemble(*state).residual))
            if (size := size_of(self._assemble, state, step)) < SETTLED * self.tol:
                return state
            if not size < FAST * last:
                break
            last = size
        return None

    def _linearisation(self, extra: int) -> Linearisation:
        """Of the first member."""
        if extra not in self._shared:
            self.ensemble.choose(self.first, 0)
            self._shared[extra] = self._factorised(self._start, extra)[0]
        return self._shared[extra]

    def _factorised(self, state: State, extra: int) -> tuple[Linearisation, Assembled]:
        at = self._assemble(*state, with_slopes=True)
        jacobian = Jacobian.of(self._assemble, at.matrix, fronts_of(self.mesh, at.matrix), extra)
        return Linearisation.of(self._assemble, jacobian, state, []), at

    def _stacked(self, states: list[State]) -> np.ndarray:
        return np.array(list(map(self._whole, states)))

    def _whole(self, state: State, extra: int = 0) -> np.ndarray:
        weights = completed(self.plan, self.mesh, state.weights)
        return self._level(weights * self.mesh.live(extra).any(axis=2, keepdims=True))[:, :, None]

    def _level(self, weights: np.ndarray) -> np.ndarray:
        """Less the levels that the problem leaves free."""
        free = np.isin(range(weights.shape[2]), list(self.plan.whole.free_parts))
        return self.mesh.centred(weights, free) if free.any() else weights
