"""jinns, with its natural gradient descent, the best of its optimisers on these problems."""

import itertools

import cases
import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
import stopwatch
from jax.experimental import io_callback
from jinns.loss._BoundaryConditionAbstract import BoundaryConditionAbstract
from jinns.loss._loss_utils import equation_on_all_facets_equal
from jinns.validation import AbstractValidationModule

# Hidden layers, and points inside and on each condition.
SETTINGS = {
    "poisson": ([16, 16], 1000, 400),
    "kovasznay": ([16, 16, 16], 1000, 400),
    "burgers": ([16, 16, 16], 900, 2000),
}
STEPS = 10  # between scores


class Poisson(jinns.loss.PDEStatio):
    def equation(self, x, u, params):
        laplacian = jinns.loss.laplacian_rev(x, u, params, eq_type="PDEStatio")
        return laplacian + cases.poisson_source(x[:1], x[1:], jnp)


class NavierStokes(jinns.loss.PDEStatio):
    def equation(self, x, u, params):
        slopes = jax.jacfwd(lambda x: u(x, params))
        first, laplacians = slopes(x), jnp.trace(jax.jacfwd(slopes)(x), axis1=1, axis2=2)
        momentum = first[:2] @ u(x, params)[:2] + first[2] - laplacians[:2] / cases.RE
        return jnp.append(momentum, jnp.trace(first[:2]))


class KovasznayWalls(BoundaryConditionAbstract):
    @equation_on_all_facets_equal
    def equation_u(self, x, u, params):
        return u(x, params)

    @equation_on_all_facets_equal
    def equation_f(self, x, params, gridify=False):
        return jnp.array(cases.kovasznay(x[0], x[1], jnp))


def train(case, seed, widths, inside, edge, optimizer, every, is_over):
    """`is_over` is called on the host with the layers' weights and biases, every so many steps."""
    sizes = [2, *widths, 3 if case == "kovasznay" else 1]
    layers = [[(eqx.nn.Linear, *pair), (jax.nn.tanh,)] for pair in itertools.pairwise(sizes)]
    u, weights = jinns.nn.PINN_MLP.create(
        key=jax.random.PRNGKey(2 * seed),
        eqx_list=tuple(itertools.chain(*layers))[:-1],
        eq_type="PDENonStatio" if case == "burgers" else "PDEStatio",
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={"nu": jnp.array(cases.NU)})
    points = {"key": jax.random.PRNGKey(2 * seed + 1), "n": inside, "nb": edge}
    lower, upper = zip(*cases.BOXES[case], strict=True)
    terms = {"dyn_loss": 1.0, "boundary_loss": 1.0}
    if case == "burgers":
        data = jinns.data.CubicMeshPDENonStatio(
            **points, ni=edge, dim=1, min_pts=lower[:1], max_pts=upper[:1], tmin=0.0, tmax=1.0
        )
        loss = jinns.loss.LossPDENonStatio(
            u=u,
            params=params,
            dynamic_loss=jinns.loss.BurgersEquation(Tmax=1),
            boundary_condition=jinns.loss.Dirichlet(),
            initial_condition_fun=lambda x: -jnp.sin(jnp.pi * x),
            loss_weights=jinns.loss.LossWeightsPDENonStatio(**terms, initial_condition=1.0),
        )
    else:
        data = jinns.data.CubicMeshPDEStatio(**points, dim=2, min_pts=lower, max_pts=upper)
        loss = jinns.loss.LossPDEStatio(
            u=u,
            params=params,
            dynamic_loss=Poisson() if case == "poisson" else NavierStokes(),
            boundary_condition=jinns.loss.Dirichlet() if case == "poisson" else KovasznayWalls(),
            loss_weights=jinns.loss.LossWeightsPDEStatio(**terms),
        )

    class Pause(AbstractValidationModule):
        call_every: int = eqx.field(kw_only=True, default=every)

        def __call__(self, params):
            answer, arrays = jax.ShapeDtypeStruct((), bool), jax.tree.leaves(params.nn_params)
            stop = io_callback(lambda arrays: np.bool_(is_over(arrays)), answer, arrays)
            return self, stop, jnp.zeros(()), False

    trained = jinns.solve(
        n_iter=100_000,
        init_params=params,
        data=data,
        loss=loss,
        optimizer=optimizer,
        validation=Pause(),
        print_loss_every=10**6,
    )
    jax.block_until_ready(trained[0])


def solve(case, seed, watch):
    def score(arrays):
        def predict(points):
            """In NumPy, since JAX cannot be called from inside its own loop."""
            values = points[:, ::-1] if case == "burgers" else points  # jinns puts time first
            for n, (weight, bias) in enumerate(zip(arrays[::2], arrays[1::2], strict=True)):
                values = (np.tanh(values) if n else values) @ np.array(weight).T + np.array(bias)
            return values

        return watch.score(predict)

    jax.config.update("jax_enable_x64", True)
    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
    optimizer = jinns.optimizers.vanilla_ngd(linesearch=search)
    train(case, seed, *SETTINGS[case], optimizer, STEPS, score)


def adam(seed, laps):
    sizes = stopwatch.ADAM_WIDTHS, stopwatch.ADAM_POINTS, stopwatch.ADAM_EDGE
    train("poisson", seed, *sizes, optax.adam(1e-3), stopwatch.ADAM_BLOCK, lambda _: laps.lap())


if __name__ == "__main__":
    stopwatch.serve("jinns", solve, adam)
