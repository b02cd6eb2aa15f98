"""An expression of a model, integrated over the domain or a part of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.errors import ProblemError
from ..geometry import Domain
from ..problem.lowering import Selection, blame
from ..problem.lowering.placement import common_domain, touched
from ..problem.problem import Problem
from ..problem.terms import Where
from ..spaces.model import Model
from .evaluation import Quantity, dtype_of
from .points import axes_of, gather_points, periodic_axes, require_coordinates

NODES = 2**18  # about how many quadrature nodes are held at once


def integrate(
    problem: Problem, model: Model, fn: Any, where: Where, given: Mapping[str, Any]
) -> Any:
    """Over every coordinate that is not given, once for each value of those that are."""
    with blame("integrate"):
        quantity = Quantity.of(problem, model, fn)
        domain, where = _extent(problem, quantity, where)
        if where is None and quantity.needs_normal:
            raise ProblemError(
                "only a boundary has a normal. Name the part, as in integrate(fn, 'x_min')."
            )
        view = problem.confined(domain)
        selection = None if where is None else Selection(view, where, periodic_axes(problem))
        require_coordinates(domain, given, quantity.axes & set(domain.ranges))
        places, shape = gather_points(problem, given, quantity.fields)
        fixed = sorted(axes_of(domain, given) | set(domain.ranges))
        whole = selection.faces if selection else domain.interior()
        region = whole.section({axis: domain.lower[axis] for axis in fixed})
        if not region.pieces:
            raise ProblemError(
                "the part already fixes a coordinate that is given. Leave that coordinate out."
            )
        if selection:
            selection.region()  # refuses a predicate that selects nothing

    def totals(batch: np.ndarray, nodes: Any, normals: Any, weights: Any) -> list[np.ndarray]:
        points, tags = np.tile(nodes, (len(batch), 1)), np.tile(normals, (len(batch), 1))
        points[:, fixed] = np.repeat(batch[:, fixed], len(nodes), axis=0)
        chosen = np.flatnonzero(selection.chooses(points, tags)) if selection else np.s_[:]
        sums = []
        for values in quantity(points[chosen], tags[chosen]):
            integrand = np.zeros((len(points), *values.shape[1:]), values.dtype)
            integrand[chosen] = values
            integrand = integrand.reshape(len(batch), len(nodes), *values.shape[1:])
            total = np.tensordot(weights, integrand, (0, 1))
            sums.append(
                total.astype(values.dtype if values.dtype.kind in "fc" else dtype_of(model))
            )
        return sums

    if domain.is_box or not set(fixed) & set(domain.space) or not len(places):
        rule = region.quadrature()
        step = max(1, NODES // max(len(rule[0]), 1))
        pieces = [totals(places[i : i + step], *rule) for i in range(0, len(places) or 1, step)]
    else:  # each cut through a shape has an outline of its own
        cuts = (whole.section({axis: place[axis] for axis in fixed}) for place in places)
        pieces = [totals(p[None], *cut.quadrature()) for p, cut in zip(places, cuts, strict=True)]
    return quantity.arrange([np.concatenate(each) for each in zip(*pieces, strict=True)], shape)


def _extent(problem: Problem, quantity: Quantity, where: Any) -> tuple[Domain, Where]:
    """The subdomain that `where` names, or else that of the fields, and the parts of its walls."""
    whole = problem.domain
    is_named = isinstance(where, str) and where not in whole.parts and where in whole.subdomains
    if isinstance(where, Domain) or is_named:
        return problem.piece(where), None
    domain = common_domain(problem, quantity.fields)
    return domain, touched(problem, where, domain)
