"""Building a model from whatever was passed as `network=`."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import equinox as eqx
import jax
import numpy as np

from ..analysis.scales import Scales
from ..core.errors import ProblemError, choices
from ..core.precision import cast
from ..notation.formula import Formula
from ..problem.fields import Clipped
from ..problem.problem import Problem
from .deep import Deep
from .given import Given
from .local import Local
from .model import Branch, ClippedUnits, Inferred, Model, Pin, Units
from .space import Space
from .wrappers import Physical, is_module


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """One network to be."""

    space: Space
    fields: tuple[str, ...]
    axes: tuple[int, ...]
    periodic_axes: tuple[int, ...]  # those built in


def blueprints(problem: Problem, network: object) -> list[Blueprint]:
    """Fields share a factory's network when they share coordinates, periods and subdomain."""
    names = list(problem.axes)
    if isinstance(network, Mapping):
        for name in network:
            if name not in names:
                raise ProblemError(f"network: {name!r} is not a field. {choices(name, names)}")
        rest = [name for name in names if name not in network]
        assigned = [(network[name], [name]) for name in network] + [(None, rest)] * bool(rest)
    else:
        assigned = [(network, names)]
    plans = []
    for source, fields in assigned:
        if isinstance(source, Local):
            raise ProblemError(
                "network: Local() serves all the fields at once, and only in solve. Pass "
                "solve(problem, network=pinn.nn.Local()), or choose another network here."
            )
        space = Deep() if source is None else source if isinstance(source, Space) else Given(source)
        ready = isinstance(space, Given) and is_module(source)
        kinds = {f: (problem.axes[f], () if ready else sorted(problem.periodic[f])) for f in fields}
        signatures = {f: (axes, tuple(periodic)) for f, (axes, periodic) in kinds.items()}
        if ready and len(set(signatures.values())) > 1:
            raise ProblemError(
                "network: one module cannot give fields that depend on different coordinates. "
                "Pass a dict with a module for each field, or a factory."
            )
        keys = {f: (signatures[f], None if ready else problem.domain_of(f)) for f in fields}
        for signature, domain in dict.fromkeys(keys.values()):
            members = tuple(f for f in fields if keys[f] == (signature, domain))
            plans.append(Blueprint(space, members, *signature))
    return plans


def require_fields(problem: Problem, model: Model) -> None:
    """The model must take the problem's coordinates, and give its outputs."""
    if set(model.networks) != set(problem.axes):
        _refuse(f"its fields are {', '.join(model.networks)}, not {', '.join(problem.axes)}")
    sizes = {branch.inputs.offset.size for branch in model.branches}
    if sizes != {len(problem.inputs)} or model.space != problem.domain.space:
        _refuse(f"its coordinates are not {', '.join(problem.inputs)}")
    pairs = (pair for b in model.branches for pair in zip(b.fields, b.outputs, strict=True))
    for name, units in pairs:
        if units.offset.size != problem.columns[name].size:
            _refuse(f"its {name} has another shape")
    if _columns(problem, model.branches) != model.columns:
        _refuse("its fields are listed in another order")


def _refuse(cause: str) -> NoReturn:
    raise ProblemError(f"The given model does not fit this problem: {cause}. Solve it afresh.")


def blueprints_of(problem: Problem, model: Model) -> list[Blueprint]:
    """Those of an existing model, which must fit the problem."""
    require_fields(problem, model)
    plans, domain = [], problem.domain
    for branch in model.branches:
        axes = tuple(sorted(branch.plain_axes + branch.periodic_axes))
        periodic = list(branch.periodic_axes)
        periods = 2 * np.asarray(branch.inputs.scale)[periodic]
        for name, units in zip(branch.fields, branch.outputs, strict=True):
            field = next(field for field in problem.fields if field.name == name)
            if (axes, units.bounds) != (problem.axes[name], field.bounds):
                _refuse(f"its {name} has other coordinates or other bounds")
            same = np.allclose(periods, (domain.upper - domain.lower)[periodic], rtol=1e-6, atol=0)
            if periodic and not (same and set(periodic) == problem.periodic[name]):
                _refuse(f"its {name} has another period built in")
        space = Deep() if Deep.holds(branch.network) else Given(branch.network)
        plans.append(Blueprint(space, branch.fields, axes, branch.periodic_axes))
    return plans


def _columns(problem: Problem, plans: Sequence[Blueprint | Branch]) -> tuple[int, ...]:
    order = [int(c) for plan in plans for f in plan.fields for c in problem.columns[f].flat]
    return tuple(np.argsort(order).tolist())


def assemble(
    problem: Problem,
    plans: Sequence[Blueprint],
    scales: Scales,
    random: np.random.Generator,
    dtype: str,
) -> Model:
    branches = [_branch(problem, plan, scales, random, dtype) for plan in plans]
    unknowns = {name: inferred(problem, name, scales) for name in problem.unknowns}
    columns = _columns(problem, plans)
    return Model(tuple(branches), problem.laws, unknowns, columns, problem.domain.space)


