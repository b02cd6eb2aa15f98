"""`loss`: a model and a pure loss function, for a training loop of one's own."""

from collections.abc import Callable

import jax
import numpy as np
from jax.typing import DTypeLike

from .core.errors import ProblemError, require_count
from .core.precision import dtype_name, precision
from .problem.problem import Problem
from .settings import Networks
from .solver import checked_setup
from .spaces.weights import Weights
from .system.batch_loss import batch_loss, device_batch
from .system.checks import check_finite
from .system.sampling import QuasiRandom, Sampler, check_sampler
from .system.state import State, gradient_plan
from .training.starts import first_model


def loss(
    problem: Problem,
    network: Networks = None,
    sampler: Sampler | None = None,
    dtype: DTypeLike | None = None,
    *,
    seed: int = 0,
) -> tuple[Weights, Callable[[Weights, jax.Array], jax.Array]]:
    """Make a starting model and its loss function, for a training loop of your own.

    `Solution.from_model` then turns the trained model into a solution with an error estimate.

    Args:
        problem: The problem whose scaled, mean-square residuals are the loss.
        network: A deep network, as for `solve`.
        sampler: How the collocation points are drawn; `QuasiRandom()` if left out.
        dtype: "float64" or "float32". Left out, it is float64 unless JAX's 64-bit mode is off.
        seed: The seed of the first weights.

    Returns:
        The model and a pure function `loss(model, key)`, which draws its points from the JAX key.
            The model's leaves are exactly the arrays that train, so it goes straight into
            `jax.grad` and Optax.

    Example:
        ```python
        model, loss = pinn.loss(problem)
        gradient = jax.grad(loss)(model, jax.random.key(0))
        ```
    """
    name = dtype_name(jax.dtypes.canonicalize_dtype(float) if dtype is None else dtype)
    check_sampler(sampler)
    require_count("seed", seed, least=0)
    random = np.random.default_rng(seed)
    with precision(name):
        setup, model = first_model(*checked_setup(problem, network, None, name), random)
        plan = gradient_plan(setup, sampler or QuasiRandom(), model)
        state = State.of(setup, model, plan, random)
        check_finite(setup, state.validation.sample.batch, state.validation.residuals)
    objective = state.evaluator.objective

    @jax.jit
    def evaluate(model: Weights, key: jax.Array) -> jax.Array:
        if jax.dtypes.canonicalize_dtype(name) != name:
            raise ProblemError(
                "This loss is in float64, and JAX's 64-bit mode is off, so your loop would round "
                "it. Pass dtype='float32' to pinn.loss, or set JAX_ENABLE_X64=1."
            )
        with precision(name):
            whole = model.whole
            return batch_loss(objective, whole, device_batch(objective, whole, plan, key))

    return Weights.of(state.model), evaluate
