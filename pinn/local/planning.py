"""Which rows a problem gets."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from ..analysis.checks.outlets import crowded_side, loose_side
from ..analysis.obstacles import has_obstacles, obstacles_of
from ..analysis.optimality.bounds import normal_map, straddling
from ..analysis.structure import Structure
from ..core.errors import ProblemError
from ..notation.expression import degree_of
from ..problem.lowering import Group, Layout
from ..problem.lowering.scope import call
from ..results.goals import Goal, Target
from .elimination import eliminations
from .evolving import Evolving
from .fit import Fit
from .flow import Flow
from .fluxes import Fluxes
from .limits import Unsuited
from .materials import Materials, end_of
from .plan import Plan, Targets, listed_groups
from .pointwise import Pointwise
from .shooting import Shooting
from .squares import Squares
from .suitability import (
    elliptic_order,
    is_plain_solid,
    materials_of,
    near_rest,
    require_followed,
    require_forward,
    require_plain,
    thinnest_layer,
    time_orders,
)
from .tau import Tau
from .weak import Weak


def plans(structure: Structure, is_forced: bool, targets: Targets) -> Iterator[Plan]:
    """To try in turn: weak rows, and then least squares if the user has asked for local networks.

    Raises `Unsuited` if there is none.
    """
    problem, groups = structure.problem, structure.system.groups
    require_plain(structure := near_rest(structure))
    if any(field.bounds for field in problem.fields):
        yield from _clipped_plans(structure, is_forced, targets)
        return
    listed = listed_groups(structure)
    try:
        if has_obstacles(structure):
            yield _obstacle_plan(structure, targets)
            return
        fit = Fit(structure, tuple(g for g in listed if g not in structure.gauges))
        plan = _square_plan(structure, fit, targets)
        if not is_forced and is_plain_solid(plan.structure, plan.form.materials):
            raise Unsuited("a deep network is faster in a stout, curved solid with one field")
        yield plan
    except Unsuited:
        if not is_forced:
            raise
    if is_forced:
        points = tuple(g for g in listed if groups[g].kind == "section" and not problem.unknowns)
        fit = Fit(structure, tuple(g for g in listed if g not in points))
        yield Plan(structure, structure, _squares(structure, targets), fit, targets, points)


def modal_plan(structure: Structure, is_varied: np.ndarray) -> Plan:
    """For an eigenvalue problem. `is_varied` says which of its equations' rows hold that value."""
    require_plain(structure)
    for g in set(listed_groups(structure)) - set(structure.gauges):
        raise Unsuited(f"{structure.system.groups[g].names[0]} holds at a point, not on a wall")
    plan = _square_plan(structure, fit := Fit(structure, ()), {})
    if plan.elimination is None or not is_varied[plan.elimination.rows].any():
        return plan
    if not _is_ordinary(structure):
        raise Unsuited("it is of the first order, with its eigenvalue in rows that define fluxes")
    return _tau_plan(structure, fit, {})


def _clipped_plans(structure: Structure, is_forced: bool, targets: Targets) -> Iterator[Plan]:
    problem, clip = normal_map(structure.problem)

    def seen(goal: Goal) -> Goal:
        return Goal(lambda **names: call(goal.fn, clip(names)), goal.where, **goal.coordinates)

    restated = {name: Target.of(problem, name, seen(own.goal)) for name, own in targets.items()}
    unclipped = straddling(Structure.of(problem, list(problem.axes), "float64"), structure.problem)
    for plan in plans(unclipped, is_forced, restated):
        own = {n: dataclasses.replace(t, goal=targets[n].goal) for n, t in plan.targets.items()}
        # Once the control is put in, made-up jets may all miss the stretch between its bounds.
        form = dataclasses.replace(plan.form, is_linear=False)
        yield dataclasses.replace(plan, whole=structure, form=form, targets=own)


def _obstacle_plan(structure: Structure, targets: Targets) -> Plan:
    free, branches = obstacles_of(structure)
    if structure.problem.unknowns or listed_groups(structure) or free.multipliers.any():
        raise Unsuited("it has an obstacle, and unknowns, data or a constraint")
    if structure.problem.domain.time is not None:
        require_forward(free, may_go_back=True)
    form = _weak(free, targets, structure.system.equations)
    return Plan(structure, free, form, Fit(free, ()), targets, obstacles=branches)


def _square_plan(structure: Structure, fit: Fit, targets: Targets) -> Plan:
    """With rows that all hold."""
    is_fitted = fit.size or fit.numbers and structure.initial_time is None
    if structure.problem.domain.time is not None and is_fitted and _is_ordinary(structure):
        return _shooting_plan(structure, targets)
    try:
        plan = _weak_plan(structure, fit, targets)
    except Unsuited:
        if not _is_ordinary(structure):
            raise
        return _tau_plan(structure, fit, targets)
    # Penalties of the fourth order lose all digits beside a small box, and the tau method none.
    if plan.form.half_order > 1 and _is_ordinary(structure) and not plan.has_branches:
        with contextlib.suppress(Unsuited):
            return _tau_plan(structure, fit, targets)
    return plan


