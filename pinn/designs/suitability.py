"""What a problem whose sizes have a `Range` cannot have."""

from ..core.errors import ProblemError
from ..problem.data import Data
from ..problem.problem import Problem
from ..problem.terms import Point


def require_designs(problem: Problem) -> None:
    size = problem.inputs[problem.sweeps[0].sizes[0]]
    subject, fix = f"The size {size!r} is a Range", f"solve problem.given({{{size!r}: value}})"
    for name in [*problem.unknowns, *problem.laws, *problem.functions]:
        kind = "RandomFunction" if name in problem.functions else "Unknown"
        raise ProblemError(
            f"{subject}, which does not go with the {kind} {name!r}. Give that a value, or {fix}."
        )
    for name, term in problem.terms.items():
        if isinstance(term, Data) or isinstance(term, Point) and set(term.at) & set(problem.ranges):
            raise ProblemError(
                f"{subject}, so every term must hold for all the values of every Range, and {name} "
                f"does not. Leave it out, or {fix}."
            )
    for name, axes in problem.axes.items():
        if len(axes) < len(problem.inputs):
            raise ProblemError(
                f"{subject}, so every field depends on all of {', '.join(problem.inputs)}. Leave "
                f"of= out of the field {name!r}."
            )
