"""Whether a problem can be marched, and by which rows in space."""

import contextlib
import dataclasses
import functools

import numpy as np

from ..analysis.obstacles import has_obstacles
from ..analysis.structure import Structure
from ..local.fit import Fit
from ..local.forms import Form
from ..local.limits import Unsuited
from ..local.materials import Materials, end_of
from ..local.plan import Plan, Targets
from ..local.planning import weak_in_space
from ..local.pointwise import Pointwise
from ..local.suitability import (
    materials_of,
    mixes_time,
    principal_part,
    require_followed,
    require_plain,
    time_orders,
)
from ..local.tau import Tau
from ..local.weak import Weak
from ..notation.expression import Expression, degree_of, real_vector
from ..notation.switches import switches
from ..problem.lowering import Group, Layout
from .upwind import Upwind


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Evolution(Plan):
    rates: np.ndarray  # by output: the highest derivative in time
    origin: float  # the time at which the state is given

    @property
    def materials(self) -> Materials:
        return self.form.materials

    @functools.cached_property
    def time(self) -> int:
        """The axis."""
        return self.problem.domain.time or 0

    @functools.cached_property
    def ends(self) -> tuple[float, float]:
        domain = self.problem.domain
        return float(domain.lower[self.time]), float(domain.upper[self.time])

    @property
    def span(self) -> float:
        return self.ends[1] - self.ends[0]

    @functools.cached_property
    def breaks(self) -> np.ndarray:
        """The times at which a term switches, with the origin and the ends."""
        planes = self.materials.switches.planes
        inner = np.unique([place for axis, place in planes if axis == self.time])
        given, slack = [*self.ends, self.origin], self.materials.step[self.time]
        is_apart = (np.abs(inner[:, None] - given) > slack).all(axis=1)
        return np.union1d(inner[is_apart & (np.diff(inner, prepend=-np.inf) > slack)], given)

    @functools.cached_property
    def with_switches(self) -> list[Expression]:
        """By material: its equations, and then what changes sign where they jump or kink."""
        found = []
        for group in self.structure.system.equations:
            nodes = field_switches(group)
            nodes = group.graph.apply(lambda *each: real_vector(each), *nodes) if nodes else []
            found.append(Expression.of(group.graph.nodes, [*group.outputs, *nodes]))
        return found

    @functools.cached_property
    def has_switches(self) -> bool:
        return any(map(field_switches, self.structure.system.groups))

    def when(self, time: float) -> str:
        """With enough digits to tell it from the others."""
        digits = 6 + int(np.log10(max(*map(abs, self.ends), self.span) / self.span))
        return f"{self.problem.domain.labels[self.time]} = {time:.{digits}g}"

    def by_field(self, squares: np.ndarray) -> np.ndarray:
        """From [..., output] to [..., field], by adding."""
        columns = self.problem.columns.values()
        return np.stack([squares[..., own.ravel()].sum(axis=-1) for own in columns], axis=-1)

    def by_output(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, [own.size for own in self.problem.columns.values()])


def field_switches(group: Group) -> list[int]:
    """The nodes that change sign where its terms jump or kink with the fields."""
    return [own for own in switches(group.graph, group.outputs) if group.graph.reads(own)]


def evolution_of(structure: Structure, targets: Targets) -> Evolution:
    """Raises `Unsuited` if it cannot be marched."""
    problem, groups = structure.problem, structure.system.groups
    require_plain(structure, is_marched=True)
    if has_obstacles(structure):
        raise Unsuited("a march keeps one Jacobian, which an obstacle would change at each stage")
    time, origin = problem.domain.time, structure.initial_time
    sections = (
        own for g, own in enumerate(groups) if own.kind == "section" and g not in structure.gauges
    )
    has_points = any(end_of(g) is None and set(g.region.fixed) != {time} for g in sections)
    is_loose = not structure.multipliers[list(structure.free_parts)].all()
    if origin is None or problem.unknowns or has_points or is_loose:
        raise Unsuited("it is not a plain initial-value problem")
    if not groups[0].expression.is_local and origin != problem.domain.lower[time]:
        raise Unsuited("it reads later times")
    materials = materials_of(structure, targets, is_marched=True)
    _require_still(materials)
    rates = time_orders(structure, materials)
    for group, response in zip(groups, structure.responses, strict=False):
        counts = np.array([order.count(time or 0) for order in group.expression.orders])
        highest = np.maximum(rates - (time in group.region.fixed), 0)
        if (response.by_jet.any(axis=(0, 1, 2)) & (counts[:, None] > highest)).any():
            raise Unsuited(f"{group.names[0]} has too high a derivative in time")
    _require_well_posed(structure, materials, rates, origin)
    given = structure, structure, _form(structure, materials, rates), Fit(structure, ()), targets
    return Evolution(*given, structure.gauges, rates=rates, origin=origin)


