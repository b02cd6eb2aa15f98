"""Non-local terms that read the fields outside the domain."""

from collections.abc import Mapping
from typing import Any

from ...problem.lowering import blame
from ...problem.lowering.sites import require_inside, trial_points
from ..structure import Structure


def check_sites(structure: Structure, parameters: Mapping[str, Any]) -> None:
    for group in structure.system.groups:
        if group.expression.is_local or group.kind == "periodic":
            continue
        sample = trial_points(structure.problem, group)
        for name, alone in group.terms.items():
            with blame(name):
                require_inside(structure.problem, alone, *sample, parameters)
