"""Where training starts: an earlier solution, or random weights fitted to the fields' guesses."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from ..core.precision import cast
from ..core.trainable import pack
from ..problem.fields import Field
from ..problem.laws import taught
from ..problem.problem import Problem
from ..spaces import changes
from ..spaces.assembly import inferred
from ..spaces.local import mosaics
from ..spaces.model import Inferred, Model
from ..system.checks import check_start
from ..system.evaluator import Evaluator
from ..system.objective import Objective
from ..system.sampling import QuasiRandom
from ..system.setup import Setup, set_up, set_up_for
from ..system.state import State, plan_for
from .optimizers import GaussNewton, Limit

GUESS_ROUNDS, GUESS_LOSS = 4, 1e-5


def first_model(
    setup: Setup, start: Model | None, random: np.random.Generator
) -> tuple[Setup, Model]:
    """The model to train, once it has passed the checks."""
    if start is not None and mosaics(start):
        setup, start = continued(
            setup.problem, imitation(setup.problem, start, setup.dtype, random), setup.dtype
        )
    model = setup.model(random) if start is None else start
    check_start(setup, model)
    return setup, fitted_to_guesses(setup, model, random) if start is None else model


def tuned(state: State, random: np.random.Generator) -> State:
    """A random start, suited to the problem's data. One that was fitted to guesses stays."""
    setup, model = state.setup, state.model
    if setup.system.guesses:
        return state
    # Derivatives of random weights have waves of their own, which would drown the data's.
    level = changes.levelled(model, setup.spaces)
    forcing = state if level is model else state.moved(pack(level)[0], random)
    suited = changes.tuned(model, setup.spaces, forcing.residuals, random)
    return state if suited is model else State.of(setup, suited, state.plan, random)


def fitted_to_guesses(setup: Setup, model: Model, random: np.random.Generator) -> Model:
    if not (groups := setup.system.guesses):
        return model
    first = len(setup.system.groups)
    objective = Objective.of(groups, setup.structure.probe, setup.scales, setup.dtype, first)
    vector, skeleton = pack(model)
    plan = plan_for(setup, QuasiRandom(768), groups)
    evaluator = Evaluator(objective, skeleton, plan, np.zeros(sum(plan.widths), bool))
    optimizer = GaussNewton()
    memory = optimizer.init(random)
    for _ in range(GUESS_ROUNDS):
        done, memory = optimizer.advance(memory, evaluator, vector, Limit(5, math.inf), random)
        vector = done.vector
        if done.loss < GUESS_LOSS:
            break
    return skeleton.rebuild(vector)


def imitation(problem: Problem, model: Model, dtype: str, random: np.random.Generator) -> Model:
    """The solver's deep networks, fitted to the fields of a model that they cannot take over."""
    model = cast(model, dtype)

    def guessed(field: Field) -> Field:
        def guess(**names: jax.Array) -> jax.Array:
            point = jnp.hstack([names[name] for name in problem.domain.coordinates])
            return field.value(model(point)[problem.columns[field.name]])

        return dataclasses.replace(field, guess=guess)

    setup = set_up(problem.replace(fields=list(map(guessed, problem.fields))), None, dtype)
    return fitted_to_guesses(setup, setup.model(random), random)


def continued(problem: Problem, model: Model, dtype: str) -> tuple[Setup, Model]:
    """The networks of an earlier solution, set up for this problem."""
    setup = set_up_for(problem, model, dtype)

    def unknown(name: str) -> Inferred:
        old, new = model.unknowns.get(name), inferred(problem, name, setup.scales)
        fits = old and old.position.shape == new.position.shape
        return old if old and fits and old.units.bounds == new.units.bounds else new

    unknowns = {name: unknown(name) for name in problem.unknowns}
    laws = {name: taught(law, model.laws.get(name)) for name, law in problem.laws.items()}
    return setup, setup.pinned(dataclasses.replace(model, laws=laws, unknowns=unknowns))
