"""Where training starts: an earlier solution, or random weights fitted to the fields' guesses."""

import dataclasses
import math
from typing import Any

import numpy as np

from ..core.trainable import pack
from ..problem.laws import taught
from ..spaces.assembly import inferred
from ..spaces.model import Model
from ..system.evaluator import Evaluator
from ..system.objective import Objective
from ..system.sampling import QuasiRandom
from ..system.setup import Setup, set_up_for
from .optimizers import GaussNewton, Limit
from .state import plan_for

GUESS_ROUNDS, GUESS_LOSS = 4, 1e-5


def fitted_to_guesses(setup: Setup, model: Model, random: np.random.Generator) -> Model:
    if not (groups := setup.system.guesses):
        return model
    first = len(setup.system.groups)
    objective = Objective.of(groups, setup.structure.probe, setup.scales, setup.dtype, first)
    vector, skeleton = pack(model)
    plan = plan_for(setup, QuasiRandom(768), groups)
    evaluator = Evaluator(objective, skeleton, plan, np.zeros(sum(plan.widths), bool))
    trainer = GaussNewton().start(random)
    for _ in range(GUESS_ROUNDS):
        vector, _, loss, _ = trainer.advance(evaluator, vector, Limit(5, math.inf))
        if loss < GUESS_LOSS:
            break
    return skeleton.rebuild(vector)


def continued(problem: Any, model: Model, dtype: str) -> tuple[Setup, Model]:
    """The networks of an earlier solution, set up for this problem."""
    setup = set_up_for(problem, model, dtype)

    def unknown(name: str) -> Any:
        old, new = model.unknowns.get(name), inferred(problem, name, setup.scales)
        same = old and (old.position.shape, old.units.bounds) == (
            new.position.shape,
            new.units.bounds,
        )
        return old if same else new

    unknowns = {name: unknown(name) for name in problem.unknowns}
    laws = {name: taught(law, model.laws.get(name)) for name, law in problem.laws.items()}
    return setup, setup.pinned(dataclasses.replace(model, laws=laws, unknowns=unknowns))
