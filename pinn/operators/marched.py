"""Members of a family that are marched, all on the same boxes and with the same steps."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from ..core.radau import radau
from ..local.limits import Exhausted, Unsuited
from ..local.linearisation import State
from ..local.mesh import RICHER
from ..local.network import model_with
from ..results.evaluation import outputs_at
from ..spaces.local import Slabs
from ..spaces.model import Model
from ..stepping import loop
from ..stepping.control import Control
from ..stepping.lines import Lines
from ..stepping.meshes import Mesher
from ..stepping.network import joined, network_of
from ..stepping.plan import Evolution
from ..stepping.records import March
from ..stepping.stages import Span
from ..stepping.start import Start, start_on
from .batches import Batch, flat
from .dependence import has_constant_jacobian
from .ensemble import BATCH
from .inputs import Draws
from .sampler import Checked, Sampler, count_of, for_members

SETTLED = 1e-3  # of tol: the error of the iteration in a step
BEYOND = 1.2  # the error over the part of it that the richer solution shows
FEW_STAGES, FROM_TOL = 4, 1e-4  # since a member that is rough gains little from more
MOST_STEPS, MOST_WEIGHTS = 1024, 500_000  # of one member
LEFT = 0.1, 0.5  # the least and the most of the squared error that refining leaves alone
POINTS = 4096  # at which the first member is compared with its ordinary march


@dataclasses.dataclass(eq=False)
class Marched(Sampler):
    plan: Evolution
    edges: np.ndarray  # of the steps
    mesher: Mesher
    stages: int
    first: Draws  # a member
    known: tuple[np.ndarray, np.ndarray, np.ndarray]  # points; its values there; their RMS errors
    units: np.ndarray  # by output, its spread
    pilots = BATCH - 1

    def __post_init__(self) -> None:
        rules = {0: self.mesh.gauss_rule(RICHER), RICHER: self.mesh.rule}
        self._lines = {  # by the degrees more of the points, and of the space
            (k, extra): Lines(self.plan, self.mesh, rules[k], extra, lambda: None)
            for k, extra in ((0, 0), (0, RICHER), (RICHER, RICHER))
        }
        self._starts: dict[int, Start] = {}  # if they are those of every member
        self._parts, self._failed = np.zeros(0), np.zeros(0, bool)

    @classmethod
    def of(
        cls, plan: Evolution, first: Draws, tol: float, loose: float, budget: tuple[float, float]
    ) -> "Marched":
        """The first member is marched in the ordinary way too, to a `loose` tolerance."""
        ending = loop.solve(plan, loop.begin(plan, loose), loose, budget)
        found, domain, edges = ending.found, plan.problem.domain, [plan.ends[0]]
        if ending.status == "stalled":
            raise Unsuited(f"the march of a member stalls: {ending.progress.decisions[-1].reason}")
        points = domain.interior().spread(POINTS, len(domain.axes))[0]
        values = outputs_at(network_of(found.marcher, found.steps)[0], points)
        errors = np.array([found.relative[name] * own for name, own in found.spreads.items()])
        march = March(
            max(tol, 1e-7), found.marcher.march.spreads, len(plan.materials.axes), plan.is_flow
        )
        control, front = Control(plan, march), found.marcher.march.fronts[0]
        while edges[-1] < plan.ends[1]:
            edges.append(control.end(front._replace(time=edges[-1], size=plan.span)))
        mesher = Mesher(plan := for_members(plan), march.degree)
        mesh = mesher.mesh(mesher.graded(mesher.first, plan.ends))
        stages = FEW_STAGES if tol >= FROM_TOL else march.stages
        units = plan.by_output(np.array(list(found.spreads.values())))
        return cls(
            plan, mesh, tol, np.array(edges), mesher, stages, first, (points, values, errors), units
        )

    @property
    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        shares, count = np.diff(self.edges) / self.plan.span, self.stages + RICHER
        return shares.repeat(count), np.tile(np.arange(count), len(shares))

    def solve(self, draws: Draws) -> np.ndarray:
        return np.concatenate([self._marched(own, 0)[0] for own in _batches(draws)])

    def enrich(self, draws: Draws) -> Checked:
        richer = np.concatenate([self._marched(own, RICHER)[0] for own in _batches(draws)])
        return Checked(weights := self.solve(draws), richer - weights)

    def check(self, draws: Draws) -> Checked:
        """What both spaces miss shows in the first member, by its ordinary march."""
        draws = {name: np.vstack([self.first[name], own]) for name, own in draws.items()}
        weights, (richer, lost) = self.solve(draws), self._marched(draws, RICHER, True)
        errors = BEYOND * (richer - weights)
        is_failed = ~np.isfinite(errors[:, :, :, :: self.stages + RICHER]).all(axis=(1, 2, 4))
        self._failed = np.diff(is_failed, prepend=False).any(axis=0)  # the step where each does
        if self._failed.any():
            return Checked(np.nan * weights, errors)
        lost = lost * self.shares[:, 0, :: self.stages + RICHER]
        squares = self.squares(errors) + self.plan.by_field(lost.sum(axis=(1, 2)))
        unseen = self._unseen(weights[0], np.sqrt(squares[0]))
        parts = (richer**2 * self.shares).mean(axis=0) + 1e-300
        self._parts = parts.reshape(*parts.shape[:2], -1, self.stages + RICHER, parts.shape[3])
        is_fine = self.mesher.is_fine
        self._parts[:, :, :, 0][:, is_fine] += lost.mean(axis=0)[:, None] / is_fine.sum()
        if unseen.any():  # it may arise anywhere
            self._parts[:, -1, :, -1] += (
                self.plan.by_output(unseen) / parts[:, 0].size * self.stages
            )
        return Checked(weights[1:], self.enlarged(errors, squares + unseen)[1:])

    def _unseen(self, weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """By field, the square of the first member's error, if its estimate is far too small."""
        points, values, doubts = self.known
        plain = self.mesh.plain(weights.reshape(*weights.shape[:2], -1)).reshape(weights.shape)
        gaps = np.where(
            self.plan.problem.absent(points), 0, outputs_at(self.model(plain), points) - values
        )
        squares = self.plan.by_field((gaps**2).mean(axis=0))
        return np.where(squares > (3 * (errors + doubts)) ** 2, squares, 0)

    def refined(self, spreads: np.ndarray, gain: float) -> "Marched":
        """The cells and steps that hold most of the finest weights are halved (Dörfler, 1996)."""
        tree, is_halved = self.mesh.cells.tree, self._failed
        if not is_halved.any():
            parts = self._parts @ self.plan.by_output(spreads**-2.0)
            in_space = parts.sum(axis=(2, 3)) * self.mesher.is_fine
            totals = np.r_[in_space.sum(axis=1), parts[..., self.stages :].sum(axis=(0, 1, 3))]
            order, is_marked = np.argsort(totals), np.zeros(len(totals), bool)
            is_marked[order] = np.cumsum(totals[order]) > totals.sum() * np.clip(
                0.5 / gain**2, *LEFT
            )
            is_split, is_halved = np.split(is_marked, [len(in_space)])
            if is_split.any():
                marks = in_space / in_space.sum(axis=1, keepdims=True) * is_split[:, None]
                tree = self.mesher.refined(self.mesh, marks)
        edges = np.union1d(self.edges, (self.edges[1:] + self.edges[:-1])[is_halved] / 2)
        mesh = self.mesher.mesh(tree)
        if len(edges) > MOST_STEPS or mesh.sizes.sum() * len(edges) * self.stages > MOST_WEIGHTS:
            raise Exhausted("a member would need too many boxes and steps")
        return dataclasses.replace(self, mesh=mesh, edges=edges, units=self.plan.by_output(spreads))

    def model(self, plain: np.ndarray) -> Model:
        count, (cells, features, _, outputs) = len(self.edges) - 1, plain.shape
        whole, order = joined(self.plan, self.mesher.degree, [self.mesh] * count, self.edges)
        by_step = np.moveaxis(plain.reshape(cells, features, count, -1, outputs), 2, 0)
        weights = by_step.reshape(count * cells, -1, outputs)[order]
        kind = functools.partial(Slabs, time=self.plan.time, stages=self.stages + RICHER)
        return model_with(self.plan, whole, State(weights, np.zeros(0)), kind)

    def _marched(
        self, draws: Draws, extra: int, counts_losses: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights, and [member, cell, step, output] the squared errors that they miss."""
        count, lines, rule = count_of(draws), self._lines[extra, extra], radau(self.stages + extra)
        starts = [self._start(draws, k, extra) for k in range(count)]
        state = np.stack([own.state[:, : lines.width] for own in starts], axis=3)
        wanted = self.units * max(SETTLED * self.tol, 1e-12)
        given = self.ensemble, draws, state, wanted, has_constant_jacobian(self.plan)
        batch = Batch(lines, self._lines[extra, RICHER], rule, *given)
        cells, features, outputs = self.mesh.live(0).shape
        found = np.zeros(
            (count, cells, features, len(self.edges) - 1, self.stages + RICHER, outputs)
        )
        lost = np.zeros((count, cells, len(self.edges) - 1, outputs))
        # Diffusion soon forgets the detail of its start.
        lasting = 1 if self.plan.structure.is_diffusive else None
        lost[:, :, :lasting] = np.array([own.rest for own in starts])[:, :, None]
        for i, (start, end) in enumerate(itertools.pairwise(self.edges.tolist())):
            weights = batch.step(span := Span(start, end - start))
            series = rule.series @ np.moveaxis(weights[:, :, 0], 3, 0)
            found[:, :, : lines.width, i, : rule.stages] = series
            if counts_losses and np.isfinite(weights).all():
                self.ensemble.choose(draws, np.arange(count))
                each = lines.skipped(span.times(self.plan, rule.nodes).repeat(count), flat(weights))
                lost[:, :, i] += np.einsum(
                    "s,csmo->mco", rule.weights, each.reshape(cells, -1, count, outputs)
                )
        return found.reshape(count, cells, features, -1, outputs), lost

    def _start(self, draws: Draws, member: int, extra: int) -> Start:
        if extra in self._starts:
            return self._starts[extra]
        self.ensemble.choose(draws, member)
        start = start_on(self.plan, self.mesh, bool(extra))
        system = self.plan.structure.system
        groups = [own for own in system.groups if self.plan.time in own.region.fixed]
        sources = (
            node.source for own in (*groups, *system.guesses) for node in own.expression.nodes
        )
        if not any(getattr(source, "name", None) in draws for source in sources):
            self._starts[extra] = start
        return start


def _batches(draws: Draws) -> Iterator[Draws]:
    for start in range(0, count_of(draws), BATCH):
        yield {name: own[start : start + BATCH] for name, own in draws.items()}
