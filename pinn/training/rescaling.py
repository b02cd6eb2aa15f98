"""The sizes of the fields and unknowns as training finds them, against those that were assumed."""

import dataclasses
import math

import numpy as np

from ..analysis.scales import Scales
from ..estimate import Estimate
from ..problem.laws import arrays_of
from ..spaces.assembly import inferred
from ..system.state import State


def measured_scales(state: State, estimate: Estimate) -> tuple[Scales, float]:
    """The scales that the present fields have, and the largest factor that one is off by."""
    problem, old = state.setup.problem, state.setup.scales
    automatic = np.concatenate([[field.scale is None] * field.size for field in problem.fields])
    sizes = estimate.output_errors, estimate.deviations, estimate.scales
    errors, deviations, scales = map(problem.shared, sizes)
    known = automatic & (errors < 0.1 * deviations)
    scale = np.where(known, 2 * deviations, np.where(automatic, scales, old.scale))
    offset = np.where(known, estimate.means, old.offset)
    if _is_far_larger(state, estimate):
        scale = np.where(automatic, np.maximum(scale, 2 * errors), scale)
    ratios = [scale / old.scale, old.scale / scale, np.abs(offset - old.offset) / old.scale]
    parameters, unknowns = dict(old.parameters), dict(old.unknowns)
    parameters |= {name: arrays_of(law) for name, law in state.model.laws.items()}
    for name, unknown in state.model.unknowns.items():
        value = np.asarray(unknown.value, float)
        bounds = [bound for bound in problem.unknowns[name].bounds or () if bound is not None]
        gap = np.min([np.abs(value - bound) for bound in bounds or [0.0]], axis=0)
        settled = estimate.entry_errors[name] < 0.1 * gap
        # Without a bound it may be passing through zero, so its scale falls only by steps.
        size = gap if bounds else np.maximum(gap, old.unknowns[name] / 10)
        unknowns[name] = np.where(settled, size, old.unknowns[name])
        parameters[name] = value if np.all(gap > 0) else old.parameters[name]
        ratios += [unknowns[name] / old.unknowns[name], old.unknowns[name] / unknowns[name]]
    return Scales(offset, scale, parameters, unknowns), float(max(map(np.max, ratios)))


def _is_far_larger(state: State, estimate: Estimate) -> bool:
    """Than its scales, as a slender beam's deflection is. Training would only creep towards it.

    The estimate's step shows the size of the solution at once, if the problem is linear.
    """
    setup = state.setup
    is_sound = estimate.explained > 0.5 and not (
        estimate.undetermined or setup.data_fit.fitted.any()
    )
    excess = np.max(estimate.output_errors / setup.scales.scale)
    return is_sound and 4 < excess < math.inf and setup.structure.is_linear


def rescaled(state: State, scales: Scales, random: np.random.Generator) -> State:
    """The same fields, with the terms weighted for these scales."""
    setup, model = dataclasses.replace(state.setup, scales=scales), state.model
    unknowns = {
        name: inferred(setup.problem, name, scales)
        if np.array_equal(scales.parameters[name], unknown.value)
        else unknown
        for name, unknown in model.unknowns.items()
    }
    model = dataclasses.replace(model, unknowns=unknowns)
    return State.of(setup, setup.adopted(model), state.plan, random)
