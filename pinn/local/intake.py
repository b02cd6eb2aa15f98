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

MISMATCH = 2e-3  # of the flow. A smaller one shows in the balances
POINTS = {2: 32, 3: 6}  # along each side of a box, beyond its degree
TIMES = np.array([0.13, 0.52, 0.97])  # of the span


def check_intake(plan: Plan) -> None:
    """At rest, the rows of the mean constraints are what the walls give each cell."""
    structure, materials, domain = plan.structure, plan.form.materials, plan.problem.domain
    is_closed = plan.floating.any() or plan.is_flow and structure.gauges
    if not is_closed or plan.fit.size or structure.system.is_divided or len(domain.space) < 2:
        return
    mesh = Mesh(Cells.of(materials, first_tree(materials)))
    rule, plan = mesh.gauss_rule(POINTS[len(domain.space)]), dataclasses.replace(plan, points=())
    rest = np.zeros(mesh.live(0).shape)
    rest[:, 0] = structure.scales.offset * ~structure.saddles[0].velocities
    in_time = np.arange(len(domain.axes)) == domain.time
    for share in TIMES[: 1 if domain.time is None else None]:
        moment = domain.lower + share * (domain.upper - domain.lower)
        now = Rule(*(own._replace(points=np.where(in_time, moment, own.points)) for own in rule))
        rows = Assembler(plan, mesh, now, clock.check)(rest, np.zeros(0)).residual[:, 0]
        least = LEAST_FLOW * mesh.volumes.sum() * structure.usual_sizes(0)
        gaps = np.abs(rows.sum(axis=0)) / (np.abs(rows).sum(axis=0) / 2 + least)
        for row in np.flatnonzero(structure.saddles[0].constraints & (gaps > MISMATCH)):
            when = (
                ""
                if domain.time is None
                else f" at {domain.labels[domain.time]} = {moment[domain.time]:.6g}"
            )
            raise ProblemError(
                f"{structure.system.equations[0].rows[row]}: the flows in and out through the "
                f"walls differ by {abs(rows[:, row].sum()):.3g}{when}, so no flow can meet them. Make "
                "them equal, or give the pressure or the traction at an outlet."
            )
