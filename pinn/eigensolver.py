"""`modes`."""

import cmath
import contextlib

from .core.errors import ConvergenceWarning, ProblemError, require_count, require_positive, warn
from .local.limits import Unsuited
from .local.loop import Progress
from .modal.eigenproblem import Eigenproblem
from .modal.loop import Pass, adapt, plan_of
from .modal.outcome import results
from .modal.search import Request
from .problem.problem import Problem
from .results.axis import with_axis_checked
from .settings import Settings, budget_of
from .solution import Solution

MOST_MODES = 500


def modes(
    problem: Problem,
    count: int,
    *,
    near: complex | None = None,
    tol: float = 1e-4,
    max_time: float | None = 600.0,
    max_steps: int | None = None,
    progress: bool = True,
) -> list[Solution]:
    """Find the first eigenvalues and modes of a linear, homogeneous problem.

    These are natural frequencies, buckling loads, energy levels or growth rates. A real spectrum
    is taken from its finite end, so the lowest frequency comes first.

    Args:
        problem: A steady problem with an `Eigenvalue` among its parameters. Its terms are linear in
            the fields, with no sources and no given values but zero.
        count: How many modes to find, up to 500. A repeated eigenvalue counts once for each mode.
        near: Take the modes whose eigenvalues are nearest to this number, which may be complex.
        tol: The relative error of each eigenvalue, and the error of each field as in `solve`.
        max_time: The most seconds to take. None is no limit.
        max_steps: The most rounds of refinement. None is no limit.
        progress: Whether to show a progress bar.

    Returns:
        A `Solution` for each mode, in order. Its eigenvalue is in `parameters`, and the error of
            that in `error_estimates`. The integral of the square of its fields is one.

    Example:
        ```python
        string = pinn.Problem(
            pinn.Box(x=(0, 1)),
            fields=["u"],
            equations=[lambda u, x, omega: d(u, x, x) + omega**2 * u],
            conditions=[pinn.Dirichlet(u=0.0)],
            parameters={"omega": pinn.Eigenvalue()},
        )
        for mode in pinn.modes(string, 3):
            print(mode.parameters["omega"])  # π, 2π, 3π
        ```
    """
    require_count("count", count)
    if count > MOST_MODES:
        raise ProblemError(f"count is at most {MOST_MODES}. Take others by calls with near=.")
    tol, near = require_positive("tol", tol), None if near is None else _number(near)
    settings = Settings(tol, *budget_of(max_time, max_steps), progress)
    with settings.running() as watchers:
        log = watchers.log

        def report(last: Pass, now: Progress) -> None:
            watchers.note(now.steps, {next(iter(problem.terms)): last.found.loss}, now.errors[-1])

        try:
            request = Request(stated := Eigenproblem.of(problem), int(count), near)
            if near == 0 and stated.power < 0:
                raise ProblemError(f"The terms divide by {stated.name}, so near cannot be zero.")
            plan = plan_of(stated)
            ending = adapt(request, plan, tol, settings.budget(log), report)
        except Unsuited as error:
            raise ProblemError(f"modes cannot solve this problem: {error}.") from None
        checked = map(with_axis_checked, results(request, plan, ending, log, tol))
        found = [Solution(**vars(own)) for own in checked]
    if failed := [own for own in found if not own.converged]:
        warn(max(failed, key=lambda own: own.error_estimate).message, ConvergenceWarning)
    return found


def _number(near: object) -> complex:
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(near, str) and cmath.isfinite(number := complex(near)):  # type: ignore[call-overload]
            return number
    raise ProblemError(f"near must be a number, real or complex, not {near!r}.")
