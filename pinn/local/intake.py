"""Whether what the walls of a closed flow let in can also leave."""

import dataclasses

import numpy as np

from ..core import clock
from ..core.errors import ProblemError
from .assembly import Assembler
from .beginning import first_tree
from .conservation import LEAST_FLOW
from .mesh import Mesh, Rule
from .plan import Plan
from .rules import Cells

POINTS = {2: 32, 3: 6}  # along each side of a box, beyond its degree
TIMES = np.array([0.13, 0.52, 0.97])  # of the span
SURE = 100.0  # times the change with the fields and the rule: a gap that is real


def check_intake(plan: Plan, tol: float) -> None:
    """The rows of the mean constraints add up to what the walls let out.

    If the walls alone decide that, it is the same for fields at rest and for arbitrary ones.
    """
    structure, materials, domain = plan.structure, plan.form.materials, plan.problem.domain
    is_closed = plan.floating.any() or plan.is_flow and structure.gauges
    if not is_closed or plan.fit.size or structure.system.is_divided:
        return
    mesh, plan = (
        Mesh(Cells.of(materials, first_tree(materials))),
        dataclasses.replace(plan, points=()),
    )
    rest, in_time = mesh.even(plan.rest), np.arange(len(domain.axes)) == domain.time
    other = (
        rest
        + np.random.default_rng(0).normal(size=rest.shape) * mesh.live(0) * structure.scales.scale
    )
    least = LEAST_FLOW * mesh.volumes.sum() * structure.usual_sizes(0)

    def outflows(weights: np.ndarray, moment: np.ndarray, extra: int) -> np.ndarray:
        """[cell, row]"""
        rule = mesh.gauss_rule(POINTS[len(domain.space)] + extra)
        rule = Rule(*(own._replace(points=np.where(in_time, moment, own.points)) for own in rule))
        return Assembler(plan, mesh, rule, clock.check)(weights, np.zeros(0)).residual[:, 0]

    for share in TIMES[: 1 if domain.time is None else None]:
        rows = outflows(rest, moment := domain.lower + share * (domain.upper - domain.lower), 0)
        gaps = rows.sum(axis=0)
        is_open = np.abs(gaps) > tol * (np.abs(rows).sum(axis=0) / 2 + least)
        for row in np.flatnonzero(structure.saddles[0].constraints & is_open):
            if abs(gaps[row]) > SURE * abs(outflows(other, moment, 3)[:, row].sum() - gaps[row]):
                when = (
                    f" at {domain.labels[a]} = {moment[a]:.6g}" for a in np.flatnonzero(in_time)
                )
                raise ProblemError(
                    f"{structure.system.equations[0].rows[row]}: the flows in and out through the "
                    f"walls differ by {abs(gaps[row]):.3g}{''.join(when)}, so no flow can meet "
                    "them. Make them equal, or give the pressure or the traction at an outlet."
                )
