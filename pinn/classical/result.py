"""What `reference` returns."""

import dataclasses
from typing import Any

import numpy as np

from ..problem.lowering import blame
from ..problem.problem import Problem
from ..results.points import gather_points, require_coordinates
from .evolution import Evolution
from .trajectory import Trajectory


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """What `reference` returns: a classical solution, which is called like a `Solution`.

    Attributes:
        problem: The problem as it was solved, with its parameters' values and without its data.
        error_estimates: For each field, its estimated root-mean-square error over its standard
            deviation.
        converged: Whether the estimates meet the tolerance.
    """

    problem: Problem
    error_estimates: dict[str, float]
    converged: bool
    _evolution: Evolution
    _trajectory: Trajectory

    @property
    def error_estimate(self) -> float:
        """The worst of `error_estimates`."""
        return max(self.error_estimates.values())

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter by name, at the value that was used."""
        return {
            name: (np.array(v) if v.ndim else v.item()) if isinstance(v, np.ndarray) else v
            for name, v in self.problem.stated.items()
        }

    def __call__(self, /, **coordinates: Any) -> dict[str, np.ndarray]:
        """The fields by name, as in `reference(x=xs, t=0.5)["u"]`. The coordinates broadcast."""
        problem, evolution = self.problem, self._evolution
        with blame("reference"):
            points, shape = _points(problem, coordinates)
        progress = (points[:, evolution.time] - evolution.start) / evolution.span
        x = 0 * progress if evolution.space is None else points[:, evolution.space]
        values = self._trajectory(progress, x).reshape(*shape, len(problem.outputs))
        columns = problem.columns
        return {f.name: np.asarray(f.value(values[..., columns[f.name]])) for f in problem.fields}

    def __repr__(self) -> str:
        run = self._trajectory
        rows = {
            "domain": repr(self.problem.domain),
            "estimated error": ", ".join(f"{n} {e:.1e}" for n, e in self.error_estimates.items()),
            "in space": str(run.grid),
            "in time": f"{len(run.knots):,} steps of Radau IIA",
        }
        status = "converged" if self.converged else "not converged"
        return "\n".join([f"Reference: {status}", *(f"  {k:<17}{v}" for k, v in rows.items() if v)])


def _points(problem: Problem, coordinates: dict[str, Any]) -> tuple[np.ndarray, tuple[int, ...]]:
    """As a solution does, but with advice that suits a reference."""
    require_coordinates(problem.domain, coordinates, range(len(problem.inputs)))
    return gather_points(problem, coordinates, list(problem.axes), "extend it with until=")
