"""What an estimate finds, and how those of the parts of a domain add up."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from .noise_floor import BELOW, is_below, is_noise
from .uncertainty import Uncertainty

TRUSTED_SHARE = 0.25  # of the residual, that the step must remove to be taken at its word


@dataclasses.dataclass(frozen=True)
class Estimate:
    """The dicts have an entry for each field and unknown, in its own units."""

    errors: dict[str, float]  # root mean square
    spreads: dict[str, float]  # what an error is measured against
    undetermined: list[str]  # what can change at next to no cost in residual
    flat: list[str]  # what has no spread to speak of, and was given one
    residual: float  # of the rows that should vanish
    explained: float  # the share of the loss that the step removes
    outputs: dict[str, list[int]]  # of each field, those that have no free part
    means: np.ndarray  # by output
    deviations: np.ndarray
    output_errors: np.ndarray
    scales: np.ndarray  # as assumed, but lowered for a flat output that matters sooner
    entry_errors: dict[str, np.ndarray]  # of the unknowns
    step: np.ndarray
    bias: float  # the worst relative error that comes of trading the equations against data
    uncertainty: Uncertainty | None  # from noise in data

    @classmethod
    def pooled(cls, parts: Sequence["Estimate"], sizes: np.ndarray) -> "Estimate":
        """Over a domain that is cut into parts of these sizes. Its `step` means nothing."""
        shares = sizes / sizes.sum()

        def rms(values: Sequence[np.ndarray | float]) -> np.ndarray:
            return np.sqrt(np.tensordot(shares, np.square(np.array(values)), 1))

        first, means = parts[0], shares @ np.array([part.means for part in parts])
        between = rms([part.means - means for part in parts])
        errors = {name: float(rms([part.errors[name] for part in parts])) for name in first.errors}
        spreads, flat = {}, []
        for name, i in first.outputs.items():
            # The spread given to a quiet part says nothing of the others.
            own = [part.spreads[name] * (name not in part.flat) for part in parts]
            flat += [name] * (not any(own))
            own = own if any(own) else [part.spreads[name] for part in parts]
            spreads[name] = float(np.hypot(rms(own), np.linalg.norm(between[i])))
        whole = dataclasses.replace(
            first,
            errors=errors,
            spreads=spreads,
            flat=flat,
            undetermined=sorted({name for part in parts for name in part.undetermined}),
            residual=float(rms([part.residual for part in parts])),
            means=means,
            deviations=np.hypot(rms([part.deviations for part in parts]), between),
            output_errors=rms([part.output_errors for part in parts]),
        )
        # A part weighs in how far the whole is trusted as it does in the whole's error.
        says = np.nan_to_num(shares * [part.against(whole) ** 2 for part in parts]) + 1e-300
        explained = np.average([part.explained for part in parts], weights=says / says.max())
        return dataclasses.replace(whole, explained=float(explained))

    @property
    def relative(self) -> dict[str, float]:
        return {name: error / self.spreads[name] for name, error in self.errors.items()}

    @property
    def worst(self) -> float:
        return self.against(self)

    @property
    def field_error(self) -> float:
        """The worst without the unknowns, which may be far off while the fields are close."""
        return max(self.relative[name] for name in self.outputs)

    def against(self, other: "Estimate") -> float:
        """The worst error over the spreads that another estimate found, to compare the two."""
        shares = [error / other.spreads[name] for name, error in self.errors.items()]
        return math.inf if any(map(math.isnan, shares)) else max(shares)

    @property
    def is_biased(self) -> bool:
        """Whether most of the error is the doing of noisy data or a penalty."""
        return self.bias > 0.7 * self.worst

    @property
    def has_noise(self) -> bool:
        """Whether there are data whose misfit is more than the numerical error would make it."""
        return self.uncertainty is not None and is_noise(self.uncertainty.share, self.field_error)

    def is_below_noise(self, tol: float, share: float = BELOW) -> bool:
        """Whether each error that misses `tol` is under this share of its standard error."""
        if self.uncertainty is None or self.undetermined or not self.has_noise:
            return False
        errors = {name: error / self._margin for name, error in self.errors.items()}
        allowed = {name: share * size for name, size in self.uncertainty.sizes.items()}
        return is_below(errors, self.spreads, allowed, tol)

    def meets(self, tol: float) -> bool:
        return self.bound <= tol or self.is_below_noise(tol)

    @property
    def is_undetermined(self) -> bool:
        """Far from a solution, a nonlinear problem may only seem to leave something free."""
        return bool(self.undetermined) and self.residual < 1e-3

    @property
    def bound(self) -> float:
        """The least tolerance that it meets."""
        return math.inf if self.undetermined else self.worst / self._margin

    @property
    def _margin(self) -> float:
        """A step that explains little must pass by one."""
        return min(1.0, max(0.1, self.explained / TRUSTED_SHARE))
