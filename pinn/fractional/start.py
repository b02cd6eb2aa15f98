"""The weights that meet the initial conditions, or those that Newton's method starts from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.linalg

from ..local.limits import Unsuited
from ..results.evaluation import outputs_at
from ..spaces.model import Model
from .basis import Basis

MOST_STEPS = 30


def first_state(
    basis: Basis, values: Mapping[str, Any], time: float, earlier: Model | None
) -> list[list[np.ndarray]]:
    """By output: [1, unit] for its value and for each rate that it starts with."""
    plan, (inner, weights), wall = basis.plan, basis.rule, basis.wall[0]
    nodes, outputs = np.vstack([inner, wall]), range(len(plan.rates))
    roots = np.sqrt(np.r_[weights, np.full(len(wall), weights.min())])
    if earlier is not None and plan.problem.domain.time is None:
        given = outputs_at(earlier, basis.shape.centre + basis.shape.half * nodes)[:, :, None]
    else:
        given = _pointwise(basis, values, time, nodes)
    found = []
    for output in outputs:
        own = slice(None if plan.extras[output].any() else len(inner))
        table = roots[own, None] * basis.table(output, nodes[own])
        wanted = roots[own, None] * given[own, output, : max(plan.rates[output], 1)]
        if not np.isfinite(wanted).all():
            raise Unsuited(f"the first values of {plan.problem.outputs[output]} are not finite")
        found.append(list(scipy.linalg.lstsq(table, wanted, lapack_driver="gelsy")[0].T[:, None]))
    return found


def _pointwise(
    basis: Basis, values: Mapping[str, Any], time: float, nodes: np.ndarray
) -> np.ndarray:
    """[node, output, rate]: what meets the conditions at each node, by Newton's method."""
    plan = basis.plan
    scales, axis = plan.structure.scales, plan.problem.domain.time
    found = np.zeros((len(nodes), len(plan.rates), max(plan.rates.max(), 1)))
    found[..., 0] = scales.offset * ~plan.is_gated
    points, tags = (own[0] for own in basis.places(np.array([time]), nodes, 0 * nodes))
    for _ in range(MOST_STEPS if plan.starts else 0):
        residuals, slopes = [], []
        for terms in plan.starts:
            if terms.orders != tuple((axis,) * len(order) for order in terms.orders):
                raise Unsuited(f"{terms.names[0]} takes a derivative in space")
            rates = list(map(len, terms.orders))
            rows, own = terms(terms.rows, values, points, tags, found[..., rates].swapaxes(1, 2))
            residuals.append(rows)
            slopes.append((own @ np.eye(found.shape[2])[rates]).reshape(*rows.shape, -1))
        inverse = np.linalg.pinv(np.nan_to_num(np.concatenate(slopes, axis=1)))
        step = (inverse @ np.hstack(residuals)[..., None]).reshape(found.shape)
        found = found - step
        if not (np.abs(step) > 1e-13 * np.abs(found).max(axis=0)).any():
            return found
    if plan.starts:
        raise Unsuited("its initial conditions cannot be solved for the fields")
    return found