def pinned(
    problem: Problem, model: Model, formulas: Mapping[str, Formula], scales: Scales
) -> Model:
    """With these exact conditions built in, and no others."""

    def pins(branch: Branch) -> tuple[Pin | None, ...]:
        if not formulas.keys() & set(branch.fields):
            return ()
        before = dict(zip(branch.fields, branch.pins, strict=False))
        return tuple(pin(name, before.get(name)) for name in branch.fields)

    def pin(name: str, old: Pin | None) -> Pin | None:
        level: Any = old.level if old else scales.offset[problem.columns[name].ravel()]
        return Pin(formulas[name], level) if name in formulas else None

    branches = tuple(dataclasses.replace(branch, pins=pins(branch)) for branch in model.branches)
    return dataclasses.replace(model, branches=branches)


def inferred(problem: Problem, name: str, scales: Scales) -> Inferred:
    value: Any = scales.parameters[name]
    scale: Any = scales.unknowns[name]
    position: Any = np.zeros_like(value)
    return Inferred(position, Units(value, scale, problem.unknowns[name].bounds))


def field_units(problem: Problem, name: str, scales: Scales) -> Units:
    columns = problem.columns[name].ravel()
    field = next(field for field in problem.fields if field.name == name)
    offset: Any = scales.offset[columns]
    scale: Any = scales.scale[columns]
    if field.bounds is not None:
        lower = -math.inf if field.bounds[0] is None else field.bounds[0]
        upper = math.inf if field.bounds[1] is None else field.bounds[1]
        scale = np.minimum(scale, (upper - lower) / 2)
        offset = np.clip(offset, lower + scale / 2, upper - scale / 2)
    return (ClippedUnits if isinstance(field, Clipped) else Units)(offset, scale, field.bounds)


def frame(problem: Problem, plan: Blueprint, scales: Scales) -> Branch:
    """A branch with its units, and as yet no network."""
    homes, logs = [problem.domain_of(name) for name in plan.fields], problem.domain.logarithmic
    ends = np.array([np.min([h.lower for h in homes], 0), np.max([h.upper for h in homes], 0)])
    ends[:, logs] = np.log(ends[:, logs])
    inputs = Units((ends[0] + ends[1]) / 2, (ends[1] - ends[0]) / 2)
    outputs = tuple(field_units(problem, name, scales) for name in plan.fields)
    plain = tuple(axis for axis in plan.axes if axis not in plan.periodic_axes)
    return Branch(None, inputs, outputs, plan.fields, plain, plan.periodic_axes, logs)


def _branch(
    problem: Problem,
    plan: Blueprint,
    scales: Scales,
    random: np.random.Generator,
    dtype: str,
) -> Branch:
    branch = frame(problem, plan, scales)
    outputs = branch.outputs
    in_size, out_size = branch.in_size, sum(units.offset.size for units in outputs)
    network = cast(plan.space.build(in_size, out_size, random), dtype)
    if isinstance(network, Physical) and (plan.periodic_axes or any(u.bounds for u in outputs)):
        raise ProblemError(
            "network: bounds and periodicity cannot be built into a Physical network. Drop the "
            "bounds, or write Physical(factory) in place of a factory that returns Physical."
        )
    scalar_input = False
    if isinstance(plan.space, Given):
        scalar_input = _check_sizes(problem, plan, network, (in_size, out_size), dtype)
    return dataclasses.replace(branch, network=network, scalar_input=scalar_input)


def _check_sizes(
    problem: Problem, plan: Blueprint, network: Any, sizes: tuple[int, int], dtype: str
) -> bool:
    """Refuse a module of the wrong size; say whether it wants its one input as a scalar."""
    inputs = ", ".join(problem.inputs[axis] for axis in plan.axes)
    expected = (
        f"It must map {sizes[0]} input(s) ({inputs}) to {sizes[1]} output(s) "
        f"({', '.join(plan.fields)}), for one point at a time."
    )
    failures = []
    for shape in [(sizes[0],), *[()] * (sizes[0] == 1)]:
        try:
            point = jax.ShapeDtypeStruct(shape, dtype)
            result = eqx.filter_eval_shape(lambda n, x: jax.numpy.asarray(n(x)), network, point)
        except Exception as error:
            failures.append(error)
            continue
        if result.size != sizes[1]:
            raise ProblemError(f"network: it returns shape {result.shape}. {expected}")
        return shape == ()
    cause = f"{type(failures[0]).__name__}: {str(failures[0]).splitlines()[0]}"
    raise ProblemError(
        f"network: it fails on an input of shape ({sizes[0]},) in {dtype} ({cause}). {expected}"
    ) from failures[0]
