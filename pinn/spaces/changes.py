"""Changes to a whole model, each network by its own space."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import numpy as np

from ..analysis.scales import Scales
from ..problem.problem import Problem
from .assembly import Blueprint, frame
from .model import Branch, Model, Units
from .space import Affine, Network, Residuals, Space


def enriched(
    model: Model,
    spaces: Sequence[Space],
    residuals: Sequence[Residuals],
    random: np.random.Generator,
) -> Model:
    """The same fields, with more weights."""
    return _changed(model, spaces, lambda s, b: s.enriched(b.network, _seen(b, residuals), random))


def tuned(
    model: Model, spaces: Sequence[Space], forcing: Sequence[Residuals], random: np.random.Generator
) -> Model:
    return _changed(model, spaces, lambda s, b: s.tuned(b.network, _seen(b, forcing), random))


def levelled(model: Model, spaces: Sequence[Space]) -> Model:
    """With constant fields, as far as the spaces allow."""

    def level(space: Space, branch: Branch) -> Network:
        inputs, nothing = np.ones(branch.in_size), 0 * _joined(branch.outputs).scale
        flat = space.remapped(branch.network, Affine(inputs, 0 * inputs), Affine(nothing, nothing))
        return branch.network if flat is None else flat

    return _changed(model, spaces, level)


def reframed(model: Model, problem: Problem, plans: Sequence[Blueprint], scales: Scales) -> Model:
    """The same fields, from networks in the units of this domain and these scales if they can."""

    def moved(old: Branch, plan: Blueprint) -> Branch:
        new, axes = frame(problem, plan, scales), list(old.plain_axes)
        # Bounded outputs and periodic inputs are not linear in their units, which therefore stay.
        outputs = old.outputs if any(units.bounds for units in old.outputs) else new.outputs
        is_plain = np.isin(np.arange(len(problem.inputs)), axes)
        inputs = jax.tree.map(lambda a, b: np.where(is_plain, a, b), new.inputs, old.inputs)
        scale, shift = _between(_joined([inputs]), _joined([old.inputs]))
        waves = np.ones(old.in_size - len(axes))
        inward = Affine(np.r_[scale[axes], waves], np.r_[shift[axes], 0 * waves])
        outward = _between(_joined(old.outputs), _joined(outputs))
        if (network := plan.space.remapped(old.network, inward, outward)) is None:
            return old
        return dataclasses.replace(old, network=network, inputs=inputs, outputs=outputs)

    return dataclasses.replace(model, branches=tuple(map(moved, model.branches, plans)))


def _changed(
    model: Model, spaces: Sequence[Space], change: Callable[[Space, Branch], Network]
) -> Model:
    """The very same model, if no network changes."""
    networks = list(map(change, spaces, model.branches))
    pairs = list(zip(model.branches, networks, strict=True))
    if all(branch.network is network for branch, network in pairs):
        return model
    if any(len({*map(jax.tree.structure, (b.network, network))}) > 1 for b, network in pairs):
        raise TypeError("A space may change the shapes of a network's arrays, not its structure.")
    branches = tuple(dataclasses.replace(branch, network=network) for branch, network in pairs)
    return dataclasses.replace(model, branches=branches)


def _seen(branch: Branch, residuals: Sequence[Residuals]) -> list[Residuals]:
    return [group._replace(points=branch.features(group.points)) for group in residuals]


def _joined(units: Sequence[Units]) -> Affine:
    return Affine(*np.hstack([np.array([each.scale, each.offset], float) for each in units]))


def _between(source: Affine, target: Affine) -> Affine:
    """From a number in one unit to the number that means the same in another."""
    return Affine(source.scale / target.scale, (source.shift - target.shift) / target.scale)
