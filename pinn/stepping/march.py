"""One march from the initial state to the ends of time, step by step."""

import dataclasses
from collections.abc import Callable

import numpy as np

from ..core.radau import lagrange, radau
from ..local.estimate import UNRESOLVED
from ..local.limits import Exhausted
from ..local.mesh import RICHER, Mesh
from ..local.tree import Tree
from .control import Control
from .indicators import Trial
from .meshes import Mesher
from .ordinary import Ordinary
from .partial import Partial
from .plan import Evolution
from .records import Front, March, Step
from .stages import Span, Stages, Stepper, Task, padded
from .start import start_on
from .transfer import Transfer

SHORTEST = 1e-14  # step, of the time itself
SLIGHT = 30.0  # times the squared error allowed: one that is let pass if a shorter step has it too
LENIENT = 4.0  # the same: one that a dear step may have, since the next is mended instead
BLOWN_UP = 1e4  # times the size that a field had, or was expected to have
KICK = 1e-3  # of a step

States = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(eq=False)
class Marcher:
    """It adds to `march`, which is whole after each step."""

    plan: Evolution
    march: March
    watch: Callable[[], None]

    def __post_init__(self) -> None:
        march = self.march
        self._mesher, self.control = Mesher(self.plan, march.degree), Control(self.plan, march)
        self.meshes = list(map(self._mesher.mesh, march.trees))
        self.weights = sum(step.error.size for step in march.steps) + sum(map(_bulk, self.meshes))
        self._trend: np.ndarray | None = None  # the rates at the front, if they are a good guess
        if march.fronts:
            self._use(self.meshes[march.fronts[-1].tree])
        else:
            march.fronts.append(self._begun(self._mesher.first, 0.0)._replace(tree=self._number()))

    @property
    def reached(self) -> tuple[float, float]:
        times = [front.time for front in self.march.fronts]
        return min(times), max(times)

    @property
    def is_done(self) -> bool:
        return self.reached == self.plan.ends

    @property
    def has_blown_up(self) -> bool:
        """In both solutions."""
        first, *last = (
            np.abs(own[:, 0, 0]).max(axis=0)
            for own in (self.march.fronts[0].states[0], *self.march.fronts[-1].states)
        )
        return bool((np.minimum(*last) > BLOWN_UP * (first + self.march.spreads)).any())

    @property
    def has_parted(self) -> bool:
        """Whether the two solutions no longer have the same shape."""
        if not self.march.steps:
            return False
        size, _, error = np.linalg.norm(self.march.steps[-1].moments, axis=1)
        return bool((error > UNRESOLVED * np.maximum(size, self.march.spreads)).any())

    def step(self) -> None:
        """Raises `Exhausted` if none can be made."""
        plan, fronts, front = self.plan, self.march.fronts, self.march.fronts[-1]
        if is_first := len(fronts) == 1 or front.time in plan.ends:
            way = 1 if self.reached[1] < plan.ends[1] else -1
            front = self._begun(self._mesher.first, way * plan.span)
        front, end, trial, allowed = self._accepted(front, is_first)

        lost, (coarse, richer) = front.lost + trial.lost, trial.solved
        squares = coarse.squares | (self._start.squares if is_first else {})
        given = trial.series[0], trial.error, lost + trial.unseen, squares
        step = Step.of((front.time, end), self._number(), trial.mesh, *given)
        if is_first:
            lost = lost + (self._start.rest * trial.mesh.shares).sum(axis=0)
        growth = self.control.growth(trial, allowed)
        size = front.size if end in plan.breaks and growth >= 1 else trial.size * growth
        has_trend = (
            plan.is_flow or self._is_dear and not plan.form.is_linear
        ) and end not in plan.breaks
        self._trend = coarse.weights[:, :, 1, -1:] if has_trend else None
        # What diffusion drops is gone within a step.
        later = Front(
            end, size, 0, (coarse.end, richer.end), lost * (not plan.structure.is_diffusive)
        )
        if end not in plan.ends:
            later = self._moved(
                later, self._mesher.adapted(trial, allowed, (end, end + size)), False
            )

        if len(fronts) == 1:
            fronts[0] = front._replace(tree=step.tree)
        fronts[len(fronts) - (not is_first) :] = [later._replace(tree=self._number())]
        self.march.steps.append(step)
        self.march.has_jump = bool(trial.is_singular.any())
        self.control.count(step)
        self.weights += step.error.size

    def forget(self) -> None:
        """What a checkpoint lacks, so that a resumed march takes the same course."""
        self._trend = None
        self._use(self._stepper.mesh)

    def _accepted(self, front: Front, is_first: bool) -> tuple[Front, float, Trial, np.ndarray]:
        """The front on the boxes that the step needs, its end, the step, and the error allowed."""
        longer, before = None, 0.0
        # The step after a break may have much of the whole error already.
        most = LENIENT if self._is_dear and front.time not in self.plan.breaks else 1
        may_inherit = bool(self.plan.materials.axes) or not self.plan.rates.all()
        while True:
            size = (end := self.control.end(front)) - front.time
            if abs(size) <= SHORTEST * max(abs(front.time), SHORTEST * self.plan.span):
                raise Exhausted("its steps have shrunk to nothing")
            front = self._moved(front, self._mesher.graded(self._tree, (front.time, end)), is_first)
            if (trial := self._tried(front, Span(front.time, size), is_first)) is None:
                front = front._replace(size=size / 3)
                continue
            allowed = self.control.allowed(front, end, trial)
            excess, parts = (trial.in_time / allowed).sum(), (trial.in_space / allowed).sum(axis=2)
            if np.maximum(excess, parts.sum()) <= most:
                return front, end, trial, allowed
            # No step lowers an error that the state holds, which a constraint magnifies or new
            # boxes set free as fast waves. A long step damps it.
            if longer and longer[2].mesh is trial.mesh and before < 1.5 * excess:
                return longer
            is_slight = may_inherit and excess < SLIGHT and parts.sum() <= 1
            longer, before = (front, end, trial, allowed) if is_slight else None, excess
            if not excess <= 1:  # after a jump it hardly falls with the step, so hurry
                shrinking = min(self.control.growth(trial, allowed) ** 1.5, 0.7)
                front = front._replace(size=size * shrinking)
            if not parts.sum() <= max(1, excess / 100):  # or else it may come from the long step
                tree = self._mesher.refined(trial.mesh, parts)
                if tree is self._tree and excess <= 1:
                    raise Exhausted("its worst boxes are as small as they can be")
                front = self._moved(front, tree, is_first)

    def _tried(self, front: Front, span: Span, is_first: bool) -> Trial | None:
        plan, stepper = self.plan, self._stepper
        is_sudden = plan.is_flow and front.time in plan.breaks
        if (states := self._kicked(front.states, span) if is_sudden else front.states) is None:
            return None
        errors = self.control.of_iteration(span, stepper.mesh.norms(states[1][:, :, 0]))
        if (solved := self._solved(states, span, errors, is_first)) is None:
            return None
        task, coarse, better = solved
        if (turns := stepper.growth(task, better) * abs(span.size)) > self.march.stages:
            return None
        levels = np.arange(states[0].shape[2])[:, None]
        is_held = (levels < plan.rates) | (levels == 0) & (is_first and self._start.is_given)
        is_held &= ~plan.structure.multipliers
        skipped = stepper.skipped(task, better)
        if is_first:  # what the start lacks lasts as its finest features do
            before, after = (self._finest(own) for own in (states[1], better.weights[:, :, 0]))
            skipped = skipped + self._start.rest * np.fmin(after / (before + 1e-300), 1)
        given = (coarse, better), is_held, skipped, stepper.missed(task, better)
        has_jump = self.march.has_jump or stepper.has_jump(task, better, self.march.spreads)
        rest = self.march.stages / max(turns, 1e-300), plan.structure.multipliers & has_jump
        return Trial(plan, stepper.mesh, span.size, states, *given, *rest)

    def _solved(
        self, states: States, span: Span, errors: tuple[np.ndarray, np.ndarray], is_first: bool
    ) -> tuple[Task, Stages, Stages] | None:
        """The task of the richer solution, and the stages of both."""
        state, richer = states
        rule, fine = radau(self.march.stages), radau(self.march.stages + RICHER)
        guess = np.zeros((*state.shape[:2], rule.stages, state.shape[3]))
        if self._trend is not None:  # so that its first Jacobian is that of the middle of the step
            guess += self._trend * span.size * rule.nodes[:, None] * (self.plan.rates > 0)
        if (coarse := self._stepper(Task(0, span, state, guess, *errors, is_first))) is None:
            return None
        changes = lagrange(rule.nodes, fine.nodes) @ coarse.weights[:, :, 0] - state[:, :, :1]
        rate = coarse.rate if self.plan.form.is_linear and coarse.iterations == 2 else 1.0
        task = Task(RICHER, span, richer, padded(changes, richer.shape[1]), *errors, is_first, rate)
        return None if (better := self._stepper(task)) is None else (task, coarse, better)

    def _kicked(self, states: States, span: Span) -> States | None:
        """After the impulse of pressure with which a flow meets a sudden change on its walls.

        They are the start of a very short step, which leaves a state that needs none as it is.
        """
        span, is_left = span._replace(size=KICK * span.size), self.plan.structure.multipliers
        errors = self.control.of_iteration(span, self._stepper.mesh.norms(states[1][:, :, 0]))
        noise = np.where(is_left, np.inf, errors[1])
        if (solved := self._solved(states, span, (noise, noise), True)) is None:
            return None
        state, richer = (
            np.where(is_left, old, new.start) for old, new in zip(states, solved[1:], strict=True)
        )
        return state, richer

    def _finest(self, weights: np.ndarray) -> np.ndarray:
        """[cell, output]: the square of the richer features, at the first level or stage."""
        return np.asarray(self._mesher.is_fine @ weights[:, :, 0] ** 2)

    def _moved(self, front: Front, tree: Tree, is_first: bool) -> Front:
        if tree is self._tree:
            return front
        if is_first:
            return self._begun(tree, front.size)
        transfer = Transfer(self._stepper.mesh, self._mesher.mesh(tree))
        lost = transfer.old.norms(transfer.loss(front.states[1][:, :, 0])) ** 2
        self._use(transfer.new)
        states = transfer(front.states[0]), transfer(front.states[1])
        self._trend = None if self._trend is None else transfer(self._trend)
        return front._replace(states=states, lost=front.lost + lost)

    def _begun(self, tree: Tree, size: float) -> Front:
        """The richer start has its own points too."""
        self._use(mesh := self._mesher.mesh(tree))
        self._start = start_on(self.plan, mesh, is_fine=True)
        coarse = start_on(self.plan, mesh, is_fine=False).state[:, ~self._mesher.is_fine]
        return Front(self.plan.origin, size, 0, (coarse, self._start.state), 0 * self.march.spreads)

    def _use(self, mesh: Mesh) -> None:
        given, has_space = (self.plan, mesh, self.watch), bool(self.plan.materials.axes)
        self._stepper: Stepper = (
            Partial(*given) if has_space else Ordinary(*given, self.march.steps)
        )

    @property
    def _is_dear(self) -> bool:
        """Whether a step costs so much that doing it again is worse than a larger error."""
        return self.march.dimension > 1 and (self.march.is_crowded or not self.plan.form.is_linear)

    @property
    def _tree(self) -> Tree:
        return self._stepper.mesh.cells.tree

    def _number(self) -> int:
        """Of the present mesh, which is kept from now on."""
        if not self.meshes or self.meshes[-1] is not self._stepper.mesh:
            self.meshes.append(self._stepper.mesh)
            self.march.trees.append(self._tree)
            self.weights += _bulk(self._stepper.mesh)
        return len(self.meshes) - 1


def _bulk(mesh: Mesh) -> int:
    """The weights that take as much memory as its rule: about one for each point."""
    return int(((mesh.degrees + RICHER + 1) ** mesh.cells.dimension).sum())
