"""`solve`."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .core.cache import cached_compilation
from .core.devices import Devices, memory_advice
from .core.errors import ConvergenceWarning, ProblemError, require_count, require_positive, warn
from .core.precision import dtype_name, precision
from .core.quick_compile import quick_start
from .problem.problem import Problem
from .results.advice import FLOAT32_REACH
from .results.log import Log
from .solution import Solution
from .spaces.model import Model
from .spaces.windows import Windows
from .system.checks import check_finite, check_start
from .system.sampling import Sampler
from .system.setup import Setup, set_up
from .training.bars import ProgressBar
from .training.checkpoints import Checkpoint
from .training.fingerprints import fingerprint
from .training.keeper import Keeper
from .training.loop import Run, begin, settle, train
from .training.optimizers import stages_of
from .training.progress import Progress, Task
from .training.reporter import Reporter
from .training.starts import continued, fitted_to_guesses


def solve(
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
) -> Solution:
    """Solve a problem until its estimated error meets `tol`, and return the best state.

    tol: for each field, the RMS error over its standard deviation; for each unknown, the relative
        error. None runs to the budget and skips the estimate.
    max_time, max_steps: the budget, in seconds (compilation included) and steps. None is no limit.
    network: one of `pinn.nn`, an Equinox module, a factory `(in_size, out_size, key)`, or a dict
        of these by field. Left out, the solver chooses one and widens it as needed.
    optimizer: `GaussNewton()` (the default), `LBFGS()`, an Optax transformation, or `Stage`s.
    sampler: `Adaptive()` (the default), `Uniform()` or `QuasiRandom()`.
    start: an earlier solution to go on from, of this problem or of one with other parameters.
    callbacks: each is called with the present `Solution` after every round, and stops the solve
        by returning True.
    checkpoint: a file to save progress to. If it exists, the solve goes on from it.
    devices: a list such as `jax.devices()`, which share the points of each step.
    """
    dtype, stages = dtype_name(dtype), stages_of(optimizer, sampler)
    tol = None if tol is None else require_positive("tol", tol)
    seconds, steps = _budget(max_time, max_steps)
    planned = min(steps, sum(stage.steps or math.inf for stage in stages))
    if tol is None and seconds == planned == math.inf and not callbacks:
        raise ProblemError("With tol=None nothing would end the solve. Give max_time or max_steps.")
    callbacks = _checked_callbacks(callbacks)
    require_count("seed", seed, least=0)
    random, team = np.random.default_rng(seed), Devices.of(devices)
    with team.failing_together():
        file = Checkpoint(checkpoint) if checkpoint is not None and team.speaks else None

    bar = ProgressBar(tol, seconds, planned) if progress and team.speaks else None
    with precision(dtype), memory_advice(), cached_compilation(), quick_start(), Log() as log:
        setup, model = checked_start(problem, network, start, dtype, random)
        if dtype == "float32" and tol is not None and tol < FLOAT32_REACH:
            warn(
                f"tol={tol:g} is beyond float32, which reaches about {FLOAT32_REACH:g} at best. "
                "Use dtype='float64', or raise tol."
            )
        task, earlier = Task(setup, stages, random), None if start is None else start.network
        state = task.state(0, setup, model)
        for stage in stages:
            stage.optimizer.check(state.vector.size)
        check_finite(setup, state.validation.sample.batch, state.validation.residuals)

        with contextlib.closing(Reporter(task, log, bar)) as reporter:

            def report(present: Progress) -> bool:
                """Whether a callback stops the solve."""
                if not reporter.note(present) or not callbacks:
                    return False
                draft = Solution(**vars(reporter.draft(present)))
                answers = [callback(draft) for callback in callbacks]
                stops = any(np.ndim(answer) == 0 and answer == True for answer in answers)  # noqa: E712
                return bool(team.agreed(stops))

            reporter.note_start(state)
            keeper = Keeper(task, team, log, file, reporter.draft)
            digests = functools.partial(fingerprint, state, stages, earlier, tol=tol, seed=seed)
            first = keeper.resumed(begin(task, state, earlier, tol, steps), digests)
            run = Run(steps, log.started + seconds, team, log, report, keeper.keep)
            last, stop = train(task, keeper.keep(first, False), run)
            last = keeper.shared(settle(task, last, stop.status))
            result = Solution(**vars(reporter.result(last, stop)))
        if file:
            file.write(result)
    if team.speaks and not result.converged and (tol is not None or result.status == "diverged"):
        warn(result.message, ConvergenceWarning)
    return result


def checked_start(
    problem: Problem, network: Any, start: Any, dtype: str, random: np.random.Generator
) -> tuple[Setup, Model]:
    """The problem made ready and the model to train, once both have passed the checks."""
    if start is None:
        setup = set_up(problem, network, dtype)
        model = setup.model(random)
    elif not isinstance(start, Solution):
        raise ProblemError("start must be a Solution. For a module of your own, use network=.")
    elif network is not None:
        raise ProblemError("start brings its own network. Leave out network=, or start=.")
    elif start.problem.inputs != getattr(problem, "inputs", start.problem.inputs):
        raise ProblemError(
            f"start has the coordinates {', '.join(start.problem.inputs)}, and this problem "
            f"{', '.join(problem.inputs)}. Make them agree, or solve it afresh."
        )
    elif isinstance(start.network, Windows):
        setup, model = continued(problem, start.network.models[0], dtype)
    else:
        setup, model = continued(problem, start.network, dtype)
    check_start(setup, model)
    return setup, fitted_to_guesses(setup, model, random) if start is None else model


def _budget(max_time: Any, max_steps: Any) -> tuple[float, float]:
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
