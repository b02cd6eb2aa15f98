"""How networks, and the models made of them, are stored."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ...spaces.expansion import Expansion
from ...spaces.layers import Dense, GatedBlock, GatedNetwork, Perceptron, Waves
from ...spaces.local import Mosaic, Slabs
from ...spaces.model import Branch, ClippedUnits, Inferred, Model, Pin, Units
from ...spaces.windows import Windows
from ...spaces.wrappers import Frozen, Physical
from . import designs, foreign, functions
from .codec import Form, Omitted, Stored, Unstorable, Writer, attributes, require
from .functions import activation

MOST_LAYERS = 1000
EXPANSION = "start edges centre half walls middle weights exponents time periodic"
MOSAIC = (
    "axes cuts children cells bounds frames sides degrees weights switches degree depth periodic"
)


def network(module: Any, role: str, inputs: Sequence[np.ndarray] | None = None) -> Any:
    """How to store a module: whole if it is made of known parts, and otherwise as foreign."""
    if type(module) is Physical:
        return Stored("physical", {"network": network(module.network, role, inputs)})
    if type(module) is Frozen:
        leaves = zip(jax.tree.leaves(module.network), module.flags, strict=True)
        fixed = tuple(flag for leaf, flag in leaves if eqx.is_array(leaf))
        return Stored("frozen", {"network": network(module.network, role, inputs), "fixed": fixed})
    if (cause := obstacle(module)) is None:
        return module
    stored = foreign.stored(module, role, inputs)
    if not any(type(module) is form.kind for form in LAYERS):
        return stored  # the user's own class, which always needs `like`
    return Omitted(stored, f"the code of {role}", cause, "Pass it as pinn.load(path, like=module).")


def obstacle(module: object) -> str | None:
    """Why a module cannot be stored whole, if it cannot."""
    try:
        Writer([*functions.FORMS, *LAYERS])(module)
    except Unstorable as error:
        return str(error)
    return None


def _frozen(network: Any, fixed: Sequence[bool]) -> Frozen:
    flags = iter(fixed)
    leaves = jax.tree.leaves(network)
    return Frozen(network, tuple(eqx.is_array(leaf) and bool(next(flags)) for leaf in leaves))


def _perceptron_parts(perceptron: Perceptron) -> dict[str, Any]:
    activations = tuple(map(activation, perceptron.activations))
    return attributes("waves", "layers", "trends")(perceptron) | {"activations": activations}


def _linear(weight: np.ndarray, bias: Any, inputs: Any, outputs: Any) -> eqx.nn.Linear:
    blank = _blank(eqx.nn.Linear, inputs, outputs, use_bias=bias is not None)
    if bias is not None:
        blank = eqx.tree_at(lambda layer: layer.bias, blank, bias)
    return eqx.tree_at(lambda layer: layer.weight, blank, weight)


def _mlp_parts(mlp: eqx.nn.MLP) -> dict[str, Any]:
    sizes = attributes("layers", "depth", "scan", inputs="in_size", outputs="out_size")
    rest = attributes(width="width_size", bias="use_bias", final_bias="use_final_bias")
    ends = {"activation": activation(mlp.activation), "final": activation(mlp.final_activation)}
    return sizes(mlp) | rest(mlp) | ends


def _mlp(layers: Any, depth: int, scan: bool, **parts: Any) -> eqx.nn.MLP:
    if not 0 <= depth <= (MOST_LAYERS if scan else len(layers)):
        raise ValueError(f"a network claims {depth} layers")
    sizes = parts["inputs"], parts["outputs"], parts["width"], depth
    rest = parts["activation"], parts["final"], parts["bias"], parts["final_bias"]
    return eqx.tree_at(lambda mlp: mlp.layers, _blank(eqx.nn.MLP, *sizes, *rest, scan=scan), layers)


def _blank(kind: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """One of Equinox's modules, with no memory taken for its weights."""
    return eqx.filter_eval_shape(lambda: kind(*arguments, **keywords, key=jax.random.key(0)))


