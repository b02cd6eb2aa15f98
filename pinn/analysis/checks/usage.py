"""Terms that depend on nothing to solve for, and fields and unknowns that no term uses."""

import numpy as np

from ...core.errors import ProblemError
from ...notation.expression import Parameter
from ..structure import Structure
from .dependence import nodes_by_term, reads, trials
from .jumps import KINKS, nodes_can_jump


def check_usage(structure: Structure) -> None:
    problem, probe = structure.problem, structure.probe
    sought = [*problem.unknowns, *problem.laws]
    used: set[str] = set()
    for group, responses in zip(structure.system.groups, trials(structure, probe), strict=False):
        if group.kind == "periodic":
            continue
        residuals = np.array([response.residual for response in responses])
        still = (np.isfinite(residuals) & (residuals == residuals[0])).all(axis=(0, 1))
        still &= ~np.any([r.by_jet.any(axis=(0, 2, 3, 4)) for r in responses], axis=0)
        stuck = still & residuals[0].any(axis=0)  # a row of zeros does no harm
        for name, nodes in nodes_by_term(group).items():
            names = {node.source.name for node in nodes if isinstance(node.source, Parameter)}
            names = names & set(sought) | {read.field for read in reads(nodes)}
            used |= names
            rows = stuck[np.array(group.rows) == name]
            # Past a threshold that no trial reached, a row may yet respond.
            if not names or (rows.any() and not nodes_can_jump(group.expression, KINKS)):
                part = f"entry {rows.argmax()} of " if names and len(rows) > 1 else ""
                raise ProblemError(
                    f"{name}: {part}its residual depends on no field, so training cannot change "
                    f"it. Use a field in it ({', '.join(problem.axes)}), or remove it."
                )
    for name in problem.axes:
        if name not in used:
            raise ProblemError(
                f"The field {name!r} enters no equation or condition, so nothing determines it. "
                "Use it in an equation, or remove it from fields=."
            )
    for name in sought:
        if name not in used:
            raise ProblemError(
                f"The Unknown {name!r} is not used by any equation or condition, so nothing "
                f"determines it. Take {name} as an argument and use it, or remove it."
            )
