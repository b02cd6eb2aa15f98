"""How an experiment's fields, misfits and goals follow the unknowns, in both spaces."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from ..core import clock
from ..local.assembly import Assembler
from ..local.beginning import planes_to_follow
from ..local.goals import value_of
from ..local.limits import Unsuited
from ..local.linearisation import Jacobian, Linearisation, State, misfits_at, slope, units_of
from ..local.mesh import RICHER, Mesh
from ..local.newton import fronts_of
from ..local.outline import following
from ..local.passes import Carried, Pass
from ..local.rules import Cells
from .experiment import Experiment, Trial
from .reshaping import stretched

NUDGE = 2e-5  # of a size's scale, for the difference by it


class Responses(NamedTuple):
    """Each pass has a response to each position, and then to each initial value that is free."""

    coarse: Pass
    richer: Pass  # whose misfits are those without the estimated error
    goals: dict[str, np.ndarray]  # the slopes [entry, response], in the richer space


def responses_of(experiment: Experiment, trial: Trial) -> Responses:
    """To a number, by the Jacobian. To a size, by a difference between two shapes on one tree."""
    plan, found = trial.plan, trial.last.estimate
    state = State(found.state.weights, trial.positions)
    assemble = Assembler(plan, found.mesh, found.mesh.rule, clock.check)
    jacobians, solved = _solved(assemble, state)
    by_size = {i for name in experiment.sizes for i in plan.fit.places[name].ravel().tolist()}
    each: list[list[tuple[State, np.ndarray]]] = []  # by response, in both spaces
    for i, unit in enumerate(np.eye(len(state.positions))):
        if i in by_size:
            each.append(_by_size(experiment, assemble, solved, unit))
        else:
            each.append(
                [_by_number(assemble, *own, unit) for own in zip(jacobians, solved, strict=True)]
            )
    free = (Linearisation.of(assemble, own, state, []).responses for own in jacobians)
    each += [
        [_with_slope(assemble, state, own) for own in pair] for pair in zip(*free, strict=True)
    ]

    last = trial.last._replace(estimate=dataclasses.replace(found, state=state))
    ends = np.cumsum([len(last.misfits), *(len(own.group.rows) for own in plan.targets.values())])
    passes = []
    for k, misfits in enumerate([last.misfits, true_misfits(trial)]):
        slopes = np.reshape([own[k][1] for own in each], (len(each), ends[-1])).T
        slopes, *goals = np.split(slopes, ends[:-1])
        passes.append(
            last._replace(misfits=misfits, responses=[own[k][0] for own in each], slopes=slopes)
        )
    if not all(np.isfinite(own.slopes).all() for own in passes):
        raise Unsuited("its terms have no finite slopes by the unknowns")
    return Responses(passes[0], passes[1], dict(zip(plan.targets, goals, strict=True)))


def true_misfits(trial: Trial) -> np.ndarray:
    """Without the estimated error of the fields."""
    plan, found = trial.plan, trial.last.estimate
    pointwise = plan.form_at(trial.positions).pointwise
    return plan.fit.misfits(pointwise, found.mesh, found.state.weights + found.error.weights)


def _readings(assemble: Assembler, state: State) -> np.ndarray:
    goals = (value_of(own, assemble, state) for own in assemble.plan.targets.values())
    return np.concatenate([misfits_at(assemble, state), *goals])


def _with_slope(assemble: Assembler, state: State, response: State) -> tuple[State, np.ndarray]:
    return response, slope(functools.partial(_readings, assemble), state, response)


def _solved(assemble: Assembler, state: State) -> tuple[list[Jacobian], list[State]]:
    """In both spaces: the Jacobian, and the state after a Newton step."""
    at, units = assemble(*state, with_slopes=True), units_of(assemble.plan, assemble.mesh, state[0])
    fronts = fronts_of(assemble.mesh, at.matrix)
    jacobians = [Jacobian.of(assemble, at.matrix, fronts, extra, units) for extra in (0, RICHER)]
    steps = (State(-own.solve(at.residual), 0 * state.positions) for own in jacobians)
    return jacobians, [state.moved(step) for step in steps]


def _by_number(
    assemble: Assembler, jacobian: Jacobian, state: State, unit: np.ndarray
) -> tuple[State, np.ndarray]:
    load = slope(lambda own: assemble(*own).residual, state, State(0 * state.weights, unit))
    return _with_slope(assemble, state, State(-jacobian.solve(load), unit))


def _by_size(
    experiment: Experiment, assemble: Assembler, solved: list[State], unit: np.ndarray
) -> list[tuple[State, np.ndarray]]:
    """A response is the change of the fields at fixed points."""
    mesh, fit, positions = assemble.mesh, assemble.plan.fit, solved[0].positions
    nudge = NUDGE * float(np.clip(unit @ (fit.rates(0 * unit) / fit.rates(positions)), 1, 1e3))
    plan = experiment.plan_at(positions + nudge * unit, assemble.plan.whole.probe)
    materials = plan.form.materials
    tree = stretched(mesh.cells.tree, mesh.cells.materials, materials)[0]
    other = Mesh(Cells.of(materials, following(tree, planes_to_follow(materials), materials.step)))
    start = Carried.at(mesh, solved[0]._replace(positions=positions + nudge * unit))(other)
    nudged = Assembler(plan, other, other.rule, clock.check)
    states = _solved(nudged, start._replace(weights=start.weights * other.live(0)))[1]
    found = []
    for before, after in zip(solved, states, strict=True):
        weights = (_taken_back(other, after, mesh) - before.weights) * mesh.live(RICHER)
        change = _readings(nudged, after) - _readings(assemble, before)
        found.append((State(np.nan_to_num(weights) / nudge, unit), change / nudge))
    return found


def _taken_back(other: Mesh, state: State, mesh: Mesh) -> np.ndarray:
    """Its weights on the mesh that the other was stretched from; NaN in a cell that has gone."""
    cells, carried = mesh.cells, Carried.at(other, state)
    leaves = other.cells.tree.ancestors(carried.leaves, len(cells.tree))
    order = np.lexsort((-other.volumes, carried.labels, leaves))  # so that a sliver is passed over
    names = "labels", "frames", "degrees", "weights"
    parts = {name: getattr(carried, name)[order] for name in names}
    carried = dataclasses.replace(carried, count=len(cells.tree), leaves=leaves[order], **parts)
    places = dataclasses.replace(cells, leaves=carried.leaves, labels=carried.labels)
    is_kept = places.find(cells.leaves, cells.labels) >= 0
    return np.where(is_kept[:, None, None], carried(mesh).weights, np.nan)
