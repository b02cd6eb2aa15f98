"""How domains are stored. A mesh is kept as its facets, so its file is not needed again."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ...core.names import check_name
from ...geometry.domains import Axis, Domain, Range
from ...geometry.polytopes import Polytope
from ...geometry.solids import Combination, Names, Slab, Solid, Sphere
from .codec import Form, attributes, require

MOST_AXES = 2**14


def _axis(
    coordinate: str,
    label: str,
    lower: float,
    upper: float,
    time: bool,
    owner: str | None,
    radius: bool = False,
) -> Axis:
    check_name("coordinate", coordinate)
    if not -math.inf < lower < upper < math.inf:
        raise ValueError(f"the interval of {coordinate} is empty or infinite")
    label, time, radius = require(label, str), require(time, bool), require(radius, bool)
    return Axis(coordinate, label, lower, upper, time, owner, is_radius=radius)


def _domain(axes: Sequence[Axis], solid: Solid | None) -> Domain:
    if not 0 < len(axes) <= MOST_AXES:
        raise ValueError(f"a domain has {len(axes):,} axes, and may have up to {MOST_AXES:,}")
    domain = Domain([require(axis, Axis) for axis in axes], require(solid, Solid | None))
    if not domain.is_box:
        domain.shape.bounds(domain.lower, domain.upper)  # fails if it has other axes
    return domain


def _polytope(
    axes: tuple[int, ...],
    vertices: np.ndarray,
    facets: np.ndarray,
    labels: np.ndarray,
    names: Names,
    name: str | None,
    regions: tuple[Polytope, ...],
    corner_normals: np.ndarray | None = None,
) -> Polytope:
    size = len(axes)
    if (
        (vertices.shape[1:], facets.shape) != ((size,), (len(labels), size))
        or not 0 <= facets.min() <= facets.max() < len(vertices)
        or not 0 <= labels.min() <= labels.max() < len(names)
    ):
        raise ValueError("the facets of a shape do not fit its vertices and parts")
    if corner_normals is not None and corner_normals.shape != (*facets.shape, size):
        raise ValueError("the normals of a shape do not fit its facets")
    return Polytope(axes, vertices, facets, labels, names, name, regions, corner_normals)


def _polytope_parts(solid: Polytope) -> dict[str, object]:
    parts = attributes("axes", "vertices", "facets", "labels", "names", "name", "regions")(solid)
    return parts if solid.corner_normals is None else parts | attributes("corner_normals")(solid)


def _combination(
    operator: Literal["|", "&", "-"], operands: Sequence[Solid], name: str | None, subdomain: bool
) -> Combination:
    if operator not in ("|", "&", "-"):
        raise ValueError(f"shapes are combined by {operator!r:.20}")
    return Combination(operator, tuple(require(each, Solid) for each in operands), name, subdomain)


_DOMAINS: list[type] = [Domain, *Domain.__subclasses__()]  # which are only ways to make one
_AXIS = attributes(
    "coordinate", "label", "lower", "upper", "owner", time="is_time", radius="is_radius"
)
_COMBINATION = attributes("operator", "operands", "name", subdomain="is_subdomain")
FORMS = [
    Form("range", Range, attributes("lower", "upper", "log"), Range),
    Form("axis", Axis, _AXIS, _axis),
    Form("slab", Slab, attributes("axes", "lower", "upper", "names", "name"), Slab),
    Form("sphere", Sphere, attributes("axes", "centre", "radius", "names", "name"), Sphere),
    Form("polytope", Polytope, _polytope_parts, _polytope),
    Form("combination", Combination, _COMBINATION, _combination),
    *(Form("domain", kind, attributes("axes", "solid"), _domain) for kind in _DOMAINS),
]