def _branch_parts(branch: Branch) -> dict[str, Any]:
    inputs = np.random.default_rng(0).uniform(-1, 1, (foreign.TRIALS, branch.in_size))
    if isinstance(branch.network, Physical):
        axes = list(branch.plain_axes)
        inputs = inputs * np.asarray(branch.inputs.scale)[axes]
        inputs += np.asarray(branch.inputs.offset)[axes]
        inputs = np.exp(inputs, out=inputs, where=np.isin(axes, branch.log_axes))
    role = f"the network of {', '.join(branch.fields)}"
    stored = network(branch.network, role, [inputs[:, 0] if branch.scalar_input else inputs])
    names = "inputs outputs fields plain_axes periodic_axes log_axes scalar_input pins"
    return {"network": stored} | attributes(*names.split())(branch)


def _model_parts(model: Model) -> dict[str, Any]:
    laws = {name: network(law, f"the law {name}") for name, law in model.laws.items()}
    return attributes("branches", "unknowns", "columns", "space")(model) | {"laws": laws}


def _windows(edges: Any, models: Sequence[Model], axis: int) -> Windows:
    if edges.shape != (len(models) + 1,):
        raise ValueError("its time windows do not fit their edges")
    return Windows(edges, jax.tree.map(lambda *leaves: np.stack(leaves), *models), axis)


def _mosaic(mosaic: Mosaic) -> Mosaic:
    nodes, (cells, count, _) = len(mosaic.cuts), mosaic.weights.shape
    dimension, sizes = mosaic.bounds.shape[1], (mosaic.degree, mosaic.depth)
    if not all(0 <= require(size, int) <= MOST_LAYERS for size in sizes) or not 0 < dimension <= 4:
        raise ValueError("its tree of boxes is too deep, or has too many axes")
    indices = (mosaic.axes, dimension), (mosaic.children, nodes), (mosaic.cells, cells)
    if count != mosaic.width or not all(
        len(own) == nodes and own.min() >= 0 and own.max() < most for own, most in indices
    ):
        raise ValueError("its tree of boxes does not fit its weights")
    return jax.device_put(mosaic)  # its whole numbers too, since traced ones index them


def _slabs(slabs: Slabs) -> Mosaic:
    if not 0 <= require(slabs.time, int) < slabs.bounds.shape[1] or require(slabs.stages, int) < 1:
        raise ValueError("its steps in time do not fit its axes")
    return _mosaic(slabs)


def _expansion(**parts: Any) -> Expansion:
    found = Expansion(**parts)
    if len(found.edges) != len(found.weights) + 1 or found.weights.shape[1] > MOST_LAYERS:
        raise ValueError("its cells of time do not fit its weights")
    return found


def _units(offset: Any, scale: Any, bounds: Any, kind: type[Units] = Units) -> Units:
    return kind(require(offset, np.ndarray), require(scale, np.ndarray), bounds)


LAYERS = [
    Form("dense", Dense, attributes("weight", "bias"), Dense),
    Form("waves", Waves, attributes("frequencies"), Waves),
    Form("perceptron", Perceptron, _perceptron_parts, Perceptron),
    Form("mosaic", Mosaic, attributes(*MOSAIC.split()), lambda **parts: _mosaic(Mosaic(**parts))),
    Form(
        "slabs",
        Slabs,
        attributes(*MOSAIC.split(), "time", "stages"),
        lambda **parts: _slabs(Slabs(**parts)),
    ),
    Form("expansion", Expansion, attributes(*EXPANSION.split()), _expansion),
    *designs.LAYERS,
    Form("gated block", GatedBlock, attributes("layers", "share"), GatedBlock),
    Form("gated", GatedNetwork, attributes("waves", "gates", "blocks", "output"), GatedNetwork),
    Form(
        "equinox linear",
        eqx.nn.Linear,
        attributes("weight", "bias", inputs="in_features", outputs="out_features"),
        _linear,
    ),
    Form("equinox mlp", eqx.nn.MLP, _mlp_parts, _mlp),
]
FORMS = [
    *LAYERS,
    *designs.FORMS,
    Form("physical", None, dict, Physical),
    Form("frozen", None, dict, _frozen),
    Form("units", Units, attributes("offset", "scale", "bounds"), _units),
    Form(
        "clipped units",
        ClippedUnits,
        attributes("offset", "scale", "bounds"),
        lambda **parts: _units(**parts, kind=ClippedUnits),
    ),
    Form("inferred", Inferred, attributes("position", "units"), Inferred),
    Form("pin", Pin, attributes("formula", "level"), Pin),
    Form("branch", Branch, _branch_parts, Branch),
    Form("model", Model, _model_parts, Model),
    Form("windows", Windows, attributes("edges", "models", "axis"), _windows),
]
