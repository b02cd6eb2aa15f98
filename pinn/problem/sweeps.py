"""The shapes of a problem whose sizes have a `Range`, checked over all of it."""

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from ..core.errors import ProblemError
from ..geometry import Domain, Range
from ..geometry.sketches import shown
from ..geometry.sweeps import Swept, numbers_of
from ..geometry.topology import topology
from .fields import Field, Subdomain
from .terms import Equation, Interface, Term

Draw = Callable[[dict[str, float]], Sequence[Domain]]  # the domain, and then its subdomains
MOST_RANGES = 4
TRIED = {1: 17, 2: 11, 3: 7, 4: 5}  # values along each line, by the number of sizes
BEYOND = 1e-5  # of a range: walls that touch at its very end have crossed by then
HALVINGS = 12


def values_at(ranges: Mapping[str, Range], place: np.ndarray) -> dict[str, float]:
    """For a place that runs from 0 to 1 along each range."""
    return {
        name: own.lower ** (1 - z) * own.upper**z
        if own.log
        else own.lower * (1 - z) + own.upper * z
        for (name, own), z in zip(ranges.items(), place.tolist(), strict=True)
    }


def places_of(items: Iterable[Field | Term], domain: Domain) -> Iterator[Subdomain]:
    """The subdomains in which fields and terms hold."""
    for item in items:
        for own in (getattr(item, name, None) for name in ("where", "a", "b")):
            is_inside = isinstance(item, Field | Equation | Interface)
            is_named = isinstance(own, str) and own in domain.subdomains
            if isinstance(own, Domain) or is_named and (is_inside or own not in domain.parts):
                yield cast(Subdomain, own)


def sweeps_of(draw: Draw, ranges: Mapping[str, Range], sizes: Sequence[str]) -> list[Swept]:
    for name in (name for name, own in ranges.items() if np.ndim(own.lower)):
        raise ProblemError(
            f"The Range {name!r} is a vector, which does not go with a Range of a size. Give each "
            "entry a parameter of its own."
        )
    if len(ranges) > MOST_RANGES:
        raise ProblemError(
            f"With the size {sizes[0]!r} as a Range, a problem takes up to {MOST_RANGES} Ranges, "
            f"and this has {', '.join(ranges)}. Give some a value."
        )
    scan, count = Scan(draw, {name: ranges[name] for name in sizes}), len(sizes)
    centre = np.full(count, 0.5)
    corners = np.array(list(itertools.product((-BEYOND, 1 + BEYOND), repeat=count)))
    # From the middle of the box of values to each corner, and along its edges.
    lines = [(centre, corner) for corner in corners]
    lines += [(a, b) for a, b in itertools.combinations(corners, 2) if (a != b).sum() == 1 < count]
    for start, end in lines:
        scan.require_alike(np.linspace(start, end, TRIED[count]))
    middle = scan.shapes(centre)
    ends = [scan.shapes(own) for own in corners.round()]
    time = middle[0].time
    if not middle[0].space or time is not None and len({own[0].axes[time] for own in ends}) > 1:
        raise ProblemError(
            f"An end of Time, or a moment in it, changes with the Range of {' and '.join(sizes)}. "
            "Give it a number: the solution up to the latest time holds the earlier ones."
        )
    steps = [scan.shapes(own) for own in np.vstack([np.zeros(count), np.eye(count)])]
    axes = [middle[0].labels.index(name) for name in sizes]
    found = [
        Swept([own[k] for own in (middle, *ends)], axes, [own[k].shape for own in steps])
        for k in range(len(middle))
    ]
    _require_linear(found, scan)
    return found


@dataclasses.dataclass(frozen=True)
class Scan:
    """The shapes at places in the unit cube."""

    draw: Draw
    ranges: Mapping[str, Range]

    def values(self, place: np.ndarray) -> dict[str, float]:
        return values_at(self.ranges, place)

    def shapes(self, place: np.ndarray) -> Sequence[Domain]:
        return self.draw(self.values(place))

    def topology(self, place: np.ndarray) -> Hashable:
        try:
            return tuple(map(topology, self.shapes(place)))
        except ProblemError:  # nothing is left of it, or it crosses itself
            return ProblemError

    def require_alike(self, places: np.ndarray) -> None:
        if (usual := self.topology(places[0])) is ProblemError:
            usual = self.topology((places := places[::-1])[0])
        for near, far in itertools.pairwise(places):
            if self.topology(far) == usual:
                continue
            for _ in range(HALVINGS):
                half = (near + far) / 2
                near, far = (half, far) if self.topology(half) == usual else (near, half)
            place = self.values(((near + far) / 2).round(4))
            raise ProblemError(
                f"The shape changes its topology near {shown(place)}, inside the Range of "
                f"{' and '.join(place)} or at its end: there a wall meets another, or a part of it "
                "vanishes. Keep the Range to one side of that, or solve each side by itself."
            )


def _require_linear(sweeps: Sequence[Swept], scan: Scan) -> None:
    names, place = " and ".join(scan.ranges), np.array([0.31, 0.83, 0.59, 0.17][: len(scan.ranges)])
    values, shapes = np.array(list(scan.values(place).values())), scan.shapes(place)
    for own, shape in zip(sweeps, shapes, strict=True):
        true, found = numbers_of(shape.shape), numbers_of(own.at(values).shape)
        if np.abs(true - found).max() > 1e-12 * np.abs(true).max():
            raise ProblemError(
                f"A size is not linear in the Range of {names}. Write it as a sum of multiples, "
                "such as 'a + b / 2', or give the Range to the size itself."
            )
