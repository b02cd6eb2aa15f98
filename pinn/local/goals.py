"""The error of a goal, and each cell's part in it, by the dual-weighted residual method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..estimate.errors import NEARLY_CONSTANT
from ..results.goals import Target
from .assembly import Assembler, Batch
from .basis import with_value
from .limits import Unsuited
from .linearisation import Linearisation, State
from .readings import beside_axis, nodes_of, on_faces
from .rules import Sites

DOUBT = 0.3  # of each weight's share in the error, so that shares which cancel by chance count


class Aim(NamedTuple):
    error: float
    spread: float  # what that is measured against
    parts: np.ndarray  # [cell, feature], with signs
    correction: np.ndarray  # by entry: what the defects on walls add to the networks' own value


class _Total(NamedTuple):
    value: np.ndarray  # by entry
    plain: np.ndarray  # without the defects
    loads: np.ndarray  # [entry, cell, feature, output]: the slopes by the weights
    scale: float  # how much fields of the usual size would change it


def aim(
    target: Target, linear: Linearisation, state: State, true: State, residual: np.ndarray
) -> Aim:
    """`true` is the state that the step for this residual leads to."""
    assemble = linear.assemble
    if not (batches := list(batches_of(target, assemble))):
        raise Unsuited(f"the goal {target.group.names[0]} lies on no part of its boxes")
    now, better = (_total(target, assemble, batches, each) for each in (state, true))
    adjoints = np.stack([linear.jacobian.solve(load, transposed=True) for load in now.loads])
    shares, change = -(residual * adjoints).sum(axis=3), better.value - now.value
    error = float(np.hypot(np.linalg.norm(change), DOUBT * np.linalg.norm(shares)))
    spread = spread_of(better.value, error, now.scale)
    parts = np.tensordot(change, shares, 1) + DOUBT**2 * (shares**2).sum(axis=0)
    return Aim(error, spread, parts / spread**2, now.value - now.plain)


def value_of(target: Target, assemble: Assembler, state: State) -> np.ndarray:
    return _total(target, assemble, list(batches_of(target, assemble)), state).value


def scrambled(error: np.ndarray) -> np.ndarray:
    """Its weights with other signs: it passes through zero where the true error need not."""
    return np.asarray(np.random.default_rng(0).choice([-DOUBT, DOUBT], error.shape) * error)


def spread_of(value: np.ndarray, error: float, scale: float) -> float:
    """A goal that cannot be told from zero, as by symmetry, has no relative error."""
    size = float(np.linalg.norm(value))
    return size if size > 3 * error else max(size, NEARLY_CONSTANT * scale, 1e-300)


def _total(target: Target, assemble: Assembler, batches: list[Batch], state: State) -> _Total:
    group, mesh, structure = target.group, assemble.mesh, assemble.plan.structure
    pointwise = assemble.plan.form_at(state.positions).pointwise
    inner = with_value(group.expression)
    orders = on_faces(assemble, inner) if group.selection else inner
    units = structure.probe.units_of(orders, mesh.deviations(state.weights))
    values, scale = np.zeros((2, len(group.rows))), 0.0
    loads = np.zeros((len(group.rows), *state.weights.shape))
    for nodes in nodes_of(assemble, state, batches, inner):
        _, points, normals, weights, jets = nodes.reading
        rows, slopes = pointwise.rows(group.expression, orders, points, normals, jets)
        plain = rows
        if nodes.defects:
            plain = pointwise.rows(group.expression, orders, points, normals, nodes.plain)[0]
        values += weights @ np.array([rows, plain])
        slopes = np.nan_to_num(slopes)
        scale += weights @ np.abs(slopes * units.T).sum(axis=(1, 2, 3))
        pulled = nodes.pulled(slopes)
        np.add.at(loads.swapaxes(0, 1)[:, :, : pulled.shape[2]], nodes.tiles.cells[:, 0], pulled)
    return _Total(values[0], values[1], np.stack(list(map(mesh.mixed, loads))), scale)


def batches_of(target: Target, assemble: Assembler) -> Iterator[Batch]:
    cells, group, (inside, faces) = assemble.mesh.cells, target.group, assemble.rule
    if target.point:
        points, normals = target.point
        yield _at_point(target, assemble, points, normals)
        return
    for batch in assemble.batches:
        if batch.sites is not (faces if group.selection else inside) or len(batch.materials) > 1:
            continue
        sites = batch.sites.at(batch.rows)
        if group.selection:
            place = sites.points[:, 0], sites.normals, np.ones(len(sites.weights), bool)
            is_kept = cells.materials.conditions(*place, [group])[:, 0] != 0
        else:
            is_kept = group.domain.contains(sites.points[:, 0])
        # Nodes of the cells that a cut passes through are moved onto it.
        domain = group.domain
        sites.weights[:] /= domain.circumference(sites.points[:, 0])
        for axis, value in target.fixed.items():
            lower, upper = cells.frames[sites.cells[:, 0], :, axis].T
            is_last = (upper == group.domain.upper[axis]) & (value >= upper)
            is_kept &= (lower <= value) & (value < upper) | is_last
            sites.points[:, :, axis] = value
            sites.weights[:] /= upper - lower
        if not set(domain.space) <= set(target.fixed):
            sites.weights[:] *= domain.circumference(sites.points[:, 0])
        if is_kept.any():
            yield batch._replace(sites=sites, rows=np.flatnonzero(is_kept))


def _at_point(
    target: Target, assemble: Assembler, points: np.ndarray, normals: np.ndarray
) -> Batch:
    mesh, problem = assemble.mesh, assemble.plan.structure.problem
    outputs = problem.outputs_by_domain.get(target.group.domain, [0])
    is_own = mesh.live(0)[:, 0, outputs[0]] | (target.group.domain is problem.domain)
    own = mesh.cells.locate(points, is_own)
    sites = Sites(own[:, None], points[:, None], np.ones(1), normals)
    sites = beside_axis(mesh.cells, sites)
    return Batch(
        sites,
        np.arange(len(sites.weights)),
        (mesh.cells.kinds[own[0]],),
        int(mesh.cells.kinds[own[0]]),
    )
