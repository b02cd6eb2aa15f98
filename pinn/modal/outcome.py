"""Each mode as a `Result`."""

import dataclasses

import numpy as np

from ..core.precision import cast
from ..core.trainable import pack
from ..estimate import ErrorMap
from ..local.endings import ADVICE, opening, sentences
from ..local.goals import scrambled
from ..local.loop import NEAR_ROUNDING
from ..local.mesh import Mesh
from ..local.network import fields_model
from ..local.plan import Plan
from ..problem.fields import Eigenvalue
from ..problem.problem import Problem
from ..results.decisions import Decisions
from ..results.log import Log
from ..results.result import Result
from ..results.verdict import figure_of, unseen
from ..spaces.model import Inferred, Model, Units
from .eigenproblem import with_eigenvalue
from .estimate import Mode
from .loop import Ending
from .search import Request


def results(request: Request, plan: Plan, ending: Ending, log: Log, tol: float) -> list[Result]:
    found = []
    for number, mode in enumerate(_ordered(request, ending.last.found.modes), 1):
        result = _result(request, plan, ending, mode)
        status, verdict = _verdict(plan, ending, mode.errors, tol)
        message = f"{_place(request, ending, number, mode)} {verdict}"
        result = dataclasses.replace(result, history=log.history, stats=result.stats | log.times)
        found.append(dataclasses.replace(result, status=status, message=message))
    return found


def _ordered(request: Request, modes: list[Mode]) -> list[Mode]:
    """The way that the spectrum runs, if it has one. Conjugates are level with each other."""
    z, heading = np.array([own.z for own in modes]), request.stated.heading
    values = request.stated.eigenvalues(z)
    is_line = request.near is not None and not z.imag.any()
    heights = (z / heading).real if heading else values.real if is_line else np.abs(values)
    order = np.argsort(heights, kind="stable")
    for i in np.flatnonzero(np.isclose(z[order[:-1]], z[order[1:]].conj(), 1e-3, 0)):
        order[i : i + 2] = sorted(order[i : i + 2], key=lambda j: -values[j].imag)
    return [modes[j] for j in order]


def _result(request: Request, plan: Plan, ending: Ending, mode: Mode) -> Result:
    """As yet with no verdict."""
    name, mesh = request.stated.name, ending.last.found.estimate.mesh
    value, size = request.stated.eigenvalues(np.array([mode.z, mode.yardstick]))
    value = np.array(value.real if abs(value.imag) <= 1e-14 * abs(value) else value)
    found, is_complex = Eigenvalue.at(value.item()), np.iscomplexobj(mode.weights)
    problem = with_eigenvalue(plan.problem, name, found, is_complex)
    (sources, turns), factor = _parts(plan.problem, problem), _normalising(plan, mesh, mode)
    scale = plan.whole.scales.scale[sources]
    scales = dataclasses.replace(plan.whole.scales, offset=0 * scale, scale=scale)

    def model_of(weights: np.ndarray, position: float) -> Model:
        plain = mesh.plain((factor * weights[..., sources] * turns).real)
        fields = fields_model(problem, scales, mesh, plain, plan.sources[sources])
        own = Inferred(np.array(position), Units(value, np.array(abs(size))))  # type: ignore[arg-type]
        return cast(dataclasses.replace(fields, unknowns={name: own}), "float64")

    # A map is the root mean square of its directions.
    model, change, error = model_of(mode.weights, 0.0), 2**0.5 * mode.changes, mode.errors[name]
    moves = model_of(change, 2**0.5 * error), model_of(scrambled(change), 0.0)
    levels = plan.whole.free_parts
    free = {i: levels[j] for i, j in enumerate(sources.tolist()) if j in levels}
    unit = abs(factor) / 2 ** (plan.problem.fields[0].complex / 2)
    spreads = {field: unit * own for field, own in mode.spreads.items()} | {name: float(abs(size))}
    stats = {
        "steps": ending.progress.steps,
        "space": "local",
        "boxes": len(mesh.cells),
        "weights": int(mesh.live(0)[..., plan.sources[sources]].sum()),
        "windows": 1,
        "points": sum(len(sites.weights) for sites in mesh.rule),
        "engine": model.engine,
        "dtype": "float64",
        "spreads": spreads,
        "multiplicity": mode.copies,
    }
    return Result(
        *(problem, model, "", "", mode.errors, plan.whole.free_fields, {}, stats),
        decisions=Decisions(ending.progress.decisions),
        _error_map=ErrorMap(problem.domain, free, model, np.stack([pack(m)[0] for m in moves])),
    )


def _parts(solved: Problem, shown: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Each output that is shown is the real part of one that was solved for, times a factor."""
    sources, turns = np.zeros(len(shown.outputs), int), np.ones(len(shown.outputs), complex)
    for name, own in shown.columns.items():
        sources[own] = solved.columns[name]
        if own.shape != solved.columns[name].shape:
            turns[own[1]] = -1j
    return sources, turns


def _normalising(plan: Plan, mesh: Mesh, mode: Mode) -> complex:
    """The factor that makes the integral of the fields' squares one, and the largest of their
    means over a cell positive. A pressure does not count, nor a field that was put in.
    """
    is_counted = plan.solved & ~plan.whole.multipliers
    for field in (own for own in plan.problem.fields if own.complex):
        is_counted[plan.problem.columns[field.name][1]] = False  # the same, times −i
    weights = mode.weights[..., is_counted]
    means = (weights[:, 0] + 1e-6 * weights.sum(axis=1)).ravel()  # of which one is not zero
    largest = means[np.argmax(np.abs(means) > 0.999 * np.abs(means).max())]  # the first of equals
    total = mesh.volumes @ (np.abs(weights) ** 2).sum(axis=(1, 2))
    return complex(abs(largest) / largest / np.sqrt(total))


def _place(request: Request, ending: Ending, number: int, mode: Mode) -> str:
    stated, centre = request.stated, ending.last.window.centre
    point = stated.eigenvalues(np.array(centre)) if request.near is None else request.near
    among = f"nearest to {stated.name} = {np.real_if_close(point):.4g}"
    is_real = stated.seems_real and not any(own.z.imag for own in ending.last.found.modes)
    if request.upwards and is_real:
        among = "from the end of the spectrum"
    elif stated.heading and request.near is None:
        among += "; modes far from there may come before these"
    copies = f" Within the error, {mode.copies} modes have this eigenvalue." * (mode.copies > 1)
    return f"Mode {number} of {request.count}, {among}.{copies}"


def _verdict(plan: Plan, ending: Ending, errors: dict[str, float], tol: float) -> tuple[str, str]:
    """No mode has converged until all have, since its place among them is in doubt."""
    status, found, figure = ending.status, ending.last.found.estimate, figure_of(errors, tol)
    if status == "converged":
        fault = plan.form.materials.blind_spot
        return ("unconverged", f"{figure} {unseen(fault)}") if fault else (status, figure)
    frame = found.mesh.cells.frames[found.parts.sum(axis=1).argmax()]
    place = plan.problem.domain.describe(frame.mean(axis=0))
    worst = f"The worst of all the modes is {found.worst:.1e}, and arises mostly near {place}."
    advice = ADVICE.get(status)
    if status == "stalled":
        advice = "Raise tol." if found.worst < NEAR_ROUNDING else "Raise tol, or lower count."
    reason = opening(status, ending.progress.decisions[-1].reason)
    return status, sentences(reason, figure, worst, advice)