def _require_still(materials: Materials) -> None:
    """One set of cells must serve at any time."""
    domain, time = materials.domain, materials.domain.time
    spans = {(group.domain.lower[time], group.domain.upper[time]) for group in materials.groups}
    points = domain.box().spread(256, len(domain.axes))[0]
    slopes = (np.nan_to_num(own.slope(points)) for own in materials.switches.surfaces)
    if len(spans) > 1 or any(own[:, time].any() for own in slopes):
        raise Unsuited("a subdomain or a jump in its equations moves")


@np.errstate(all="ignore")
def _require_well_posed(
    structure: Structure, materials: Materials, rates: np.ndarray, origin: float
) -> None:
    """If ever shorter waves grow ever faster, as in diffusion run backwards, so does rounding."""
    domain, time = materials.domain, materials.domain.time or 0
    ways = np.sign([own[time] - origin for own in (domain.lower, domain.upper)])
    for g, outputs in enumerate(materials.outputs if materials.axes else ()):
        group, rate = structure.system.groups[g], rates[outputs].max()
        if (rates[outputs] < rate).any() or mixes_time([group], time):
            continue
        top, symbols = principal_part(structure, g, outputs)
        highest = group.expression.orders.index((time,) * rate)
        masses = structure.responses[g].by_jet[::8, :, 0, highest][..., outputs]
        matrices = np.linalg.pinv(np.nan_to_num(masses))[:, None] @ np.nan_to_num(symbols)
        powers = -(1j**top) * np.linalg.eigvals(matrices)[..., None]
        growths = powers ** (1 / rate) * np.exp(2j * np.pi * np.arange(rate) / rate)
        slack = 1e-6 * np.abs(growths).max(axis=(1, 2, 3), keepdims=True)
        if top and any((way * growths.real > slack).any(axis=(1, 2, 3)).all() for way in ways):
            raise Unsuited("short waves grow without bound in it")


def _form(structure: Structure, materials: Materials, rates: np.ndarray) -> Form:
    """On a line, the tau method takes what weak rows do not, and is better for the fourth order."""
    problem, failure = structure.problem, None
    pointwise = Pointwise(Layout.of(problem), problem.values)
    if materials.axes and (rates == 1).all() and _is_first_order(structure):
        require_followed(structure, materials, [])
        given = materials, pointwise, structure.is_linear, (), 0.0
        return Upwind(*given, structure.scales.scale, structure.initial_time or 0.0)
    try:
        weak = _weak(structure, materials)
        if not weak.fluxes or weak.half_order == 1:
            return weak
    except Unsuited as error:
        failure = error
    if len(materials.axes) == 1 and problem.domain.is_box and not structure.system.is_divided:
        with contextlib.suppress(Unsuited):
            require_followed(structure, materials, [])
            return Tau.of(structure, materials, pointwise)
    if failure:
        raise failure
    return weak


def _is_first_order(structure: Structure) -> bool:
    """And with conditions on the values alone."""
    system, time = structure.system, structure.problem.domain.time
    groups = (group for group in system.groups if time not in group.region.fixed)
    excess = (degree_of(o) - (g.kind == "interior") for g in groups for o in g.expression.orders)
    return not system.is_divided and max(excess) <= 0


def _weak(structure: Structure, materials: Materials) -> Weak:
    time, groups = materials.domain.time, structure.system.groups
    if mixes_time((group for group in groups if time not in group.region.fixed), time):
        raise Unsuited("a derivative mixes space and time")
    return weak_in_space(structure, materials)
