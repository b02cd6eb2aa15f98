"""One march from the initial state to the ends of time, with steps and boxes chosen from the error."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from ..core.radau import lagrange, radau
from ..local.limits import Exhausted
from ..local.mesh import RICHER, Mesh
from ..local.outline import GRADING, PATCH_GRADING
from ..local.tree import Tree
from .indicators import Trial, moments
from .meshes import Mesher, Transfer
from .ordinary import Ordinary
from .partial import Partial
from .plan import Evolution
from .records import Front, March, Step
from .stages import Span, Task, padded
from .start import start_on

LONGEST = 1 / 8  # of the span: a step between whose stages only a narrow feature could hide
SHORTEST = 1e-14  # of the time itself
SAFETY, MOST_GROWTH, MOST_SHRINKING = 0.85, 4.0, 0.1
WORTH = 1.3  # the least growth of a step that pays for new factors
HARD = 14  # iterations, after which a step does not grow
EARLY = 6.0  # see `Marcher._allowed`
SMALL = 1e-4  # of its spread: a value down to which an ordinary equation's error is relative
ROUNDING = 2e-14
SETTLED, CONSTRAINED = (
    1e-2,
    1e-4,
)  # of a step's error: that of the iteration; and less with constraints
# Of the error allowed in space: at which boxes are split ahead of need, what that leaves, and what
# all the boxes may have once they are merged.
AHEAD, LEFT, MERGED = 0.5, 0.05, 0.1
FEW = 0.1  # of the boxes: too few to merge for their own sake
BLOWN_UP = 1e4  # times the size that a field had, or was expected to have
MOST_WEIGHTS = 5 * 10**7  # of the whole history


@dataclasses.dataclass(eq=False)
class Marcher:
    """It adds to `march`, which is whole after each step."""

    plan: Evolution
    march: March
    watch: Callable[[], None]

    def __post_init__(self) -> None:
        march, self.mesher = self.march, Mesher(self.plan, self.march.degree)
        self.meshes = list(map(self.mesher.mesh, march.trees))
        self._sums, self._weights = np.zeros((3, len(march.spreads))), 0
        for step in march.steps:
            self._count(step)
        if march.fronts:
            self._use(self.meshes[march.fronts[-1].tree])
        else:
            march.fronts.append(self._begun(self.mesher.first, 0.0)._replace(tree=self._number()))

    @property
    def reached(self) -> tuple[float, float]:
        times = [front.time for front in self.march.fronts]
        return min(times), max(times)

    @property
    def is_done(self) -> bool:
        return self.reached == self.plan.ends

    @property
    def has_blown_up(self) -> bool:
        first, last = self.march.fronts[0], self.march.fronts[-1]
        before, after = (np.abs(own.states[0][:, 0, 0]).max(axis=0) for own in (first, last))
        return bool((after > BLOWN_UP * (before + self.march.spreads)).any())

    def step(self) -> None:
        """Raises `Exhausted` if no step can be made."""
        plan, fronts = self.plan, self.march.fronts
        if is_first := len(fronts) == 1 or fronts[-1].time in plan.ends:
            way = 1 if self.reached[1] < plan.ends[1] else -1
            front = self._begun(self.mesher.first, way * LONGEST * plan.span)
        else:
            front = fronts[-1]
        front, end, trial, allowed = self._accepted(front, is_first)
        lost = front.lost + trial.lost
        step = Step(
            *sorted([front.time, end]),
            self._number(),
            trial.series[0],
            trial.error,
            lost + trial.unseen,
            trial.solved[0].squares | (self._start.squares if is_first else {}),
        )
        if self._weights + step.error.size > MOST_WEIGHTS:
            raise Exhausted(f"its history would need more than {MOST_WEIGHTS:,} weights")
        if is_first:
            lost = lost + (self._rest * trial.mesh.shares).sum(axis=0)
        states, growth = (trial.solved[0].end, trial.solved[1].end), self._growth(trial, allowed)
        size = front.size if end in plan.breaks and growth >= 1 else trial.size * growth
        # What diffusion drops is gone within a step.
        later = Front(end, size, 0, states, lost * (not plan.structure.is_diffusive))
        if end not in plan.ends:
            later = self._adapted(later, trial, allowed)
        if len(fronts) == 1:
            fronts[0] = front._replace(tree=step.tree)
        self.march.steps.append(step)
        fronts[len(fronts) - (not is_first) :] = [later._replace(tree=self._number())]
        self._count(step)

    def _accepted(self, front: Front, is_first: bool) -> tuple[Front, float, Trial, np.ndarray]:
        """The front on the boxes that the step needs, its end, the step, and the error allowed."""
        while True:
            end, mesh = self._end(front), self._mesh
            if (
                tree := self.mesher.graded(mesh.cells.tree, (front.time, end))
            ) is not mesh.cells.tree:
                front = self._moved(front, tree, is_first)
            size, mesh = end - front.time, self._mesh
            if abs(size) <= SHORTEST * max(abs(front.time), SHORTEST * self.plan.span):
                raise Exhausted("its steps have shrunk to nothing")
            if (trial := self._tried(front, end, is_first)) is None:
                front = front._replace(size=size / 3)
                continue
            allowed = self._allowed(front, end, trial)
            excess, parts = (trial.in_time / allowed).sum(), (trial.in_space / allowed).sum(axis=2)
            if excess <= 1 and parts.sum() <= 1:
                return front, end, trial, allowed
            if not excess <= 1:
                # After a jump the error hardly falls with the step, so hurry.
                front = front._replace(size=size * min(self._growth(trial, allowed) ** 1.5, 0.7))
            if not parts.sum() <= max(1, excess / 100):
                if (
                    tree := self.mesher.refined(mesh, parts, LEFT)
                ).leaves.size > mesh.cells.tree.leaves.size:
                    front = self._moved(front, tree, is_first)
                elif excess <= 1:
                    raise Exhausted("its worst boxes are as small as they can be")

    def _end(self, front: Front) -> float:
        """Of the next step. Those up to a break are alike, so that they share their factors."""
        plan, way = self.plan, math.copysign(1, front.size)
        ahead = plan.breaks[way * plan.breaks > way * front.time]
        stop = float(ahead[0 if way > 0 else -1])
        first, last = (own[:, plan.time] for own in plan.materials.uncut[:2])
        widths, gaps = last - first, np.maximum(first - front.time, front.time - last).clip(0)
        is_before = way * (first - front.time) > 0
        near = (PATCH_GRADING * widths + GRADING * gaps) / (1 + GRADING * is_before)
        limits = np.maximum(near, PATCH_GRADING * widths)[widths > 0]
        size = min(abs(front.size), limits.min(initial=LONGEST * plan.span))
        count = math.ceil(abs(stop - front.time) / size - 1e-6)
        return stop if count <= 1 else front.time + (stop - front.time) / count

    def _tried(self, front: Front, end: float, is_first: bool) -> Trial | None:
        plan, stepper, span = self.plan, self._stepper, Span(front.time, end - front.time)
        rule, fine = radau(self.march.stages), radau(self.march.stages + RICHER)
        (state, richer), sizes = front.states, self._mesh.norms(front.states[1][:, :, 0])
        # Errors of the iteration add up, unlike those of the rule, and a constraint magnifies them.
        shares = np.where(plan.rates, 1 if plan.rates.all() else CONSTRAINED, 1) * SETTLED
        noise = np.maximum(shares * self.march.level * self._units(sizes), ROUNDING * sizes)
        wanted = noise * np.where(
            plan.rates, np.clip(abs(span.size) / plan.span / SETTLED, 1e-6, 1), 1
        )
        guess = np.zeros((*state.shape[:2], rule.stages, len(sizes)))
        if (coarse := stepper(Task(0, span, state, guess, wanted, noise, is_first))) is None:
            return None
        changes = lagrange(rule.nodes, fine.nodes) @ coarse.weights[:, :, 0] - state[:, :, :1]
        rate = coarse.rate if plan.form.is_linear and coarse.iterations == 2 else 1.0
        guess = padded(changes, richer.shape[1])
        if (
            better := stepper(
                task := Task(RICHER, span, richer, guess, wanted, noise, is_first, rate)
            )
        ) is None:
            return None
        levels = np.arange(state.shape[2])[:, None]
        is_held = (levels < plan.rates) | (levels == 0) & (is_first and self._start.is_given)
        skipped = stepper.skipped(task, better) + (self._rest if is_first else 0)
        given = (coarse, better), is_held, skipped, stepper.missed(task, better)
        return Trial(plan, self._mesh, span.size, front.states, *given)

    def _allowed(self, front: Front, end: float, trial: Trial) -> np.ndarray:
        """By output, the mean square of a step's error.

        Diffusion soon forgets the detail of a jump, and the time just after one counts for little.
        So the error may then go as one over that time, which adds only a logarithm to the total.
        """
        plan, (mean, deviation) = self.plan, moments(trial.mesh, trial.series[1])
        sizes, slack = np.hypot(mean, deviation), 1.0
        if plan.structure.is_diffusive:
            behind = (end - plan.breaks) * math.copysign(1, front.size)
            since = behind[behind > 0].min() * (1 if front.time in plan.breaks else EARLY)
            slack = max(1, plan.span / ((len(plan.breaks) - 1) * since))
        units = self._units(sizes, self._sums + self._sum(abs(trial.size), mean, deviation))
        return np.asarray(
            np.maximum(slack * (self.march.level * units) ** 2, (ROUNDING * sizes) ** 2)
        )

    def _units(self, sizes: np.ndarray, sums: np.ndarray | None = None) -> np.ndarray:
        """By output, what its error is measured against."""
        plan, (duration, first, second) = self.plan, self._sums if sums is None else sums
        # The spread over all of the time is at least this, whatever is to come.
        least = plan.by_field((second - first**2 / duration.clip(1e-300)).clip(0) / plan.span)
        units = np.maximum(self.march.spreads, plan.by_output(np.sqrt(least)))
        # A small value may yet grow.
        return units if plan.materials.axes else sizes.clip(SMALL * units, units)

    def _sum(self, duration: float, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        about = mean - self.plan.structure.scales.offset
        return duration * np.array([1 + 0 * about, about, about**2 + deviation**2])

    def _count(self, step: Step) -> None:
        own = moments(self.meshes[step.tree], step.weights)
        self._sums += self._sum(step.upper - step.lower, *own)
        self._weights += step.error.size

    def _growth(self, trial: Trial, allowed: np.ndarray) -> float:
        excess = np.nan_to_num((trial.in_time / allowed).sum(), nan=np.inf) + 1e-300
        growth = np.clip(SAFETY * excess ** (-0.5 / self.march.stages), MOST_SHRINKING, MOST_GROWTH)
        is_hard = max(own.iterations for own in trial.solved) > HARD
        is_kept = excess <= 1 and growth > (1 + SAFETY) / 2 and (growth < WORTH or is_hard)
        return 1.0 if is_kept else float(growth)

    def _adapted(self, front: Front, trial: Trial, allowed: np.ndarray) -> Front:
        """With boxes split that will soon be too large, and those merged that have little in them."""
        mesh, mesher, parts = trial.mesh, self.mesher, (trial.in_space / allowed).sum(axis=2)
        if not mesh.cells.dimension:
            return front
        tree, most = mesh.cells.tree, MERGED / len(mesh.cells)
        if parts.sum() > AHEAD:
            tree = mesher.refined(mesh, parts, LEFT)
        squares = (trial.squares / allowed).sum(axis=2)
        nodes = mesher.mergers(mesh, squares, most, (front.time, front.time + front.size))
        is_marked = np.isin(np.arange(len(tree)), tree.parents[len(mesh.cells.tree) :])
        nodes = nodes[~np.isin(nodes, tree.parents[is_marked])]
        if len(nodes) > FEW * len(mesh.cells) * (tree is mesh.cells.tree):
            transfer = Transfer(mesh, mesher.mesh(mesh.cells.tree.merged(nodes)))
            costs = transfer.cost(trial.series[1], mesher.is_fine) @ (1 / allowed)
            parents = tree.parents[mesh.cells.leaves]
            nodes = nodes[np.bincount(parents, costs, len(tree))[nodes] <= most]
            tree = tree.merged(nodes) if len(nodes) else tree
        return front if tree is mesh.cells.tree else self._moved(front, tree, False)

    def _moved(self, front: Front, tree: Tree, is_first: bool) -> Front:
        if is_first:
            return self._begun(tree, front.size)
        transfer = Transfer(self._mesh, self.mesher.mesh(tree))
        lost = self._mesh.norms(transfer.loss(front.states[1][:, :, 0])) ** 2
        self._use(transfer.new)
        states = transfer(front.states[0]), transfer(front.states[1])
        return front._replace(states=states, lost=front.lost + lost)

    def _begun(self, tree: Tree, size: float) -> Front:
        """The richer start has its own points too."""
        self._use(mesh := self.mesher.mesh(tree))
        self._start = start_on(self.plan, mesh, mesh.fine_rule(1).inside)
        coarse = start_on(self.plan, mesh, mesh.rule.inside).state[:, ~self.mesher.is_fine]
        return Front(self.plan.origin, size, 0, (coarse, self._start.state), 0 * self.march.spreads)

    def _use(self, mesh: Mesh) -> None:
        given = self.plan, mesh, self.watch
        self._stepper = (
            Partial(*given) if mesh.cells.dimension else Ordinary(*given, self.march.steps)
        )

    @property
    def _mesh(self) -> Mesh:
        return self._stepper.mesh

    @property
    def _rest(self) -> np.ndarray:
        """[cell, output]: of the initial state, beyond the richer space."""
        return self._start.rest[:, 0]

    def _number(self) -> int:
        """Of the present mesh, which is kept from now on."""
        if not self.meshes or self.meshes[-1] is not self._mesh:
            self.meshes.append(self._mesh)
            self.march.trees.append(self._mesh.cells.tree)
        return len(self.meshes) - 1
