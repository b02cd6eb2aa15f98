"""Integrals over a march: its balances and its goals, from the corrected fields on the walls."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..core.radau import radau, units
from ..local.assembly import Batch
from ..local.basis import with_value
from ..local.conservation import Account, Reading, accounts
from ..local.goals import Aim, batches_of, spread_of
from ..local.limits import Unsuited
from ..local.mesh import RICHER
from ..notation.expression import Order
from ..problem.lowering import Group
from ..results.goals import Target
from ..results.result import Result
from .lines import Lines
from .march import Marcher
from .network import directions, network_of
from .plan import Evolution, field_switches
from .records import Step
from .stages import Span


@dataclasses.dataclass(frozen=True, eq=False)
class Totals:
    marcher: Marcher
    watch: Callable[[], None]

    def accounts(self) -> dict[str, Account]:
        plan = self.marcher.plan
        return accounts(plan.structure, plan.form.pointwise, self._read)

    def aim(self, target: Target) -> Aim:
        plan, group = self.marcher.plan, target.group
        orders, moment = with_value(group.expression), target.fixed.get(plan.time)
        if _needs_adapting(plan, group):
            return self._adaptive_aim(target)
        in_space = {axis: own for axis, own in target.fixed.items() if axis != plan.time}
        steps, scale = self.marcher.march.steps, 0.0
        if moment is not None:  # the later one, as in the network
            steps = [max((own for own in steps if own.lower <= moment), key=lambda own: own.lower)]
        sizes = plan.structure.probe.units_of(orders, self.marcher.march.spreads).T
        terms = functools.partial(plan.form.pointwise.rows, group.expression, orders)
        # Of the solution, of its two variants, and of the solution without the defects.
        totals = np.zeros((4, len(group.rows)))
        for lines, own in self._by_mesh(steps):
            batches = list(batches_of(dataclasses.replace(target, fixed=in_space), lines.assembler))
            if not batches:
                raise Unsuited(f"the goal {group.names[0]} lies on no part of its boxes")
            for patch, step in itertools.product(lines.patches(batches, orders), own):
                for k, change in enumerate([0 * step.error, *directions(step)]):
                    given = self._sampled(step, step.widened + change, moment)
                    (((_, points, normals, shares, jets), plain),) = lines.readings(patch, *given)
                    rows, slopes = terms(points, normals, jets)
                    totals[k] += shares @ rows
                    if not k:
                        totals[3] += shares @ terms(points, normals, plain)[0]
                        scale += shares @ np.abs(np.nan_to_num(slopes) * sizes).sum(axis=(1, 2, 3))
        error = float(np.linalg.norm(totals[1:3] - totals[0]))
        return Aim(error, spread_of(totals[1], error, scale), np.zeros(0), totals[0] - totals[3])

    def _adaptive_aim(self, target: Target) -> Aim:
        steps = sorted(self.marcher.march.steps, key=lambda step: step.lower)
        model, error_map = network_of(self.marcher, steps)
        draft = Result(
            self.marcher.plan.problem, model, "", "", {}, {}, {}, {}, _error_map=error_map
        )
        error, none = target.error(draft), np.zeros(len(target.group.rows))
        return Aim(error, spread_of(target.value(draft), error, 0), np.zeros(0), none)

    def _read(self, material: int, orders: tuple[Order, ...], on_walls: bool) -> Iterator[Reading]:
        plan, march = self.marcher.plan, self.marcher.march

        def chosen(lines: Lines, on_walls: bool) -> list[Batch]:
            sites = lines.rule.faces if on_walls else lines.rule.inside
            every = lines.assembler.batches
            return [
                own for own in every if own.materials.count(material) == 1 and own.sites is sites
            ]

        for lines, steps in self._by_mesh(march.steps):
            for patch, step in itertools.product(
                lines.patches(chosen(lines, on_walls), orders), steps
            ):
                found = lines.readings(patch, *self._sampled(step, step.widened, None))
                yield from (own for own, _ in found if own.material == material)
        fronts = sorted(march.fronts, key=lambda front: front.time)
        for front, way in ((fronts[0], -1), (fronts[-1], 1)) if on_walls else ():
            lines, state = self._lines(front.tree), front.states[0]
            weights = np.zeros((len(state), lines.width, state.shape[2] + 1, 1, state.shape[3]))
            weights[:, : state.shape[1], :-1, 0] = state
            for patch in lines.patches(chosen(lines, False), orders):
                ((own, _),) = lines.readings(patch, np.array([front.time]), np.ones(1), weights)
                own.normals[:, plan.time] = way
                yield own

    def _sampled(
        self, step: Step, series: np.ndarray, moment: float | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Times, their weights, and the levels there. Without a `moment`, those of the stages."""
        plan, size = self.marcher.plan, step.upper - step.lower
        if moment is None:
            rule, is_back = radau(self.marcher.march.stages), step.upper <= plan.origin
            span = Span(step.upper, -size) if is_back else Span(step.lower, size)
            times, durations = span.times(plan, rule.nodes), size * rule.weights
        else:
            times, durations = np.array([moment]), np.ones(1)
        places, levels = (times - step.lower) / size, range(plan.rates.max() + 1)
        tables = np.array([units(places, series.shape[2], k) / size**k for k in levels])
        return times, durations, tables @ series[:, :, None]

    def _by_mesh(self, steps: Sequence[Step]) -> Iterator[tuple[Lines, list[Step]]]:
        for tree, own in itertools.groupby(steps, lambda step: step.tree):
            yield self._lines(tree), list(own)

    def _lines(self, tree: int) -> Lines:
        mesh = self.marcher.meshes[tree]
        return Lines(self.marcher.plan, mesh, mesh.rule, RICHER, self.watch)


def _needs_adapting(plan: Evolution, goal: Group) -> bool:
    """Whether it switches with the fields, or reads a rate that the stages do not have."""
    rate = max((order.count(plan.time) for order in goal.expression.orders), default=0)
    return bool(rate > plan.rates.max() or field_switches(goal))
