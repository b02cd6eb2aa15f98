"""scimba's JAX solver, with the best optimiser and sizes known for each problem."""

import cases
import jax
import jax.numpy as jnp
import scimba_jax
import stopwatch
from scimba_jax.domains.meshless_domains.domains_1d import Segment1D
from scimba_jax.domains.meshless_domains.domains_2d import Square2D
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import (
    ApproximationSpace,
)
from scimba_jax.nonlinear_approximation.integration import monte_carlo, monte_carlo_time
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.abstract_physical_model import AbstractPhysicalModel
from scimba_jax.physical_models.boundary_residuals import DirichletResidual
from scimba_jax.physical_models.elliptic_pde.laplacians import LaplacianDirichletND
from scimba_jax.physical_models.elliptic_pde.navier_stokes_stationary import NavierStokesResidual
from scimba_jax.physical_models.temporal_pde.viscous_burgers import ViscousBurgers1D

# The optimiser, hidden layers, points inside and on each condition, and steps between scores.
SETTINGS = {
    "poisson": ("SS-Broyden", [16, 16], 1000, 400, 200),
    "kovasznay": ("ENG", [16, 16, 16], 1000, 400, 10),
    "burgers": ("ENG", [20, 20, 20], 3000, 500, 10),
}


class Kovasznay(AbstractPhysicalModel):
    def __init__(self, domain):
        def given(x, normal):
            return jnp.array(cases.kovasznay(x[0], x[1], jnp))

        super().__init__(main_domain=domain)
        inside = NavierStokesResidual(domain, nu=1 / cases.RE)
        self.physical_residuals = {domain.get_label(): inside}
        self.add_on_every_boundary(DirichletResidual, size=3, model_type="x", f_rhs=given)


def projector(case, optimizer, widths, key):
    timed = case == "burgers"
    if timed:
        interval, span = cases.BOXES[case]
        domain = Segment1D(interval, is_main_domain=True)
        model = ViscousBurgers1D(
            domain, span, sigma=cases.NU, f_ic_rhs=lambda *given: -jnp.sin(jnp.pi * given[-1])
        )
        samplers = [monte_carlo_time.UniformTimeSampler(span), monte_carlo.DomainSampler(domain)]
    else:
        domain = Square2D(cases.BOXES[case], is_main_domain=True)
        samplers = [monte_carlo.DomainSampler(domain)]
        model = (
            LaplacianDirichletND(domain, f_rhs=lambda x: cases.poisson_source(x[:1], x[1:], jnp))
            if case == "poisson"
            else Kovasznay(domain)
        )
    kind, outputs = "t_x" if timed else "x", 3 if case == "kovasznay" else 1
    shape = ("scalar", None) if outputs == 1 else ("vec", outputs)
    networks = [(MLP(2, outputs, widths, key=key), *shape)]
    space = ApproximationSpace({"x": 1 if timed else 2}, networks, model_type=kind)
    sampler = monte_carlo.TensorizedSampler(samplers, model_type=kind, bc=True, ic=timed)
    return Projector(model, space, sampler, optimizer=optimizer)


def train(solver, key, steps, *counts, resample):
    key, solver = solver.project(key, solver.space, steps, *counts, verbose=True, resample=resample)
    jax.block_until_ready(jax.tree.leaves(solver.space))
    return key, solver


def solve(case, seed, watch):
    optimizer, widths, inside, edge, steps = SETTINGS[case]
    solver = projector(case, optimizer, widths, jax.random.PRNGKey(2 * seed))
    key, resample = jax.random.PRNGKey(2 * seed + 1), optimizer == "ENG"

    def predict(points):
        parts = (points[:, 1:], points[:, :1]) if case == "burgers" else (points,)
        return solver.evaluate(*map(jnp.asarray, parts))

    while True:
        following, solver = train(solver, key, steps, inside, edge, edge, resample=resample)
        key = following if resample else key  # a quasi-Newton method needs the same points
        if watch.score(predict):
            return


def adam(seed, laps):
    scimba_jax.set_default_dtype(jnp.float32)
    key, counts = jax.random.PRNGKey(seed), (stopwatch.ADAM_POINTS, stopwatch.ADAM_EDGE)
    solver = projector("poisson", "Adam", stopwatch.ADAM_WIDTHS, key)
    while True:
        _, solver = train(solver, key, stopwatch.ADAM_BLOCK, *counts, resample=False)
        if laps.lap():
            return


if __name__ == "__main__":
    stopwatch.serve("scimba", solve, adam)
