"""`solve`."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from .analysis.optimality import optimality_system, with_exact_penalties
from .core.cache import cached_compilation
from .core.devices import Devices, memory_advice
from .core.errors import ConvergenceWarning, ProblemError, require_count, require_positive, warn
from .core.precision import dtype_name, precision
from .core.quick_compile import quick_start
from .experiments import is_joint, solve_jointly
from .local.limits import Unsuited
from .problem.problem import Problem
from .results.axis import with_axis_checked
from .results.goals import Goal, targets_of
from .results.log import Log
from .results.result import Result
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
from .training.bars import ProgressBar
from .training.checkpoints import Checkpoint
from .training.family_runs import require_unset, solve_family
from .training.fractional_runs import FractionalRun, is_fractional
from .training.local_runs import LocalRun
from .training.optimizers import stages_of
from .training.progress import Task
from .training.runs import solve_by_training
from .training.starts import continued, first_model
from .training.watchers import Watchers


@overload
def solve(problem: Problem, **options: Any) -> Solution: ...
@overload
def solve(problem: Sequence[Problem], **options: Any) -> list[Solution]: ...
def solve(  # type: ignore[misc]
    problem: Problem,
    *,
    tol: float | None = 1e-4,
    max_time: float | None = 600.0,
    max_steps: int | None = None,
    network: Any = None,
    optimizer: Any = None,
    sampler: Sampler | None = None,
    start: Solution | None = None,
    seed: int = 0,
    dtype: Any = "float64",
    progress: bool = True,
    callbacks: Sequence[Callable[[Solution], Any]] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Any = None,
    goals: Mapping[str, Goal] | None = None,
) -> Solution | list[Solution]:
    """Solve a problem until its estimated error meets `tol`, and return the best state.

    problem: or a list of experiments that share the unknowns of one name, for a list of solutions.
    tol: for each field, the RMS error over its standard deviation; for each unknown, the relative
        error. Where a solution jumps, it is the mean absolute error. None runs to the budget and
        skips the estimate.
    max_time, max_steps: the budget, in seconds (compilation included) and steps. None is no limit.
    network: one of `pinn.nn`, an Equinox module, a factory `(in_size, out_size, key)`, or a dict
        of these by field. Left out, it is local networks on an adaptive tree of boxes where
        those suit, as for most problems, and otherwise a deep one that widens as needed.
    optimizer: `GaussNewton()` (the default), `LBFGS()`, an Optax transformation, or `Stage`s.
        Giving it, a sampler, devices, float32 or tol=None asks for a deep network.
    sampler: `Adaptive()` (the default), `Uniform()` or `QuasiRandom()`.
    start: an earlier solution to go on from, of this problem or of one with other parameters.
    callbacks: each is called with the present `Solution` after every round, and stops the solve
        by returning True.
    checkpoint: a file to save progress to. If it exists, the solve goes on from it.
    devices: a list such as `jax.devices()`, which share the points of each step.
    goals: integrals or values at points, as `Goal`s by name. `tol` bounds their errors too.
    """
    given = dict(locals())
    dtype, stages = dtype_name(dtype), stages_of(optimizer, sampler)
    tol = None if tol is None else require_positive("tol", tol)
    seconds, steps = budget_of(max_time, max_steps)
    planned = min(steps, sum(stage.steps or math.inf for stage in stages))
    if tol is None and seconds == planned == math.inf and not callbacks:
        raise ProblemError("With tol=None nothing would end the solve. Give max_time or max_steps.")
    callbacks = _checked_callbacks(callbacks)
    require_count("seed", seed, least=0)
    random, team = np.random.default_rng(seed), Devices.of(devices)
    with team.failing_together():
        file = Checkpoint(checkpoint) if checkpoint is not None and team.speaks else None
    # What asks for a network that is trained at random points.
    trained = {
        "optimizer=": optimizer is not None,
        "sampler=": sampler is not None,
        "devices=": devices is not None,
        "tol=None": tol is None,
        "dtype='float32'": dtype != "float64",
    }
    if is_forced := isinstance(network, Local):
        network = None
        for setting in filter(trained.__getitem__, trained):
            raise ProblemError(
                f"network=Local() does not go with {setting}. Leave one of them out."
            )

    if is_joint(problem):
        return solve_jointly(solve, given, (steps, seconds), callbacks, trained)

    def stops(draft: Callable[[], Result]) -> bool:
        """Whether a callback stops the solve."""
        if not callbacks:
            return False
        present = solution_of(draft())
        answers = [callback(present) for callback in callbacks]
        stops = any(np.ndim(answer) == 0 and answer == True for answer in answers)  # noqa: E712
        return bool(team.agreed(stops))

    bar = ProgressBar(tol, seconds, planned) if progress and team.speaks else None
    with (
        precision(dtype),
        memory_advice(),
        cached_compilation(),
        quick_start(),
        Log() as log,
        contextlib.closing(bar) if bar else contextlib.nullcontext(),
    ):
        if isinstance(problem, Problem) and problem.functions:
            given = {"network=": network, "start=": start, "goals=": goals, "checkpoint=": file}
            require_unset(trained | {name: own is not None for name, own in given.items()})
            budget, watchers = (steps, log.started + seconds), Watchers(log, bar, None, stops)
            return solution_of(solve_family(problem, tol or 0, budget, watchers, seed))
        is_plain = network is None and not any(trained.values())
        problem = _restated(problem, network, start)
        setup, model = checked_setup(problem, network, start, dtype, is_plain)
        earlier, budget = None if start is None else start.network, (steps, log.started + seconds)
        with precision("float64"):
            targets = targets_of(setup.problem, {} if goals is None else goals)
        watchers, result, origin = Watchers(log, bar, file, stops), None, ""
        if (is_forced or is_plain) and is_fractional(setup):
            assert tol is not None
            result = FractionalRun(setup, start, tol, budget, watchers, seed, targets).solve()
        elif is_forced or is_plain and model is None:
            assert tol is not None
            try:
                result = LocalRun(setup, start, tol, budget, watchers, seed, targets).solve(
                    is_forced
                )
            except Unsuited as error:
                if is_forced:
                    raise ProblemError(
                        f"Local networks cannot solve this problem: {error}. Leave out network=."
                    ) from None
                origin = f"; local networks do not suit, since {error}"
        if result is None:
            setup, model = first_model(setup, model or earlier, random)
            task = Task(setup, stages, random)
            result = solve_by_training(
                task, model, earlier, tol, budget, watchers, team, seed, origin, targets
            )
        result = with_axis_checked(result)
        if file:
            file.write(result)
    if team.speaks and not result.converged and (tol is not None or result.status == "diverged"):
        warn(result.message, ConvergenceWarning)
    return Solution(**vars(result))


def _restated(problem: Problem, network: Any, start: Any) -> Problem:
    """Penalties stay terms of the loss if the user's network or start has no room for adjoints."""
    if isinstance(problem, Problem):
        problem.statement.require_fixed_shape()
    if isinstance(network, Space | None):
        exact = with_exact_penalties(problem := optimality_system(problem))
        if not isinstance(start, Solution) or start.problem.outputs == exact.outputs:
            return exact
    return optimality_system(problem)


def checked_setup(
    problem: Problem, network: Any, start: Any, dtype: str, is_plain: bool = False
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
    elif start.problem.inputs != getattr(problem, "inputs", start.problem.inputs):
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


def budget_of(max_time: Any, max_steps: Any) -> tuple[float, float]:
    if max_steps is not None:
        require_count("max_steps", max_steps, least=0)
    unlimited = max_time is None or max_time == math.inf
    seconds = math.inf if unlimited else require_positive("max_time", max_time)
    return seconds, math.inf if max_steps is None else max_steps


def _checked_callbacks(callbacks: Any) -> list[Callable[[Any], Any]]:
    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if not all(map(callable, listed)):
        raise ProblemError("callbacks must be functions, each taking the present Solution.")
    return listed
