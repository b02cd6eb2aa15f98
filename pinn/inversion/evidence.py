"""The posterior of the linearised problem, and the priors that make its data likeliest.

Every output has a Gaussian prior. Together they are conditioned on the equations and conditions,
and the *evidence* is the density that this gives the data. Every density is held as a triangle R,
such that R(θ, 1) is standard normal.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from ..core import clock
from .basis import Basis, Series
from .plan import Plan
from .prior import VAGUE, usual_traits, whitener
from .rows import Linear, merged

SLACK = 0.1  # of what the data can tell: the residual that costs as much as a unit of misfit
FIRM = 0.1  # of the slack: the least deviation of a weight, so that no prior bends an equation
LEAST_NOISE, LEAST_SLACK = 1e-9, 1e-11  # of the scales
SETTLED, MOST_TRIALS = 0.05, 25  # a gain in the log evidence that is not worth a trial
STRAIN = 10.0  # in the squared misfit, if the states' weights must be as large as their priors say
NUDGE = 1e-5
WALK, LEAST_WALK, KEPT = 300, 60, 20  # steps among the priors, and how many of those count
WALK_WORK = 5e10  # the steps times the cube of the weights


def beliefs(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the inverse covariance of the traits: those of each output, then the noise of
    each column that states none, as the logarithm of its share of the column's size."""
    parts = [usual_traits(own, plan.setup.problem.domain.space) for own in plan.outputs]
    parts += [(np.array([-3.0]), np.array([[36.0]])) for c in plan.columns if np.isnan(c.stated)]
    means, covariances = zip(*parts, strict=True)
    return np.concatenate(means), np.linalg.inv(scipy.linalg.block_diag(*covariances))


def first_doubt(plan: Plan) -> np.ndarray:
    """The inverse Hessian from which a search for the traits begins."""
    firmness = beliefs(plan)[1]
    return np.linalg.inv(firmness + 3 * np.eye(len(firmness)))


def places(basis: Basis) -> list[tuple[Series, slice]]:
    """Each series, and where its traits are."""
    sizes = (2 + len(own.blueprint.axes) for own in basis.plan.outputs)
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return list(zip(basis.series, itertools.starmap(slice, ends), strict=True))


def noises_of(plan: Plan, traits: np.ndarray) -> np.ndarray:
    """By column."""
    found = np.array([column.stated / column.size for column in plan.columns])
    found[np.isnan(found)] = np.exp(traits[len(traits) - np.isnan(found).sum() :])
    return np.hypot(found, LEAST_NOISE) * [column.size for column in plan.columns]


