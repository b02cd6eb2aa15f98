"""A joint fit as a `Result` for each experiment."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..analysis.optimality import optimality_system
from ..core import clock
from ..local import outcome
from ..local.loop import Progress
from ..local.uncertainty import Excess, excess_of, uncertainty_of
from ..problem.fields import Unknown
from ..results.confidence import FREEDOM
from ..results.inference import bars_of, by_unknown
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import RUNNING
from ..results.walls import SIZES
from .agreement import disagreement
from .experiment import unknown_sizes
from .fitted import Fitted
from .loop import Search
from .verdicts import Verdicts

FREE = "a change that no term notices"


def results(search: Search, fitted: Fitted, status: str, logs: Sequence[Log]) -> list[Result]:
    """While it is running, the error bars are those of white noise."""
    fit, every, excesses = fitted.judged, range(len(fitted.trials)), list[Excess]()
    if status != "running":
        with clock.Clock().until(clock.Clock.of(logs[0].started, search.budget[1]).closing):
            excesses = [excess_of(fit, i) for i in every]
        excesses.append(disagreement(fit, excesses))
    noises = [uncertainty_of(fit, i, excesses) for i in every]
    verdicts = [(status, RUNNING)] * len(every)
    if status != "running":
        ending, cause = (status, search.decisions[-1].reason), excesses[-1].causes[0]
        verdicts = Verdicts(fitted, search.tol, ending, noises, cause).all()

    shared, count = fitted.shared, len(fitted.positions)
    root = np.vstack([fit.errors, *(own.shares for own in excesses)])[:, :count]
    root = np.vstack([root, fitted.error[:count] * root.any()]) * shared.rates(fitted.positions)
    bars = bars_of(shared.places, root.T @ root, fitted.undetermined)
    freedom = by_unknown(shared.places, fit.freedom(np.eye(len(fit.basis))[:count]))
    values, found = shared.values(fitted.positions), []
    for i, experiment in enumerate(fitted.experiments):
        (plan, last, _), names = fit.parts[i], experiment.problem.unknowns
        progress = Progress(last.estimate.mesh.cells.tree, tuple(search.decisions), search.steps)
        own = outcome.result(plan, last, progress, logs[i], *verdicts[i], noises[i])
        sizes = {
            name: Unknown(values[name], names[name].bounds)
            for name in unknown_sizes(experiment.problem)
        }
        own = dataclasses.replace(
            own,
            problem=optimality_system(experiment.problem.given(sizes)),
            undetermined=own.undetermined | dict.fromkeys(fitted.left_free(i), FREE),
            standard_errors={name: bars["standard_errors"][name] for name in names},
            correlations=bars["correlations"],
            stats=own.stats | {FREEDOM: {name: freedom[name] for name in names}, SIZES: (*sizes,)},
        )
        found.append(own)
    return found
