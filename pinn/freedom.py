"""What a problem's terms, by their form, leave free or fail to drive."""

import numpy as np

from .geometry import Domain
from .lowering.system import order_along
from .preparation import Setup

CONSTANT, FUNCTION_OF_TIME = "an added constant", "an added function of time"
FOR_EACH = ", for each value of the Range"


def free_parts(setup: Setup) -> dict[int, str]:
    """For each output that can be shifted without any residual changing, by what."""
    problem, probe, scales = setup.problem, setup.probe, setup.scales
    time, space = problem.domain.time, problem.domain.space
    ranges = set(problem.domain.ranges)
    feels_value, feels_time, feels_range = np.zeros((3, len(problem.outputs)), bool)
    with np.errstate(all="ignore"):
        responses = probe(probe.jets(scales.offset, scales.scale), scales.parameters)
    for group, response in zip(setup.system.groups, responses, strict=False):
        for k, order in enumerate(group.expression.orders):
            if any(order_along(order, axis, space) for axis in space):
                continue
            # Summed over the sites, since a periodic condition subtracts one from the other.
            slopes = np.nan_to_num(response.by_jet[:, :, :, k], nan=1.0, posinf=1.0, neginf=1.0)
            feels = feels_range if ranges & set(order) else feels_time if order else feels_value
            felt = np.abs(slopes.sum(axis=2)) > 1e-9 * np.abs(slopes).sum(axis=2)
            feels[felt.any((0, 1))] = True
    free = {}
    for field, columns in problem.columns.items():
        axes = set(problem.axes[field])
        for output in columns.ravel().tolist():
            if not feels_value[output]:
                drifts = time in axes and len(axes - ranges) > 1 and not feels_time[output]
                free[output] = FUNCTION_OF_TIME if drifts else CONSTANT
                free[output] += FOR_EACH * bool(axes & ranges and not feels_range[output])
    return free


def free_axes(domain: Domain, part: str) -> list[int]:
    """Those along which a free part can vary."""
    times = [domain.time or 0] * part.startswith(FUNCTION_OF_TIME)
    return times + list(domain.ranges) * part.endswith(FOR_EACH)


def zero_is_a_solution(setup: Setup) -> bool:
    probe, nothing = setup.probe, 0 * setup.scales.scale
    with np.errstate(all="ignore"):
        responses = probe(probe.jets(nothing, nothing), setup.scales.parameters)
    return not any(r.residual.any() for r in responses[: len(setup.system.groups)])
