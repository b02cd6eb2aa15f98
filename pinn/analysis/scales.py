"""The typical value and variation of every field and unknown, found before any training.

A field's given values (boundary, initial, observed, guessed) say most. Where they are constant or
absent, its scale is the variation at which it balances whatever drives a term that it enters.
Across an interface, a field takes what it lacks of these from its neighbour.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..notation.expression import LAPLACIAN, degree_of
from .levels import constant_roots, fitted_levels, inherited_levels
from .probe import Probe

ROUNDING = 1e-13  # of a level: a variation that is none
NEGLIGIBLE = 1e-9  # given values this small beside the forcing are rounding, as sin(π) is
SHORT = 30.0  # times: a scale that is too small for its own equation
PACES = 10.0 ** np.arange(13)  # how often the fields may vary over their domains


@dataclasses.dataclass(frozen=True)
class Scales:
    offset: np.ndarray  # by output
    scale: np.ndarray
    parameters: dict[str, Any]  # the values that these scales were found for
    unknowns: dict[str, np.ndarray]


def find_scales(probe: Probe) -> Scales:
    problem = probe.problem
    with np.errstate(all="ignore"):  # made-up jets may overflow, or leave a logarithm's domain
        enters = _structure(probe)
        offset, scale, known = _given(probe, enters)
        offset = inherited_levels(probe, enters, offset, known)
        fixed = np.concatenate([[field.scale or 0.0] * field.size for field in problem.fields])
        scale = np.where(fixed > 0, fixed, problem.shared(scale))
        for pace in PACES:
            # Fields that raise each other's scales without end vary faster than was assumed.
            found, has_settled = _balanced(probe.quickened(pace), enters, offset, scale, fixed > 0)
            if has_settled:
                break
        scale = found
        offset = fitted_levels(probe, enters, offset, scale, known)
        unknowns = {name: _unknown_scale(probe, name, offset, scale) for name in problem.unknowns}
    return Scales(offset, scale, problem.values, unknowns)


def _structure(probe: Probe) -> list[np.ndarray]:
    """For each group, [row, order, output]: whether the row may depend on that derivative."""
    size = len(probe.problem.outputs)
    trials = [
        probe(probe.jets(np.full(size, offset), np.full(size, scale)), probe.problem.values)
        for offset, scale in ((0.0, 1.0), (2e-6, 1e-6), (2e6, 1e6))
    ]
    return [
        np.any([(np.nan_to_num(response.by_jet) != 0).any(axis=(0, 2)) for response in group], 0)
        for group in zip(*trials, strict=True)
    ]


def _given(probe: Probe, enters: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The mean of each output's given values, how far they reach from it, and if it has any."""
    size = len(probe.problem.outputs)
    direct: list[list[np.ndarray]] = [[] for _ in range(size)]
    ambient: list[list[np.ndarray]] = [[] for _ in range(size)]  # as in a Robin condition
    for g, group in enumerate(probe.groups):
        orders = group.expression.orders
        if group.kind in ("interior", "periodic", "penalty") or () not in orders:
            continue
        for row, used in enumerate(enters[g]):
            outputs = np.flatnonzero(used.any(axis=0))
            if len(outputs) == 1 and used[orders.index(()), outputs[0]]:
                values = constant_roots(probe, g, row, outputs[0], np.zeros(size))
                (direct if used.sum() == 1 else ambient)[outputs[0]].append(values)
    offset, reach, known = np.zeros(size), np.zeros(size), np.zeros(size, bool)
    for output in range(size):
        values = np.concatenate([[], *(direct[output] or ambient[output])])
        if len(values):
            known[output] = True
            offset[output] = values.mean() if np.ptp(values) else values[0]
            reach[output] = np.abs(values - offset[output]).max()
    return offset, np.where(reach > ROUNDING * np.abs(offset), reach, 0), known


def balancing_scale(probe: Probe, scales: Scales, output: int) -> float:
    """The variation at which an output rivals the others in every row; infinite if in none."""
    with np.errstate(all="ignore"):
        balance = _Balance(probe, _structure(probe), scales.offset, scales.parameters)
        kinds, others = ("interior", "boundary", "interface", "section"), scales.scale
        answers = balance.answers(output, others, kinds, others, balance.residuals(0 * others))
        return max(answers, default=0.0) or np.inf


