"""The verdict that heads every picture of a solution."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from ...core.figures import PLAIN, Path, saved
from ...problem.fields import Eigenvalue
from ...results.result import Result


def finish(figure: Figure, path: Path, solution: Result, notes: Sequence[str] = ()) -> Figure:
    figure.suptitle(heading(solution, notes), **PLAIN)
    return saved(figure, path)


def heading(solution: Result, notes: Sequence[str]) -> str:
    verdict = f"estimated relative error {solution.error_estimate:.1e}"
    if solution.status == "undetermined":
        verdict = "the error has no bound"
    elif math.isnan(solution.error_estimate):
        verdict = "no error estimate"
    for name, own in solution.problem.parameters.items():
        if isinstance(own, Eigenvalue):
            notes = [f"{name} = {own.guess:.7g}", *notes]
    return "\n".join([f"{solution.status}: {verdict}", *notes])