def _is_ordinary(structure: Structure) -> bool:
    problem = structure.problem
    is_awkward = structure.system.is_divided or structure.free_parts
    return len(problem.inputs) == 1 and problem.domain.is_box and not is_awkward


def _shooting_plan(structure: Structure, targets: Targets) -> Plan:
    if any(structure.problem.periodic.values()):
        raise Unsuited("it has unknowns or data, and repeats in time")
    fit = Fit(structure, tuple(range(1, len(structure.system.groups))))
    # A field that is not observed may be the rate of one that is, over thousands of periods.
    structure = structure.paced(max((own.pieces for own in fit.series.values()), default=1))
    return _tau_plan(structure, Fit(structure, fit.numbers), targets, Shooting)


def _tau_plan(structure: Structure, fit: Fit, targets: Targets, kind: type[Tau] = Tau) -> Plan:
    require_followed(structure, materials := materials_of(structure, targets), [])
    pointwise = Pointwise(Layout.of(structure.problem), structure.problem.values)
    return Plan(structure, structure, kind.of(structure, materials, pointwise), fit, targets)


def _weak_plan(structure: Structure, fit: Fit, targets: Targets) -> Plan:
    if structure.problem.domain.time is not None:
        require_forward(structure)
        if structure.multipliers.any():
            raise Unsuited("it is a flow in time that cannot be marched")
        return Plan(structure, structure, _weak(structure, targets), fit, targets)
    try:
        return Plan(structure, structure, _weak(structure, targets), fit, targets, structure.gauges)
    except Unsuited:
        is_plain = all(group.kind != "section" for group in structure.system.groups)
        if fit.numbers or fit.size or structure.free_parts or not is_plain:
            raise
        for elimination in eliminations(structure):
            problem = elimination.reduced()
            reduced = Structure.of(problem, list(problem.axes), "float64")
            restated = {
                name: Target.of(problem, name, own.goal, elimination.completed)
                for name, own in targets.items()
            }
            form, fit = _weak(reduced, restated), Fit(reduced, ())
            return Plan(structure, reduced, form, fit, restated, (), elimination)
        raise


def _weak(structure: Structure, targets: Targets, followed: Sequence[Group] = ()) -> Weak:
    materials = materials_of(structure, targets)
    materials = dataclasses.replace(materials, goals=[*materials.goals, *followed])
    form = weak_in_space(structure, materials)
    if structure.problem.domain.time is None:
        return form
    given = materials, form.pointwise, form.is_linear, form.fluxes, form.thinnest
    return Evolving(*given, time_orders(structure, materials))


def weak_in_space(structure: Structure, materials: Materials) -> Weak:
    problem = structure.problem
    if place := loose_side(structure):
        raise Unsuited(f"nothing holds the pressure or the velocity {place}")
    fluxes = _fluxes_of(structure, materials) if problem.domain.space else []
    require_followed(structure, materials, [operand for own in fluxes for operand in own.operands])
    given = materials, Pointwise(Layout.of(problem), problem.values), structure.is_linear, fluxes
    # A condition that is one too many leaves an error on its wall, as a thin layer does.
    thinnest = 0.0 if crowded_side(structure) else thinnest_layer(structure, materials)
    return (Flow if structure.multipliers.any() else Weak)(*given, thinnest)


def _fluxes_of(structure: Structure, materials: Materials) -> list[Fluxes]:
    system, time = structure.system, structure.problem.domain.time
    orders = {elliptic_order(structure, g, own) for g, own in enumerate(materials.outputs)}
    if len(orders) > 1 or (order := orders.pop()) not in (2, 4):
        raise Unsuited("its equations are not elliptic and all of order two, or all of order four")
    if order > 2 and structure.multipliers.any():
        raise Unsuited("it has a constraint, and is of the fourth order")
    on_faces = [g for g in system.groups if g.kind in ("boundary", "interface") or end_of(g)]
    read = (o for g in on_faces if time not in g.region.fixed for o in g.expression.orders)
    if any(degree_of(o) >= order for o in read):
        raise Unsuited("a condition has derivatives as high as the equations have")
    try:
        return [Fluxes.of(group, order // 2) for group in system.equations]
    except ProblemError as error:
        raise Unsuited(str(error)) from None


def _squares(structure: Structure, targets: Targets) -> Squares:
    if structure.has_reentrant_corners:
        raise Unsuited("weak rows do not suit it, and least squares leaks at a re-entrant corner")
    materials, count = materials_of(structure, targets), len(structure.system.equations)
    require_followed(structure, materials, [])
    reach = np.max([own.max(axis=0) for own in structure.orders[:count]], axis=0).clip(0)
    pointwise = Pointwise(Layout.of(structure.problem), structure.problem.values)
    return Squares(materials, pointwise, structure.is_linear, structure.scales.scale, reach)