@dataclasses.dataclass(frozen=True)
class _Balance:
    probe: Probe
    enters: list[np.ndarray]
    offset: np.ndarray
    values: dict[str, np.ndarray]

    def residuals(self, scale: np.ndarray) -> list[np.ndarray]:
        return [self.residual(g, scale) for g in range(len(self.enters))]

    def residual(self, g: int, scale: np.ndarray) -> np.ndarray:
        return self.probe.residual(g, self.probe.jet(g, self.offset, scale), self.values)

    def answers(
        self,
        output: int,
        others: np.ndarray,
        kinds: tuple[str, ...],
        drivers: np.ndarray,
        ignored: list[np.ndarray] | None = None,
    ) -> list[float]:
        """For each row that the output enters, the variation that offsets the rest of the row.

        The other outputs vary by `others` in what multiplies it, and by `drivers` in that rest,
        of which a part may be `ignored`.
        """
        if not any(group.kind in kinds for group in self.probe.groups):
            return []
        alone = np.arange(len(others)) == output
        base, rest = (self.residuals(np.where(alone, 0, scale)) for scale in (others, drivers))

        rest = rest if ignored is None else [a - b for a, b in zip(rest, ignored, strict=True)]

        def change(g: int, row: int, size: float) -> float:
            return _rms(self.residual(g, np.where(alone, size, others))[:, row] - base[g][:, row])

        found = [
            _solve_increasing(functools.partial(change, g, row), _rms(rest[g][:, row]))
            for g, group in enumerate(self.probe.groups)
            if group.kind in kinds
            for row in np.flatnonzero(self.enters[g][:, :, output].any(axis=1)).tolist()
        ]
        least = ROUNDING * abs(self.offset[output])
        return [answer * (answer > least) for answer in found if np.isfinite(answer)]

    def owners(self) -> Iterator[tuple[int, int, int]]:
        """The rows of a system that have their highest derivative of one output alone, with it."""
        for g, (group, enters) in enumerate(zip(self.probe.groups, self.enters, strict=True)):
            degrees = np.array([[degree_of(order)] for order in group.expression.orders])
            for row, used in enumerate(
                enters if group.kind == "interior" and len(enters) > 1 else ()
            ):
                highest = (used * degrees).max(axis=0)
                if highest.any() and (highest == highest.max()).sum() == 1:
                    yield g, row, int(highest.argmax())

    def needed(self, g: int, row: int, output: int, scale: np.ndarray) -> float:
        """The variation that offsets the rest of one row; zero unless it is far above its scale."""
        alone = np.arange(len(scale)) == output
        rest = self.residual(g, np.where(alone, 0, scale))[:, row]

        def change(size: float) -> float:
            return _rms(self.residual(g, np.where(alone, size, scale))[:, row] - rest)

        is_short = change(SHORT * scale[output]) < _rms(rest)
        return float(np.nan_to_num(_solve_increasing(change, _rms(rest) * is_short), posinf=0))

    def driven(self, output: int, scale: np.ndarray, by_flux: bool) -> list[float]:
        """If a flux drives the problem, it must pass through every material, however poor."""
        own = self.answers(output, scale, ("interior",), scale)
        if not (any(own) and self._is_multiplier(output)):
            own += self.answers(output, scale, ("boundary", "section"), scale)
        beside = sorted(self.answers(output, scale, ("interface",), scale))
        return [answer for answer in own + (beside[-1:] if by_flux else beside) if answer > 0]

    def _is_multiplier(self, output: int) -> bool:
        """Whether a row of the equations constrains the others and leaves this output out, which
        itself enters only by first derivatives. Its size, like a pressure's, is then set inside.
        """
        return any(
            not enters[:, :, output].any(axis=1).all()
            and all(len(order) == 1 and order != LAPLACIAN for order in own)
            for group, enters in zip(self.probe.groups, self.enters, strict=True)
            if group.kind == "interior"
            if (
                own := [
                    group.expression.orders[k] for k in np.flatnonzero(enters[..., output].any(0))
                ]
            )
        )

    def conducted(self, output: int, scale: np.ndarray) -> float:
        """The variation that carries the flux of its neighbours; infinite if it has none."""
        enters = [used.copy() for used in self.enters]
        for group, used in zip(self.probe.groups, enters, strict=True):
            if () in group.expression.orders:  # a row with a value in it is no balance of fluxes
                used[used[:, group.expression.orders.index(())].any(axis=1)] = False
        fluxes = dataclasses.replace(self, enters=enters)
        found = fluxes.answers(output, scale, ("interface",), scale)
        return max(found, default=0.0) or np.inf