class Posterior(NamedTuple):
    root: np.ndarray
    cost: float  # minus the logarithm of the evidence, with that of the `beliefs`
    slope: np.ndarray  # of the cost, by the traits

    @property
    def mean(self) -> np.ndarray:
        return -scipy.linalg.solve_triangular(self.root[:-1, :-1], self.root[:-1, -1])


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    basis: Basis
    linear: Linear
    slack: float
    looseness: float  # times the slack

    @classmethod
    def of(cls, basis: Basis, linear: Linear, traits: np.ndarray) -> "Evidence":
        pairs = zip(basis.plan.columns, noises_of(basis.plan, traits), strict=True)
        least = min(noise / own.size / len(own.values) ** 0.5 for own, noise in pairs)
        slack = max(SLACK * least, LEAST_SLACK)
        # Or else the unknown fields would bend to make up for what the series lack.
        return cls(basis, linear, slack, max(linear.lack / slack, 1.0))

    def posterior(self, traits: np.ndarray, has_slope: bool = True) -> Posterior:
        clock.check()
        basis, (means, firmness) = self.basis, beliefs(self.basis.plan)
        whiteners = [whitener(own, traits[at], FIRM * self.slack) for own, at in places(basis)]
        numbers = np.eye(basis.size - basis.series[-1].span.stop) / VAGUE
        held = self.linear.held / (self.slack * self.looseness)
        prior = merged(scipy.linalg.block_diag(*whiteners, numbers, 0.0), held)
        # A prior that the equations contradict can still fit the data with its mean, and would
        # then leave no band. So it pays for how far they strain it.
        price = STRAIN / sum(len(basis.series[i].degrees) for i in basis.plan.matched)
        strain, prior[-1] = price * prior[-1, -1] ** 2, 0
        columns, noises = basis.plan.columns, noises_of(basis.plan, traits)
        root = merged(prior, *map(np.divide, self.linear.data, noises))
        counts, odd = np.array([len(own.values) for own in columns]), traits - means
        cost = np.log(np.abs(root.diagonal()[:-1] / prior.diagonal()[:-1])).sum()
        cost += counts @ np.log(noises) + (root[-1, -1] ** 2 + strain + odd @ firmness @ odd) / 2
        slope = firmness @ odd
        if not has_slope:
            return Posterior(root, cost, slope)
        # By Fisher's identity: the mean slope of the log prior, after the data less before them.
        before = moments(prior)
        gap = moments(root) - before + price * np.outer(before[-1], before[-1])
        for (series, at), own in zip(places(basis), whiteners, strict=True):
            pull = scipy.linalg.blas.dtrmm(1.0, own, gap[series.span, series.span])
            for i, nudge in zip(np.r_[at], NUDGE * np.eye(len(traits[at])), strict=True):
                nudged = whitener(series, traits[at] + nudge, FIRM * self.slack)
                slope[i] += np.einsum("ij,ij", nudged - own, pull) / NUDGE
        if free := [i for i, own in enumerate(columns) if np.isnan(own.stated)]:
            draws, floors = inverse(root), [LEAST_NOISE * columns[i].size for i in free]
            squares = [np.sum((self.linear.data[i] @ draws / noises[i]) ** 2) for i in free]
            slope[-len(free) :] += (counts[free] - squares) * (1 - (floors / noises[free]) ** 2)
        return Posterior(root, cost, slope)

    def tuned(
        self, traits: np.ndarray, doubt: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Posterior]:
        """The likeliest traits, by BFGS. `doubt` is its inverse Hessian, which is handed on."""
        best, share = self.posterior(traits), 1.0
        for _ in range(MOST_TRIALS):
            step = -doubt @ best.slope
            step *= share / max(1.0, np.abs(step).max())
            if -step @ best.slope < 2 * SETTLED or share < 0.01:
                break
            trial = self.posterior(traits + step)
            if (curvature := step @ (change := trial.slope - best.slope)) > 0:
                turn = np.eye(len(step)) - np.outer(step, change) / curvature
                doubt = turn @ doubt @ turn.T + np.outer(step, step) / curvature
            if trial.cost < best.cost:
                traits, best, share = traits + step, trial, 1.0
            else:
                share /= 3
        return traits, doubt, best

    def retried(self, traits: np.ndarray) -> tuple[np.ndarray, np.ndarray, Posterior]:
        """Tuned with the unknown fields' traits begun afresh. The evidence has several peaks, and a
        coarse basis may have led to a poor one."""
        plan, traits = self.basis.plan, traits.copy()
        for series, at in places(self.basis):
            if not series.output.is_state:
                traits[at] = beliefs(plan)[0][at]
        return self.tuned(traits, first_doubt(plan))

    def finest(self) -> tuple[np.ndarray, np.ndarray, Posterior]:
        """Tuned from the shortest lengths that the series hold. From longer ones, no slope leads
        to detail that has been taken for noise."""
        traits = beliefs(self.basis.plan)[0]
        for series, at in places(self.basis):
            traits[at][2:] = np.log([2 / series.counts[a] for a in series.output.blueprint.axes])
        return self.tuned(traits, first_doubt(self.basis.plan))

    def averaged(
        self, traits: np.ndarray, doubt: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and a root of the covariance, over all the priors that the data allow.

        The likeliest alone would give too narrow a band. They are drawn by Metropolis's walk.
        """
        stride = int(np.clip(WALK_WORK / self.basis.size**3, LEAST_WALK, WALK)) // KEPT
        variances, turn = np.linalg.eigh(doubt)
        reach = turn * np.sqrt(variances.clip(1e-6, 2.0) * 4 / len(traits))
        present, means, total = self.posterior(traits, False), [], np.zeros(())
        for _ in range(KEPT):
            for _ in range(stride):
                other = traits + reach @ random.normal(size=len(traits))
                trial = self.posterior(other, False)
                if is_taken := trial.cost < present.cost + random.exponential():
                    traits, present = other, trial
                reach *= 1.07 if is_taken else 0.97  # so that about three in ten are
            means.append(present.mean)
            total = total + moments(present.root[:-1, :-1], False)
        covariance = total / KEPT + np.cov(means, rowvar=False)
        sizes = np.sqrt(covariance.diagonal())
        variances, turn = np.linalg.eigh(covariance / np.outer(sizes, sizes))
        return np.mean(means, axis=0), sizes[:, None] * turn * np.sqrt(variances.clip(0))


def inverse(root: np.ndarray) -> np.ndarray:
    """Its last column is (mean, 1), and the others are a root of the covariance."""
    return lapack.dtrtri(_unit(root), overwrite_c=True)[0]


def moments(root: np.ndarray, has_mean: bool = True) -> np.ndarray:
    """The mean of θθᵀ, with a last row and column for the 1 if the root has those."""
    upper = lapack.dpotri(_unit(root) if has_mean else root)[0]
    return upper + np.triu(upper, 1).T


def _unit(root: np.ndarray) -> np.ndarray:
    root = root.copy(order="F")
    root[-1, -1] = 1
    return root
