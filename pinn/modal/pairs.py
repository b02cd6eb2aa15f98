"""The modes on one mesh beside their partners in the richer space, and the algebra of both.

A column holds the richer space's live weights of one mode.
"""

import dataclasses
import functools

import numpy as np

from ..local.mesh import RICHER
from .pencil import Pencil
from .search import Spectrum

DEPENDENT = 1e-3  # the least angle between the modes of an eigenvalue, unless it is defective


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    pencil: Pencil
    coarse: Spectrum
    richer: Spectrum

    @classmethod
    def of(cls, pencil: Pencil, coarse: Spectrum, richer: Spectrum) -> "Pairs":
        """In the order of the richer modes."""
        from scipy.optimize import linear_sum_assignment  # slow to import

        richer = richer.at(np.arange(min(len(coarse.values), len(richer.values))))
        chosen = linear_sum_assignment(np.abs(richer.values[:, None] - coarse.values) ** 2)[1]
        return cls(pencil, coarse.at(chosen), richer)

    @property
    def has_real_fields(self) -> bool:
        return not self.pencil.assemble.plan.problem.fields[0].complex

    @functools.cached_property
    def units(self) -> np.ndarray:
        return self.pencil.units(RICHER)

    @functools.cached_property
    def columns(self) -> np.ndarray:
        """The coarse modes x."""
        mesh = self.pencil.assemble.mesh
        found = np.zeros((len(self.units), len(self.coarse.values)), complex)
        found[mesh.live(0)[mesh.live(RICHER)]] = self.coarse.columns
        return found

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """Their residuals, T(z) x."""
        return self.pencil.rows(self.coarse.values, self.columns)

    @functools.cached_property
    def slopes(self) -> np.ndarray:
        """T′(z) x"""
        return self.pencil.slopes(self.coarse.values, self.columns)

    @functools.cached_property
    def left(self) -> np.ndarray:
        """Nearly the adjoint modes y, with yᵢᵀ T′ xⱼ = δᵢⱼ."""
        found = self.richer.inverses[1](self.units**2 * self.columns.conj())
        products = found.T @ self.slopes
        if len(self.pencil.parts) > 1:  # then two eigenvalues may have one shape
            products = np.diag(products.diagonal())
        return np.asarray(found @ np.linalg.pinv(products, rtol=1e-8).T)

    def weights(self, columns: np.ndarray) -> np.ndarray:
        """[mode, cell, feature, output]"""
        live = self.pencil.assemble.mesh.live(RICHER)
        found = np.zeros((columns.shape[1], *live.shape), columns.dtype)
        found[:, live] = columns.T
        return found

    def solve(self, loads: np.ndarray, together: np.ndarray, is_transposed: bool) -> np.ndarray:
        """About T(zⱼ)⁻¹ of each, apart from the modes of zⱼ. It is T(σ)⁻¹ for all but the modes at
        hand, and T(z)⁻¹ = Σ xᵢ yᵢᵀ / (z − zᵢ) gives their part.
        """
        values, both = self.coarse.values, (self.columns, self.left)
        along, across = both[::-1] if is_transposed else both
        gains = np.where(together, 0, 1 / (values - values[:, None]))
        gains -= 1 / (self.richer.shift - values[:, None])
        rest = self.richer.inverses[is_transposed](loads)
        return np.asarray(rest + along @ (gains * (across.T @ loads)))

    def projected(self, columns: np.ndarray, together: np.ndarray) -> np.ndarray:
        """For each, the nearest mixture of the richer modes of its eigenvalue."""
        found = np.zeros_like(columns)
        for own in np.unique(together, axis=0):
            better = self.richer.columns[:, own]
            shares = np.linalg.lstsq(better * self.units, columns[:, own] * self.units)[0]
            found[:, own] = better @ shares
        return found

    def mixes(self, together: np.ndarray, is_real: np.ndarray) -> np.ndarray:
        """Takes the coarse modes of each eigenvalue to orthogonal ones, and real ones if it can."""
        found = np.zeros(together.shape, complex)
        for own in np.unique(together, axis=0):
            columns, mix = self.columns[:, own] * self.units, np.eye(own.sum())
            is_defective = np.linalg.svdvals(columns)[-1] < DEPENDENT
            if self.has_real_fields and is_real[own].all():
                mix = np.diag((columns**2).sum(axis=0) ** -0.5) if is_defective else _real(columns)
            if not is_defective:
                mix = mix @ _orthogonal(columns @ mix, self.slopes[:, own] @ mix / self.units)
            found[np.ix_(own, own)] = mix / np.linalg.norm(columns @ mix, axis=0)
        return found


def _real(columns: np.ndarray) -> np.ndarray:
    """What takes them to a real basis of their span."""
    basis = np.linalg.svd(np.hstack([columns.real, columns.imag]), full_matrices=False).U
    return np.asarray(np.linalg.lstsq(columns, basis[:, : columns.shape[1]])[0])


def _orthogonal(columns: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """What makes them orthogonal: in the mass, if the rows have one (Löwdin, 1950)."""
    products = columns.conj().T @ masses
    products /= np.trace(products)
    is_symmetric = np.allclose(products, products.conj().T, atol=1e-6)
    if not is_symmetric or np.linalg.eigvalsh(products)[0] < DEPENDENT**2:
        products = columns.conj().T @ columns
    squares, turns = np.linalg.eigh(products)
    return np.asarray(turns / squares**0.5 @ turns.conj().T)