def _balanced(
    probe: Probe, enters: list[np.ndarray], offset: np.ndarray, given: np.ndarray, fixed: np.ndarray
) -> tuple[np.ndarray, bool]:
    balance = _Balance(probe, enters, offset, probe.problem.values)
    scale, nothing = given.copy(), 0 * given
    for output in np.flatnonzero(~fixed).tolist():
        # The others vary, since a coefficient of a field whose mean is zero has no effect alone.
        forced = balance.answers(output, given, ("interior",), nothing)
        # It must matter in at least one of its equations, so the least answer is enough.
        least = min((answer for answer in forced if answer > 0), default=0.0)
        if scale[output] < NEGLIGIBLE * least:
            scale[output] = 0
        fluxes = balance.answers(output, given, ("boundary", "section", "data"), nothing)
        scale[output] = max(scale[output], *fluxes, min(forced, default=0.0), 0.0)
    adopted = np.flatnonzero(probe.problem.shared(scale) == 0).tolist()
    while not (scale := probe.problem.shared(scale)).all():
        missing = np.flatnonzero(scale == 0).tolist()
        driven = [balance.driven(output, scale, not given.any()) for output in missing]
        if not any(driven):
            scale[missing[0]] = abs(offset[missing[0]]) or 1.0  # nothing drives it
        else:
            scale[missing] = [min(found, default=0.0) for found in driven]
    scale[adopted] = [min(scale[output], balance.conducted(output, scale)) for output in adopted]
    owners = [(g, row, output) for g, row, output in balance.owners() if not fixed[output]]
    for _ in range(3):
        # Another row may be nearly at rest, and have passed off a far smaller variation.
        before = scale.copy()
        for g, row, output in owners:
            scale[output] = balance.needed(g, row, output, scale) or scale[output]
        if has_settled := np.array_equal(scale, before):
            break
    return probe.problem.shared(scale), has_settled


def _unknown_scale(probe: Probe, name: str, offset: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The distance to a bound or to zero; from a guess of zero, the change that matters."""
    unknown = probe.problem.unknowns[name]
    gaps = [np.abs(unknown.guess - bound) for bound in unknown.bounds or () if bound is not None]
    if gaps:
        return np.min(gaps, axis=0)
    effects = []
    responses = probe(probe.jets(offset, scale), probe.problem.values)
    for group, response in zip(probe.groups, responses, strict=True):
        sizes = np.sqrt(((response.by_jet * probe.reach(group, scale)) ** 2).sum(axis=(2, 3, 4)))
        slopes = np.abs(response.by_unknown[name]).reshape(*sizes.shape, -1) / sizes[..., None]
        effects.append(np.where(np.isfinite(slopes), slopes, 0).mean(axis=0).max(axis=0))
    effect = np.max(effects, axis=0).reshape(unknown.guess.shape)
    return np.where(unknown.guess != 0, np.abs(unknown.guess), np.where(effect > 0, 1 / effect, 1))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _solve_increasing(function: Callable[[float], float], target: float) -> float:
    """Where an increasing function, which counts as large when NaN, reaches the target."""
    if not target > 0 or np.isinf(target):
        return 0.0 if target == 0 else np.inf
    low, high = -60.0, 60.0
    if function(10**high) < target:
        return np.inf
    for _ in range(34):
        middle = (low + high) / 2
        low, high = (middle, high) if function(10**middle) < target else (low, middle)
    return 10**high if low > -60 else 0.0  # it is NaN at once, as a square root at zero is
