"""`solve`."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .core.cache import cached_compilation
from .core.devices import Devices, memory_advice
from .core.errors import ConvergenceWarning, ProblemError, require_count, require_positive, warn
from .core.haste import hasty_start
from .core.precision import dtype_name, precision
from .problem.problem import Problem
from .results.advice import FLOAT32_REACH
from .results.assessment import report
from .results.verdict import describe, describe_draft, judge
from .solution import Solution
from .spaces.model import Model
from .spaces.windows import Windows
from .system.checks import check_finite, check_start
from .system.sampling import Sampler
from .system.setup import Setup, set_up
from .training.checkpoints import Checkpoint
from .training.log import Log
from .training.loop import plan_of
from .training.optimizers import GaussNewton, SSBroyden, stages_of
from .training.optimizers.broyden import check_weights
from .training.optimizers.tangent import check_size
from .training.run import Run
from .training.starts import continued, fitted_to_guesses
from .training.state import State
from .training.stitching import Window
from .training.strategy import train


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
    keeper = None if checkpoint is None else Checkpoint(checkpoint)

    shown = progress and team.speaks
    log = Log(tol, seconds, planned, shown)
    with precision(dtype), memory_advice(), cached_compilation(), hasty_start(), log:
        setup, model = checked_start(problem, network, start, dtype, random)
        if dtype == "float32" and tol is not None and tol < FLOAT32_REACH:
            warn(
                f"tol={tol:g} is beyond float32, which reaches about {FLOAT32_REACH:g} at best. "
                "Use dtype='float64', or raise tol."
            )
        state = State.of(setup, model, plan_of(stages[0], setup, model), random)
        for stage in stages:
            if isinstance(stage.optimizer, GaussNewton):
                check_size(state.vector.size)
            elif isinstance(stage.optimizer, SSBroyden):
                check_weights(state.vector.size)
        check_finite(setup, state.survey.sample.batch, state.survey.residuals)

        def draft(state: State, step: int, backdrop: Sequence[Window]) -> Solution:
            verdict = report(state, log, step, "running", "The solve had not ended at this step.")
            return Solution(**describe_draft(problem, state, backdrop), **verdict)

        def after_round(run: Run, state: State) -> bool:
            """Whether a callback stops the solve."""
            if keeper:
                keeper.offer(functools.partial(draft, state, run.step, run.backdrop))
            if not callbacks:
                return False
            present = draft(state, run.step, run.backdrop)
            answers = [callback(present) for callback in callbacks]
            stops = any(np.ndim(answer) == 0 and answer == True for answer in answers)  # noqa: E712
            return bool(team.agreed(stops))

        log.note(0, state)
        earlier = None if start is None else start.network
        run = Run(stages, steps, log.started + seconds, team, log, random, after_round)
        if keeper:
            first = functools.partial(draft, state, 0, ())
            keeper.attach(run, state, first, tol=tol, seed=seed, start=earlier)
        best, ending, detail, windows = train(run, state, tol, earlier)
        verdict = report(best, log, run.step, *judge(best, tol, ending, detail))
        result = Solution(**describe(best, windows), **verdict)
        if keeper:
            keeper.conclude(result)
    if team.speaks and not result.converged and (tol is not None or ending == "diverged"):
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
