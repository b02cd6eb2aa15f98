"""Given values that disagree where two sides meet, so that no smooth field has them all."""

import itertools

import numpy as np

from ..errors import warn
from ..preparation import Setup
from .sides import PAIRS, conditions, on_sides, placed, rivals, time_first

MISMATCH = 1e-2  # of the field's scale
# Of an axis' length, from the corner. A value is taken as a limit, and a predicate is tried past
# any slack that it leaves for rounding.
VALUE_AT, SELECTED_AT = 1e-12, 1e-4


def check_corners(setup: Setup) -> None:
    problem, domain = setup.problem, setup.problem.domain
    corners = (
        ((a, p), (b, q))
        for a, b in itertools.combinations(time_first(domain), 2)
        for p, q in itertools.product((-1, 1), repeat=2)
    )
    pairs = list(itertools.islice(itertools.cycle(corners), PAIRS))
    if not pairs:
        return
    unit, normals = on_sides(domain, [pair[k] for k in (0, 1) for pair in pairs])
    towards = np.roll(normals, PAIRS, axis=0)
    unit = np.where(towards == 0, unit, towards > 0)
    points, selected_at = (placed(domain, unit - gap * towards) for gap in (VALUE_AT, SELECTED_AT))
    warned = set()
    for a, b, (order, output) in rivals(conditions(setup, points, normals, selected_at)):
        first, second = a.values[order, output][:PAIRS], b.values[order, output][PAIRS:]
        gap = np.nan_to_num(np.abs(first - second)) / setup.scales.scale[output]
        if order or output in warned or gap.max() <= MISMATCH:
            continue
        warned.add(output)
        i = gap.argmax()
        shown = [
            v if abs(v) > 1e-6 * abs(first[i] - second[i]) else 0 for v in (first[i], second[i])
        ]
        warn(
            f"{' and '.join(dict.fromkeys([a.term, b.term]))}: the values of "
            f"{problem.outputs[output]} disagree at the corner "
            f"{domain.describe(placed(domain, unit[i]))}, where they are {shown[0]:.6g} and "
            f"{shown[1]:.6g}. The solution jumps there, so it will be less accurate nearby. If the "
            "jump is not meant, make the values agree, or blend one into the other."
        )
