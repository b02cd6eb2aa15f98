"""The narrow features of a whole problem, and what of them no solve can see."""

import contextlib
import copy
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..core.errors import ProblemError
from ..geometry import Patches
from ..geometry.regions import low_discrepancy
from ..notation.expression import Expression
from ..problem.lowering import Group, Scope, blame
from ..problem.lowering.scope import call
from ..problem.problem import Problem
from ..problem.waves import Waves
from .features import Followed, is_opaque, survey
from .probe import POINTS, Probe
from .scales import Scales, find_scales
from .search import Features

Known = Mapping[Group, Followed] | None


def features_of(problem: Problem, groups: Sequence[Group], known: Known = None) -> Features:
    found = [part for group in _spread(groups) for part in _of_group(problem, group, known)]
    return Features.joined(found, len(problem.inputs))


def between_edges(
    problem: Problem, groups: Sequence[Group], features: Features, known: Known
) -> Features:
    """Those that remain when boxes are cut along each curved edge in the equations."""
    cut = [group for group in groups if group.kind == "interior"]
    parts = [part for group in cut for part in _of_group(problem, group, known, by_edge=True)]
    own = Features.joined(parts, len(problem.inputs))
    # A comparison may only guard a formula, and then the whole shows no feature.
    overlaps = (own.lower[:, None] <= features.upper) & (features.lower <= own.upper[:, None])
    own = Features(*(each[np.any(overlaps.all(axis=2), axis=1)] for each in own))
    rest = features_of(problem, [group for group in groups if group not in cut], known)
    return Features.joined([own, rest], len(problem.inputs))


def scales_of(probe: Probe, features: Features, offset: np.ndarray) -> Scales:
    """For a problem that they alone drive, and in which the probe's points have missed them."""
    (lower, upper, _), inside, domain = features, copy.copy(probe), probe.problem.domain
    rows = np.arange(POINTS) % len(lower)
    points = lower[rows] + low_discrepancy(POINTS, lower.shape[1]) * (upper - lower)[rows]
    inside.samples = [(points, tags) for _, tags in probe.samples]
    found, shares = find_scales(inside), (upper - lower) / (domain.upper - domain.lower)
    share = min(np.prod(shares, axis=1, where=shares > 0).sum(), 1)
    is_given = [field.scale is not None for field in probe.problem.fields for _ in field.labels]
    scale = np.where(is_given, 1, share) * found.scale
    return dataclasses.replace(found, offset=offset, scale=scale)


def blind_spot(problem: Problem, groups: Sequence[Group], features: Features) -> str | None:
    """Why no estimate can be trusted, as a clause."""
    for group in _spread(groups):
        for name, expression in group.terms.items():
            if is_opaque(expression):
                return (
                    f"{name} passes the coordinates through a callback or a while_loop, which "
                    "cannot be bounded, so a narrow feature could hide anywhere. Write it with "
                    "jax.numpy, or tabulate it with pinn.Table"
                )
    for i in np.flatnonzero(~features.is_resolved)[:1]:
        return (
            f"{described(problem, features, i)}, which is too fine, or one of too many, to "
            "resolve. Widen it, or state it as a subdomain or an Interface"
        )
    return None


def described(problem: Problem, features: Features, i: int) -> str:
    domain, lower, upper = problem.domain, features.lower[i], features.upper[i]
    shares = (upper - lower) / (domain.upper - domain.lower)
    return (
        f"a term has a feature near {domain.describe((lower + upper) / 2)}, of about "
        f"{shares[shares > 0].min():.0e} of the domain's width"
    )


def _spread(groups: Sequence[Group]) -> Iterator[Group]:
    """Those that hold on more than a list of points."""
    return (group for group in groups if not group.region.count)


def _of_group(
    problem: Problem, group: Group, known: Known, by_edge: bool = False
) -> Iterator[Features]:
    domain, region = group.domain, group.selection.faces if group.selection else group.region
    if isinstance(region, Patches):
        boxes = list(zip(region.lower, region.upper, strict=True))
    else:
        boxes = [(domain.lower.copy(), domain.upper.copy())]
        for axis, place in region.fixed.items():
            boxes[0][0][axis] = boxes[0][1][axis] = place
    inside, is_wall = (
        None if domain.is_box else domain.contains,
        group.selection is not None or group.kind == "interface",
    )
    # A sum of waves has no narrow feature, and bounds that are too wide to tell.
    waves = [
        n for n, v in problem.parameters.items() if isinstance(getattr(v, "function", 0), Waves)
    ]
    for expression, (lower, upper) in itertools.product(_expressions(problem, group), boxes):
        followed = known.get(group) if known and expression is group.expression else None
        given = inside, is_wall, by_edge, waves, followed
        found = survey(expression, problem.values, lower, upper, *given)
        # A predicate or a value may pick out a whole face as what is within rounding of it.
        is_kept = found.is_resolved | ~np.asarray(is_wall and inside is not None)
        if expression is not group.expression:
            is_narrow = 2 * (found.upper - found.lower) <= upper - lower
            is_kept = found.is_resolved & is_narrow[:, list(domain.space)].all(axis=1)
        if inside and group.kind == "boundary" and is_kept.any():
            is_kept &= _touch_a_wall(group, found)
        yield Features(*(own[is_kept] for own in found))


def _expressions(problem: Problem, group: Group) -> Iterator[Expression]:
    """Its terms, and its predicate unless that is in plain Python."""
    yield group.expression
    if group.selection and group.selection.predicate:
        scope = Scope(problem, on_boundary=True)
        with contextlib.suppress(ProblemError), blame("where"):
            yield scope.expression(scope.add(functools.partial(call, group.selection.predicate)))


def _touch_a_wall(group: Group, found: Features) -> np.ndarray:
    """One that spans the whole of an axis is taken to."""
    domain, sizes = group.domain, found.upper - found.lower
    in_space = np.isin(np.arange(sizes.shape[1]), domain.space)
    grid = np.array(list(itertools.product(*[(-1, 0, 1) if own else (0,) for own in in_space])))
    points = (found.lower + sizes / 2)[:, None] + grid * sizes[:, None]
    is_in = domain.contains(points.reshape(-1, sizes.shape[1])).reshape(len(sizes), -1)
    spans = (2 * sizes > domain.upper - domain.lower)[:, in_space].any(axis=1)
    return np.asarray(spans | is_in.any(1) & ~is_in.all(1))
