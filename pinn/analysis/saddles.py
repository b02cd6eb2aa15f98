"""Constraints among the equations, and their multipliers: div u = 0, and the pressure."""

from typing import NamedTuple

import numpy as np

from ..notation.expression import degree_of
from ..problem.lowering import Group
from .probe import Response


class Saddle(NamedTuple):
    """Of one group of equations. Without constraints, all three are false throughout."""

    constraints: np.ndarray  # by row
    multipliers: np.ndarray  # by output of the problem
    velocities: np.ndarray  # the outputs that are constrained


def saddle_of(group: Group, response: Response, time: int | None) -> Saddle:
    """Among equations of the second order in space, a constraint is of the first and has no rate.
    So is a multiplier, which no constraint reads.
    """
    orders = group.expression.orders
    degrees = np.array([np.inf if time in order else degree_of(order) for order in orders])
    enters = (response.by_jet != 0).any(axis=(0, 2))  # [row, order, output]
    highest = np.where(enters, degrees[:, None], -1).max(axis=1, initial=-1)
    constraints, multipliers = highest.max(axis=1) == 1, highest.max(axis=0) == 1
    is_saddle = (
        enters[:, degrees == 2].any()
        and constraints.sum() == multipliers.sum()
        and (highest[np.ix_(constraints, multipliers)] < 0).all()
    )
    velocities = (highest[constraints] == 1).any(axis=0)
    return Saddle(*(own & is_saddle for own in (constraints, multipliers, velocities)))
