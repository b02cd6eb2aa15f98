"""Changes to a model in the middle of a solve, which leave its fields as they are."""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

from ..assembly import field_units, inferred
from ..model import Branch, Model
from ..nn.architectures import Automatic, widened
from ..nn.layers import Dense
from ..precision import cast
from ..preparation import Setup
from ..scaling import Scales
from ..state import State

MISMATCH = 8.0  # between a scale and what was measured, before it is corrected


def wider(state: State, architecture: Automatic, random: np.random.Generator) -> Model:
    """With the solver's own networks widened to the architecture."""
    fresh = state.setup.model(random, architecture)
    branches = [
        dataclasses.replace(old, network=widened(old.network, new.network))
        if Automatic.made(old.network)
        else old
        for old, new in zip(state.model.branches, fresh.branches, strict=True)
    ]
    return dataclasses.replace(state.model, branches=tuple(branches))


def measured_scales(state: State) -> Scales | None:
    """The scales that the present fields have, if they are far from those assumed."""
    problem, old, estimate = state.setup.problem, state.setup.scales, state.estimate
    assert estimate is not None
    automatic = np.concatenate([[field.scale is None] * field.size for field in problem.fields])
    known = automatic & (estimate.output_errors < 0.3 * estimate.deviations)
    scale = np.where(known, 2 * estimate.deviations, old.scale)
    offset = np.where(known, estimate.means, old.offset)
    ratios = [scale / old.scale, old.scale / scale, np.abs(offset - old.offset) / old.scale]
    parameters, unknowns = dict(old.parameters), dict(old.unknowns)
    for name, value in state.model.parameters.items():
        parameters[name] = value = np.asarray(value, float)
        bounds = [bound for bound in problem.unknowns[name].bounds or () if bound is not None]
        gap = np.min([np.abs(value - bound) for bound in bounds or [0.0]], axis=0)
        if estimate.relative[name] < 0.3 and np.all(gap > 0):
            unknowns[name] = gap if bounds else np.maximum(gap, 0.1 * gap.max())
            ratios += [unknowns[name] / old.unknowns[name], old.unknowns[name] / unknowns[name]]
        else:
            parameters[name] = old.parameters[name]
    far = max(np.max(ratio) for ratio in ratios) > MISMATCH
    return Scales(offset, scale, parameters, unknowns) if far else None


def rescaled(state: State, scales: Scales) -> tuple[Setup, Model]:
    setup, model = dataclasses.replace(state.setup, scales=scales), state.model
    branches = tuple(_rescaled_branch(setup, branch) for branch in model.branches)
    unknowns = {
        name: inferred(setup.problem, name, scales)
        if np.array_equal(scales.parameters[name], unknown.value)
        else unknown
        for name, unknown in model.unknowns.items()
    }
    return setup, cast(
        dataclasses.replace(model, branches=branches, unknowns=unknowns), setup.dtype
    )


def _rescaled_branch(setup: Setup, branch: Branch) -> Branch:
    """The last layer makes up for the new units, where it is ours and they are linear."""
    if not Automatic.made(branch.network) or any(units.bounds for units in branch.outputs):
        return branch
    outputs = tuple(field_units(setup.problem, name, setup.scales) for name in branch.fields)
    old, new = (
        np.concatenate([[units.offset, units.scale] for units in each], axis=1)
        for each in (branch.outputs, outputs)
    )
    last, ratio = branch.network.layers[-1], old[1] / new[1]
    weight: Any = np.asarray(last.weight) * ratio[:, None]
    bias: Any = np.asarray(last.bias) * ratio + (old[0] - new[0]) / new[1]
    network = eqx.tree_at(lambda n: n.layers[-1], branch.network, Dense(weight, bias))
    return dataclasses.replace(branch, network=network, outputs=outputs)
