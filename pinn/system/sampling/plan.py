"""The shape of a batch, and how one is drawn.

The same code draws with NumPy on the host and with JAX on the device.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ...core.arrays import Array
from ...core.devices import on_cpu
from ...geometry import Cloud, Patches, Pool, Region
from ...geometry.regions import low_discrepancy
from ...problem.lowering import Group
from .batches import Points, Sample
from .density import Density
from .samplers import Sampler

Uniforms = Callable[[int, tuple[int, ...]], Array]  # (group, shape) → numbers in [0, 1)

GRADED_SHARE, NEAREST, FARTHEST = 0.1, 1e-4, 0.1
EVEN_SHARE = 0.25  # of adaptive points, which ignore the evidence
# Of the density's tree. A penalty does not vanish, so only even points sum it accurately.
DEPTHS = {"interior": 8, "boundary": 5, "penalty": 0}
DRAWN_AT_ONCE = 4096  # points; on a CPU, JAX's generator holds several copies of what it draws
MARGIN = 1e-6  # keeps the equations off the boundary itself

# As arguments of compiled code, regions with other numbers in them compile nothing new.
jax.tree_util.register_dataclass(Patches, ["lower", "upper", "normals"], ["logarithmic"])
jax.tree_util.register_dataclass(Pool, ["points", "tags"], ["whole"])
jax.tree_util.register_pytree_node(
    Cloud, lambda c: ((c.frame, c.in_space, c.source.dots), None), lambda _, parts: Cloud(*parts)
)


class Evidence(NamedTuple):
    """By group, where more points are needed."""

    units: Sequence[Array]
    masses: Sequence[Array]


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["regions", "densities"],
    meta_fields=[
        "sampler",
        "dimension",
        "leading",
        "widths",
        "active",
        "blocks",
        "counts",
        "totals",
    ],
)
@dataclasses.dataclass(frozen=True)
class Plan:
    """The shape of a batch. Each tuple has an entry per group, the equations' first."""

    regions: tuple[Region, ...]
    densities: tuple[Density | None, ...]  # None where every batch holds the whole region
    sampler: Sampler
    dimension: int
    leading: int  # groups of equations, one per subdomain, each with as many points
    widths: tuple[int, ...]  # rows per point
    active: tuple[tuple[bool, ...], ...]
    blocks: int
    counts: tuple[int, ...]  # points per block
    totals: tuple[int, ...]  # points per batch

    @classmethod
    def of(
        cls, groups: Sequence[Group], sampler: Sampler, rows: int, block_rows: int, dtype: str
    ) -> "Plan":
        """About `rows` equation rows in all, unless the sampler says, in blocks of `block_rows`."""
        regions = tuple(group.region for group in groups)
        widths = tuple(len(group.rows) for group in groups)
        leading = sum(group.kind == groups[0].kind for group in groups)
        width = sum(widths[:leading])
        per_block = max(16, min(block_rows // width, sampler.interior or rows // width))
        interior = sampler.interior or per_block * math.ceil(rows / width / per_block)

        def total(group: Group) -> int:
            if group.kind in (groups[0].kind, "penalty"):
                return interior
            region = group.region
            share = min(max(region.pieces, 2) / 16, 0.5)
            return region.count or sampler.boundary or math.ceil(interior * share)

        totals = (interior, *map(total, groups[1:]))
        blocks = math.ceil(max(totals) / per_block)
        counts = tuple(math.ceil(n / blocks) for n in totals)
        dimension = regions[0].spread(1, 1)[1].shape[1]
        active = tuple(region.active for region in regions)
        nothing = np.zeros((0, dimension + 1), dtype), np.zeros(0, dtype)
        depths = [DEPTHS.get(group.kind, DEPTHS["boundary"]) for group in groups]
        densities = tuple(
            None if region.count else Density.fit(*nothing, np.array(active[g]), depths[g], 1.0)
            for g, region in enumerate(regions)
        )
        return cls(
            regions, densities, sampler, dimension, leading, widths, active, blocks, counts, totals
        )

    @property
    def rows(self) -> int:
        return self.blocks * int(np.dot(self.counts, self.widths))

    @property
    def equation_rows(self) -> int:
        return self.totals[0] * sum(self.widths[: self.leading])

    def resized(self, blocks: int) -> "Plan":
        """Another number of points, in blocks of the same shape."""
        finite = [density is None for density in self.densities]
        sizes = list(zip(finite, self.counts, self.totals, strict=True))
        blocks = max([blocks, *(math.ceil(total / n) for finite, n, total in sizes if finite)])
        totals = tuple(total if finite else n * blocks for finite, n, total in sizes)
        return dataclasses.replace(self, blocks=blocks, totals=totals)

    def with_equation_rows(self, rows: float) -> "Plan":
        return self.resized(math.ceil(rows / (self.counts[0] * sum(self.widths[: self.leading]))))

    def adapted(self, *evidence: "Evidence") -> "Plan":
        """Drawing more points where each piece of evidence, given an equal say, has its mass."""
        densities = list(self.densities)
        for g, density in enumerate(densities):
            if density is not None:
                xp = evidence[0].units[g].__array_namespace__()
                units = xp.concatenate([piece.units[g] for piece in evidence])
                mass = xp.concatenate([_shares(piece.masses[g].ravel()) for piece in evidence])
                active = np.array(self.active[g])
                densities[g] = Density.fit(units, mass, active, len(density.cuts), EVEN_SHARE)
        return dataclasses.replace(self, densities=tuple(densities))

    def draw(self, uniforms: Uniforms) -> Sample:
        drawn = [self._draw(g, uniforms) for g in range(len(self.regions))]
        return Sample(*zip(*drawn, strict=True))

    def _draw(self, g: int, uniforms: Uniforms) -> tuple[Points, Array]:
        total, slots, density = self.totals[g], self.blocks * self.counts[g], self.densities[g]
        shift = uniforms(g, (1 if self.sampler.even else total, self.dimension + 2))
        xp, dtype = shift.__array_namespace__(), shift.dtype
        steps, active = xp.asarray(np.arange(total), dtype=dtype), np.array(self.active[g])
        weights = xp.ones(total, dtype=dtype)
        if self.sampler.even:
            lattice = np.zeros((total, len(active)))
            lattice[:, active] = low_discrepancy(total, int(active.sum()))
            unit = (xp.asarray(lattice, dtype=dtype) + shift[:, 1:]) % 1
        else:
            unit = shift[:, 1:]
        if follows := self.sampler.adaptive and density is not None and density.cuts:
            unit, weights = _follow(density, active, unit, shift[0, 0])
        else:
            pick = (steps + (0.5 if density is None else shift[0, 0])) / total
            unit = xp.concatenate([pick[:, None], unit[:, 1:]], axis=1)
        # Spare slots repeat points, with no weight.
        index = np.arange(slots) % total
        unit = unit[index] if slots > total else unit
        region, numbers = self.regions[g], (unit[:, 0], xp.clip(unit[:, 1:], MARGIN, 1 - MARGIN))
        points, tags, shares = region.favour(*numbers) if follows else (*region.place(*numbers), 1)
        weights = weights[index] * shares * (np.arange(slots) < total)
        weights = weights / weights.sum()
        arrays = (points, tags, xp.sqrt(weights))
        return Points(*(a.reshape(self.blocks, -1, *a.shape[1:]) for a in arrays)), unit


def host_uniforms(random: np.random.Generator, dtype: np.dtype | str) -> Uniforms:
    return lambda _, shape: random.random(shape, dtype=np.dtype(dtype))


def device_uniforms(key: jax.Array, dtype: np.dtype | str) -> Uniforms:
    def uniforms(group: int, shape: tuple[int, ...]) -> jax.Array:
        own, (count, *rest) = jax.random.fold_in(key, group), shape
        if count <= DRAWN_AT_ONCE or not on_cpu():
            return jax.random.uniform(own, shape, dtype)
        keys = jax.random.split(own, math.ceil(count / DRAWN_AT_ONCE))
        pieces = jax.lax.map(lambda k: jax.random.uniform(k, (DRAWN_AT_ONCE, *rest), dtype), keys)
        return pieces.reshape(-1, *rest)[:count]

    return uniforms


def residual_evidence(sample: Sample, residuals: Sequence[Array]) -> Evidence:
    """Mass in proportion to |r| (Wu et al., 2023), from weighted residuals [..., point, row]."""
    masses = [
        (residual**2).sum(axis=-1) ** 0.5 * points.weights
        for points, residual in zip(sample.batch, residuals, strict=True)
    ]
    return Evidence(sample.units, masses)


def _shares(mass: Array) -> Array:
    xp = mass.__array_namespace__()
    mass = xp.where(xp.isfinite(mass), mass, 0)
    return mass / xp.where(mass.any(), mass.sum(), 1)


def _follow(density: Density, active: np.ndarray, unit: Array, shift: Array) -> tuple[Array, Array]:
    """Most points follow the density and a few are graded; the weights undo both preferences."""
    xp, total = unit.__array_namespace__(), len(unit)
    graded = int(GRADED_SHARE * total) if active[1:].any() else 0
    steps = xp.asarray(np.arange(total - graded), dtype=unit.dtype)
    followers = density.place((steps + shift) / (total - graded), unit[graded:])
    # Each axis of a graded point is squeezed towards the ends with these odds.
    odds = xp.asarray(
        np.r_[0, active[1:] * min(0.7, 1.5 / max(active[1:].sum(), 1))], dtype=unit.dtype
    )
    part = unit[:graded]
    squeezed = _towards_ends(part / xp.where(odds > 0, odds, 1) % 1)
    unit = xp.concatenate([xp.where(part < odds, squeezed, (part - odds) / (1 - odds)), followers])
    gap = xp.minimum(unit, 1 - unit)
    inside = (gap >= NEAREST * 0.99) & (gap <= FARTHEST)
    near = inside / (2 * math.log(FARTHEST / NEAREST) * xp.maximum(gap, NEAREST))
    mixture = (total - graded) * density.at(unit) + graded * (1 - odds + odds * near).prod(axis=1)
    return unit, 1 / mixture


def _towards_ends(unit: Array) -> Array:
    """Log-uniform distances from an end, where a network could hide a defect."""
    distance = NEAREST * (FARTHEST / NEAREST) ** (2 * unit % 1)
    return unit.__array_namespace__().where(unit < 0.5, distance, 1 - distance)
