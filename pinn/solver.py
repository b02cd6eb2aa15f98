"""`solve`."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Unpack, cast, overload

import jax
import numpy as np
from jax.typing import DTypeLike

from .analysis.checks.coefficients import crossings
from .analysis.optimality import optimality_system, with_exact_penalties
from .core.errors import ConvergenceWarning, ProblemError, warn
from .core.precision import precision
from .designs.loop import Designs
from .designs.suitability import require_designs
from .experiments import solve_jointly
from .joint.experiment import unknown_sizes
from .local.limits import Exhausted, Unsuited
from .problem.problem import Problem, require_problem
from .results.axis import with_axis_checked
from .results.goals import targets_of
from .results.result import Result
from .settings import Goals, Networks, Optimizers, Options, Settings
from .shocks.law import is_first_order
from .solution import Solution, solution_of
from .spaces.assembly import require_fields
from .spaces.local import Local, mosaics
from .spaces.model import Model
from .spaces.space import Space
from .spaces.windows import Windows
from .system.checks import check_problem
from .system.sampling import Sampler
from .system.setup import Setup, set_up
from .training.family_runs import solve_family
from .training.fractional_runs import FractionalRun, is_fractional
from .training.inversion_runs import InversionRun, is_inversion
from .training.local_runs import LocalRun
from .training.progress import Task
from .training.runs import solve_by_training
from .training.starts import continued, first_model


@overload
def solve(problem: Problem, **options: Unpack[Options]) -> Solution: ...
@overload
def solve(problem: Sequence[Problem], **options: Unpack[Options]) -> list[Solution]: ...
def solve(
    problem: Problem | Sequence[Problem],
    *,
    tol: float | None = 1e-4,
    max_time: float | None = 600.0,
    max_steps: int | None = None,
    network: Networks = None,
    optimizer: Optimizers = None,
    sampler: Sampler | None = None,
    start: Solution | Sequence[Solution | None] | None = None,
    seed: int = 0,
    dtype: DTypeLike = "float64",
    progress: bool = True,
    callbacks: Sequence[Callable[[Any], Any]] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Sequence[jax.Device] | None = None,
    goals: Goals | Sequence[Goals] = None,
) -> Solution | list[Solution]:
    """Solve a problem until its estimated error meets `tol`.

    The method is chosen from the problem. A solve that ends without meeting `tol` still returns
    its best state, and issues a `ConvergenceWarning` that says why.

    Args:
        problem: A `Problem`, or a list of experiments that share their `Unknown`s of one name.
        tol: The error to reach. For a field it is the root-mean-square error over the field's
            standard deviation (the mean absolute error, where the solution jumps). For an unknown
            or a goal it is the relative error. None trains until the budget is used, and makes no
            estimate.
        max_time: The most seconds to take, compilation included. None is no limit.
        max_steps: The most steps to take. None is no limit.
        network: A network of `pinn.nn`, an Equinox module, a factory `(in_size, out_size, key)`, or
            a dict of these by field. Left out, most problems get local networks on an adaptive tree
            of boxes, and the rest a deep network that is widened as needed.
        optimizer: How to train a deep network: `GaussNewton()` (the default), `SSBroyden()`,
            `LBFGS()`, an Optax transformation, or a list of `Stage`s.
        sampler: Where a deep network's collocation points lie: `Adaptive()` (the default),
            `Uniform()` or `QuasiRandom()`.
        start: An earlier solution to go on from, of this problem or of one with other parameters.
            For experiments, a list of them.
        seed: The seed of the random weights and points.
        dtype: "float64" or "float32".
        progress: Whether to show a progress bar.
        callbacks: Functions that are called with the present `Solution` after every round of the
            solver. One that returns True stops the solve.
        checkpoint: A file to save progress to. If it exists, the solve goes on from it.
        devices: A list such as `jax.devices()`. They share the points of each step.
        goals: `Goal`s by name: integrals or point values whose errors `tol` bounds too. For
            experiments, a list of such dicts.

    Returns:
        The `Solution`; for a list of problems, a list with one for each.

    Raises:
        ProblemError: If the problem or a setting has a mistake.

    Note:
        Giving `optimizer`, `sampler`, `devices`, `tol=None` or float32 asks for a deep network.

    Example:
        ```python
        solution = pinn.solve(problem, tol=1e-6)
        print(solution.converged, solution.error_estimate)
        ```
    """
    settings = Settings.of(cast(Options, locals()))
    if isinstance(problem, list | tuple):
        return solve_jointly(_solve, problem, settings)
    problem = require_problem(problem)
    if unknown_sizes(problem):
        return solve_jointly(_solve, [problem], settings, is_list=False)[0]
    return _solve(problem, settings)


def _solve(problem: Problem, settings: Settings) -> Solution:
    method = _designs if problem.sweeps else _family if problem.functions else _single
    result = method(problem, settings)
    is_judged = settings.tol is not None or result.status == "diverged"
    if settings.team.speaks and is_judged and not result.converged:
        warn(result.message, ConvergenceWarning)
    return solution_of(result)


def _designs(problem: Problem, settings: Settings) -> Result:
    tol = settings.local_tol("A size that is a Range", "start", "checkpoint")
    require_designs(problem)
    one = functools.partial(solve, network=Local(), seed=settings.seed, progress=False)
    with settings.running() as watchers:
        budget = settings.budget(watchers.log)
        return Designs(problem, one, tol, budget, settings.goals, watchers).run()


def _family(problem: Problem, settings: Settings) -> Result:
    tol = settings.local_tol("A RandomFunction", "start", "goals", "checkpoint")
    with settings.running() as watchers:
        return solve_family(problem, tol, settings.budget(watchers.log), watchers, settings.seed)


def _single(problem: Problem, settings: Settings) -> Result:
    network, start, tol, seed = settings.network, settings.start, settings.tol, settings.seed
    is_plain = network is None and not settings.training
    with settings.running() as watchers:
        problem = _restated(problem, network, start)
        setup, model = checked_setup(problem, network, start, settings.dtype, is_plain)
        earlier, budget = None if start is None else start.network, settings.budget(watchers.log)
        with precision("float64"):
            targets = targets_of(setup.problem, {} if settings.goals is None else settings.goals)
        result, origin, method = None, "", "local networks"
        if is_plain and tol is not None:
            given = setup, start, tol, budget, watchers, seed, targets
            try:
                if is_fractional(setup):
                    result = FractionalRun(*given).solve()
                elif is_inversion(setup, start) and not settings.is_local:
                    method = "series with priors"
                    result = InversionRun(*given).solve()
                elif settings.is_local or model is None:
                    result = LocalRun(*given).solve(settings.is_local)
            except Unsuited as error:
                if settings.is_local:
                    raise ProblemError(
                        f"Local networks cannot solve this problem: {error}. Leave out network=."
                    ) from None
                if isinstance(error, Exhausted) and any(crossings(setup.structure)):
                    raise ProblemError(
                        f"A flux jumps, which only local networks can hold, but {error}."
                    ) from None
                origin = f"; {method} do not suit, since {error}"
        if result is None:
            setup, model = first_model(
                setup, model or earlier, random := np.random.default_rng(seed)
            )
            task = Task(setup, list(settings.stages), random)
            result = solve_by_training(
                task, model, earlier, tol, budget, watchers, settings.team, seed, origin, targets
            )
        result = with_axis_checked(result)
        if watchers.checkpoint:
            watchers.checkpoint.write(result)
    return result


def _restated(problem: Problem, network: Networks, start: object) -> Problem:
    """Penalties stay terms of the loss if the user's network or start has no room for adjoints."""
    problem = optimality_system(problem)
    exact = with_exact_penalties(problem) if isinstance(network, Space | None) else problem
    has_room = not isinstance(start, Solution) or start.problem.outputs == exact.outputs
    return exact if has_room else problem


def checked_setup(
    problem: Problem, network: Networks, start: object, dtype: str, is_plain: bool = False
) -> tuple[Setup, Model | None]:
    """The problem made ready and checked, and the model of `start` if that can be trained.

    If the solve `is_plain`, the ends of a law that may have shocks are left to `LocalRun`.
    """
    model = None
    if start is None:
        setup = set_up(problem, network, dtype)
    elif not isinstance(start, Solution):
        raise ProblemError("start must be a Solution. For a module of your own, use network=.")
    elif network is not None:
        raise ProblemError("start brings its own network. Leave out network=, or start=.")
    elif start.problem.inputs != problem.inputs:
        raise ProblemError(
            f"start has the coordinates {', '.join(start.problem.inputs)}, and this problem "
            f"{', '.join(problem.inputs)}. Make them agree, or solve it afresh."
        )
    elif mosaics(start.network):
        setup = set_up(problem, None, dtype)
        require_fields(problem, start.network)
    elif isinstance(start.network, Windows):
        setup, model = continued(problem, start.network.models[0], dtype)
    else:
        setup, model = continued(problem, start.network, dtype)
    check_problem(setup, is_plain and model is None and is_first_order(setup.structure))
    return setup, model
