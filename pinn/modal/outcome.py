"""Each mode as a `Result`."""

import dataclasses

import numpy as np

from ..core.precision import cast
from ..core.trainable import pack
from ..estimate import ErrorMap
from ..local.goals import scrambled
from ..local.loop import NEAR_ROUNDING
from ..local.network import fields_model
from ..local.plan import Plan
from ..problem.fields import Eigenvalue
from ..results.advice import BY_ENDING
from ..results.decisions import Decisions
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import REASONS, figure_of, unseen
from ..spaces.model import Inferred, Model, Units
from .estimate import Mode
from .loop import Ending
from .search import Request
from .eigenproblem import restated


def results(request: Request, plan: Plan, ending: Ending, log: Log, tol: float) -> list[Result]:
    """In the order in which the spectrum runs, or else by the real part."""
    modes = ending.last.found.modes
    values = np.array([own.value for own in modes])
    if heading := request.stated.heading:
        keys = (values / heading).imag, (values / heading).real
    else:
        keys = (
            (found := request.stated.eigenvalues(values)).imag,
            np.abs(found).round(12) if request.near is None else found.real,
        )
    ordered = [modes[j] for j in np.lexsort(keys)]
    return [_result(request, plan, ending, log, tol, j, own) for j, own in enumerate(ordered, 1)]


def _result(
    request: Request, plan: Plan, ending: Ending, log: Log, tol: float, number: int, mode: Mode
) -> Result:
    stated, mesh = request.stated, ending.last.found.estimate.mesh
    ends = stated.eigenvalues(np.array([mode.value, mode.yardstick]))
    value = complex(ends[0]) if abs(ends[0].imag) > 1e-14 * abs(ends[0]) else float(ends[0].real)
    errors = {name: own / mode.spreads[name] for name, own in mode.errors.items()}
    errors[stated.name] = float(mode.error / mode.yardstick / abs(stated.power))
    is_complex = np.iscomplexobj(mode.weights)
    problem = restated(plan.problem, {stated.name: Eigenvalue.at(value)}, is_complex)

    # Of the outputs that were solved for, each of the problem's is a part of one.
    sources, turns = np.zeros(len(problem.outputs), int), np.ones(len(problem.outputs), complex)
    for name, own in problem.columns.items():
        sources[own] = plan.problem.columns[name]
        if own.shape != plan.problem.columns[name].shape:
            turns[own[1]] = -1j
    factor = _normalising(plan, ending, mode)
    scales = plan.whole.scales
    scales = dataclasses.replace(
        scales, offset=0 * scales.offset[sources], scale=scales.scale[sources]
    )

    def model_of(weights: np.ndarray, position: float) -> Model:
        plain = mesh.plain((factor * weights[..., sources] * turns).real)
        fields = fields_model(problem, scales, mesh, plain, plan.sources[sources])
        own = Inferred(np.array(position), Units(np.array(value), np.array(abs(ends[1]))))  # type: ignore[arg-type]
        return cast(dataclasses.replace(fields, unknowns={stated.name: own}), "float64")

    model, error = model_of(mode.weights, 0.0), 2**0.5 * errors[stated.name]
    changes = (
        model_of(2**0.5 * mode.changes, error),
        model_of(2**0.5 * scrambled(mode.changes), 0.0),
    )
    free = {
        i: plan.whole.free_parts[j] for i, j in enumerate(sources) if j in plan.whole.free_parts
    }
    size = abs(factor) / (1 + plan.problem.fields[0].complex) ** 0.5
    stats = {
        "steps": ending.progress.steps,
        "space": "local",
        "boxes": len(mesh.cells),
        "weights": int(mesh.live(0)[..., plan.sources[sources]].sum()),
        "windows": 1,
        "points": sum(len(sites.weights) for sites in mesh.rule),
        "engine": model.engine,
        "dtype": "float64",
        "spreads": {n: float(size * own) for n, own in mode.spreads.items()}
        | {stated.name: float(abs(ends[1]))},
        "multiplicity": mode.copies,
    }
    status, verdict = _verdict(plan, ending, errors, tol)
    return Result(
        problem,
        model,
        status,
        f"{_place(request, ending, number, mode)} {verdict}",
        errors,
        plan.whole.free_fields,
        log.history,
        stats | log.times,
        decisions=Decisions(ending.progress.decisions),
        _error_map=ErrorMap(
            problem.domain, free, model, np.stack([pack(own)[0] for own in changes])
        ),
    )


def _normalising(plan: Plan, ending: Ending, mode: Mode) -> complex:
    """The factor that makes the integral of the fields' squares one, and the largest of their
    means over a cell positive. A pressure does not count, nor a field that was put in.
    """
    mesh = ending.last.found.estimate.mesh
    counted = mode.weights * (plan.solved & ~plan.whole.multipliers)
    total = (mesh.volumes[:, None, None] * np.abs(counted) ** 2).sum()
    if plan.problem.fields[0].complex:  # each is there twice
        total, counted = (
            total / 2,
            counted[..., np.concatenate([own[0].ravel() for own in plan.problem.columns.values()])],
        )
    means = (counted[:, :1] + 1e-6 * counted[:, 1:].sum(axis=1, keepdims=True)).ravel()
    largest = means[np.argmax(np.abs(means) > 0.999 * np.abs(means).max())]
    return complex(abs(largest) / largest / np.sqrt(total))


def _place(request: Request, ending: Ending, number: int, mode: Mode) -> str:
    stated, centre = request.stated, ending.last.window.centre
    if request.upwards and not any(own.value.imag for own in ending.last.found.modes):
        among = "from the end of the spectrum"
    else:
        point = stated.eigenvalues(np.array(centre)) if request.near is None else request.near
        among = f"nearest to {stated.name} = {np.real_if_close(point):.4g}"
    copies = f" Its eigenvalue has {mode.copies} modes, within the error." * (mode.copies > 1)
    return f"Mode {number} of the {request.count} {among}.{copies}"


def _verdict(plan: Plan, ending: Ending, errors: dict[str, float], tol: float) -> tuple[str, str]:
    """No mode has converged until all have, since its place among them is in doubt."""
    found, figure = ending.last.found.estimate, figure_of(errors, tol)
    if ending.status == "converged":
        fault = plan.form.materials.blind_spot
        return ("unconverged", f"{figure} {unseen(fault)}") if fault else ("converged", figure)
    name = max(found.relative, key=found.relative.__getitem__)
    frame = found.mesh.cells.frames[found.parts.sum(axis=1).argmax()]
    worst = (
        f"Of all the modes, the worst error is in {name}, and most of it arises near "
        f"{plan.problem.domain.describe(frame.mean(axis=0))}."
    ) * (found.worst > tol)
    if ending.status != "stalled":
        parts = [REASONS[ending.status], figure, worst, BY_ENDING.get(ending.status)]
    else:
        advice = "Raise tol" + ", or ask for fewer modes" * (found.worst > NEAR_ROUNDING)
        parts = [
            f"Refining stopped, since {ending.progress.decisions[-1].reason}.",
            figure,
            worst,
            f"{advice}.",
        ]
    return ending.status, " ".join(filter(None, parts))
