"""A solve's progress as plain data, for a checkpoint or for the other processes of a solve.

Functions are never stored. The script that resumes a solve states its problem again, and the stored
arrays are filled into the model, the scales and the points that it makes.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..analysis.scales import Scales
from ..core.precision import Tree
from ..core.trainable import pack
from ..estimate import Estimate
from ..estimate.uncertainty import Uncertainty
from ..output.files.codec import DTYPES, Form, Reader, Stored, Writer, attributes
from ..spaces.model import Model
from ..system.data_fit import DataFit
from ..system.evaluator import Evaluator, Validation
from ..system.sampling import Points, Sample
from ..system.sampling.density import Density
from ..system.setup import Setup
from ..system.state import State, plan_for
from . import marching
from .history import Action, Brief, Decision, History, Observation
from .optimizers.gauss_newton import NewtonMemory
from .optimizers.gradient import Carry, GradientMemory
from .progress import Candidate, March, Progress, Task, Window

RECORDS: list[Any] = [
    *(Progress, Candidate, March, Window, Decision, NewtonMemory, GradientMemory, Carry),
    *(Estimate, Uncertainty, DataFit, Validation, Sample, Points, Density),
]


class Encoded(NamedTuple):
    tree: Any  # JSON
    data: bytes


def encode(progress: Progress, extras: object) -> Encoded:
    """`extras` are more numbers and arrays, in tuples and dicts."""
    forms = [
        *forms_of(RECORDS),
        Form("model", Model, lambda model: {"arrays": _arrays(model)}, dict),
        Form("state", State, _state_parts, dict),
        Form("history", History, _history_parts, dict),
    ]
    writer = _Writer(forms)
    # The march comes first, since it says which problem the states are of.
    tree = writer((progress.march, progress._replace(march=None), extras))
    return Encoded(tree, b"".join(writer.blocks))


def decode(encoded: Encoded, task: Task, first: Progress) -> tuple[Progress, Any]:
    """`first` is any progress of the same solve."""
    model, march = first.state.model, None

    @functools.cache
    def setup() -> Setup:
        return marching.setup_of(march, task.setup) if march else task.setup

    forms = [
        *forms_of(RECORDS),
        Form("model", None, dict, lambda arrays: _filled(model, jax.device_put(arrays))),
        Form("state", None, dict, lambda **parts: _state(task, setup(), **parts)),
        Form("history", None, dict, functools.partial(_history, first.history.brief)),
        Form("key", None, dict, lambda data, kind: jax.random.wrap_key_data(data, impl=kind)),
        Form("narrow", None, dict, lambda data, kind: data.astype(jnp.dtype(kind))),
    ]
    reader = Reader(forms, encoded.data)
    march = reader(encoded.tree[0])
    return reader(encoded.tree[1])._replace(march=march), reader(encoded.tree[2])


class _Writer(Writer):
    """Optax's states may hold random keys and numbers of few bits."""

    def _array(self, array: Any) -> Any:
        if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            kind = str(jax.random.key_impl(array))
            return self(Stored("key", {"data": jax.random.key_data(array), "kind": kind}))
        if array.dtype.name not in DTYPES:
            parts = {"data": np.asarray(array, np.float32), "kind": array.dtype.name}
            return self(Stored("narrow", parts))
        return super()._array(array)


def forms_of(records: list[Any]) -> list[Form]:
    """For named tuples and dataclasses, which are stored field by field."""

    def names(kind: Any) -> list[str]:
        return getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]

    forms = [Form(kind.__name__, kind, attributes(*names(kind)), kind) for kind in records]
    return [*forms, Form("action", Action, attributes("value"), Action)]


def _arrays(tree: object) -> list[Any]:
    return [
        np.asarray(x) if isinstance(x, np.generic) else x
        for x in jax.tree.leaves(tree)
        if eqx.is_array(x)
    ]


def _filled(tree: Tree, arrays: list[Any]) -> Tree:
    """With these arrays, of whatever shapes, in place of its own."""
    own, rest = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.tree.unflatten(jax.tree.structure(own), arrays), rest)


def _state_parts(state: State) -> dict[str, Any]:
    setup, plan = state.setup, state.plan
    return {
        "model": state.model,
        "validation": state.validation,
        "scales": vars(setup.scales),
        "weights": attributes("data_fit", "condition_weight")(setup),
        "points": attributes("densities", "blocks", "counts", "totals")(plan),
        "sampler": repr(plan.sampler),
    }


def _state(task: Task, setup: Setup, model: Model, validation: Validation, **parts: Any) -> State:
    setup = dataclasses.replace(setup, scales=Scales(**parts["scales"]), **parts["weights"])
    samplers = {repr(stage.sampler): stage.sampler for stage in task.stages if stage.sampler}
    plan = dataclasses.replace(plan_for(setup, samplers[parts["sampler"]]), **parts["points"])
    vector, skeleton = pack(model)
    evaluator = Evaluator(setup.objective(), skeleton, plan, setup.data_fit.fitted)
    return State(setup, evaluator, vector, validation)


def _history_parts(history: History) -> dict[str, Any]:
    """The observations as columns, since a long solve has too many numbers for the text."""
    columns = tuple(map(np.array, zip(*history.observations, strict=True)))
    return {"columns": columns, "decisions": history.decisions}


def _history(brief: Brief, columns: tuple[np.ndarray, ...], decisions: Any) -> History:
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return History(brief, tuple(map(Observation._make, rows)), decisions)
