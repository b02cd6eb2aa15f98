"""JAX's common operations in NumPy, on arrays that have one more axis at the end, for points."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from .jaxprs import Step

Rule = Callable[..., np.ndarray]
Shape = tuple[int, ...]

_NAMED_ALIKE = (
    "add abs sign floor ceil sqrt cbrt square exp exp2 expm1 log log1p sin cos tan sinh cosh tanh "
    "asin acos atan atan2 asinh acosh atanh pow real imag conj"
)
_OPERATORS = "sub mul neg lt le gt ge eq ne xor"
ELEMENTWISE: dict[str, Rule] = {
    **{name: getattr(np, name) for name in _NAMED_ALIKE.split()},
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert, "is_finite": np.isfinite},
    **{"add_any": np.add, "max": np.maximum, "min": np.minimum},
    **dict.fromkeys(("copy", "stop_gradient"), np.asarray),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "one_minus_square": lambda x: (1 + x) * (1 - x),  # the slope of tanh, in later versions of JAX
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
}
# On a branch cut NumPy's side follows the sign of a zero, and XLA's not, as in √−(4 + 0i).
_BRANCHED = "sqrt rsqrt pow log log1p asin acos atan atan2 asinh acosh atanh"
REDUCTIONS: dict[str, np.ufunc] = {
    **{"reduce_sum": np.add, "reduce_prod": np.multiply},
    **{"reduce_max": np.maximum, "reduce_min": np.minimum},
    **{"reduce_and": np.bitwise_and, "reduce_or": np.bitwise_or},
}


def rule_of(step: Step, k: int) -> Rule | None:
    """For the k-th output of a step."""
    if not all(isinstance(own.dtype, np.dtype) for own in (*step.inputs, *step.outputs)):
        return None
    name, params, (_, shape, dtype) = step.operation.name, step.operation.params, step.outputs[k]
    shapes = [own.shape for own in step.inputs]
    if dtype.kind == "c" and name in _BRANCHED.split():
        return None
    if name in ELEMENTWISE and params.get("out_dtype") is None:
        return ELEMENTWISE[name]
    if name in REDUCTIONS and 0 not in shapes[0]:
        return functools.partial(REDUCTIONS[name].reduce, axis=tuple(params["axes"]), dtype=dtype)
    match name:
        case "div" | "rem" if dtype.kind in "fc":
            return np.divide if name == "div" else np.fmod
        case "integer_pow":
            return functools.partial(_power, params["y"])
        case "complex":
            return _complex
        case "select_n" if len(shapes) == 3:
            return lambda which, first, second: np.asarray(np.where(which, second, first))
        case "convert_element_type" if np.can_cast(step.inputs[0].dtype, dtype, "same_kind"):
            return lambda x: x.astype(dtype, copy=False)
        case "convert_element_type" if step.inputs[0].dtype.kind == "f" and dtype.kind == "i":
            return functools.partial(_whole, np.iinfo(dtype))
        case "round" if params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
            return np.rint
        case "iota":
            return lambda: np.indices((*shape, 1), dtype)[params["dimension"]]
        case "reshape" | "squeeze" if name == "squeeze" or params["dimensions"] is None:
            return lambda x: x.reshape(shape + x.shape[-1:])
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], shapes[0], strict=True))
            spread = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
            if spread == shape:
                return lambda x: x.reshape(shape + x.shape[-1:])
            return lambda x: np.broadcast_to(x.reshape(spread + x.shape[-1:]), shape + x.shape[-1:])
        case "transpose":
            return operator.methodcaller("transpose", *params["permutation"], len(shape))
        case "rev":
            return functools.partial(np.flip, axis=tuple(params["dimensions"]))
        case "slice":
            ends = params["start_indices"], params["limit_indices"]
            return operator.itemgetter(
                tuple(map(slice, *ends, params["strides"] or [1] * len(shape)))
            )
        case "split" | "unstack":
            part = _runs(params["sizes"])[k] if name == "split" else k
            return operator.itemgetter(_along(params["axis"], part))
        case "concatenate":
            parts = _runs([own[params["dimension"]] for own in shapes])
            return _placed(shape, dtype, [_along(params["dimension"], own) for own in parts])
        case "stack":
            return _placed(shape, dtype, [_along(params["axis"], i) for i in range(len(shapes))])
        case "pad" if np.min(config := params["padding_config"], initial=0) >= 0:
            inner = tuple(slice(low, -high or None, gap + 1) for low, high, gap in config)
            place = _placed(shape, dtype, [(), inner])
            return lambda x, filling: place(filling, x)
        case "dot_general":
            return _product(shape, dtype, shapes, params["dimension_numbers"])
        case "gather" if params["mode"].name in ("CLIP", "PROMISE_IN_BOUNDS"):
            return _gather(shape, params["dimension_numbers"], params["slice_sizes"])
        case "dynamic_slice" if axes := tuple(range(len(shape))):
            gather = _gather(shape, lax.GatherDimensionNumbers(axes, (), axes), shape)
            return lambda x, *starts: gather(x, np.stack(np.broadcast_arrays(*starts)))
    return None


def _power(y: int, x: np.ndarray) -> np.ndarray:
    """By products, which are many times faster than NumPy's power."""
    if y < 2:
        return x if y == 1 else np.ones_like(x) if y == 0 else 1 / _power(-y, x)
    square = np.square(_power(y // 2, x))
    return square * x if y % 2 else square


def _whole(limits: np.iinfo, x: np.ndarray) -> np.ndarray:
    """As XLA converts: to the nearest limit if it does not fit, and NaN to zero."""
    inside = np.nan_to_num(x).clip(limits.min).astype(limits.dtype)
    return np.asarray(np.where(x >= limits.max, limits.max, inside))


def _complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    found = np.empty(np.broadcast(real, imag).shape, np.result_type(real, 1j))
    found.real, found.imag = real, imag  # since 1j * inf has no real part
    return found


def _runs(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum([0, *sizes]).tolist()
    return list(map(slice, ends, ends[1:]))


def _along(axis: int, part: int | slice) -> tuple[int | slice, ...]:
    return *[slice(None)] * axis, part


def _placed(shape: Shape, dtype: np.dtype, places: Sequence[tuple[int | slice, ...]]) -> Rule:
    def place(*parts: np.ndarray) -> np.ndarray:
        whole = np.empty((*shape, max([part.shape[-1] for part in parts])), dtype)
        for where, part in zip(places, parts, strict=True):
            whole[where] = part
        return whole

    return place


def _product(shape: Shape, dtype: np.dtype, shapes: Sequence[Shape], numbers: Any) -> Rule:
    """Each factor becomes [batch, free, summed, point]. One that does not vary goes to BLAS."""
    layouts = []
    for own, summed, batch in zip(shapes, *numbers, strict=True):
        free = [axis for axis in range(len(own)) if axis not in (*summed, *batch)]
        sizes = tuple(math.prod(own[axis] for axis in axes) for axes in (batch, free, summed))
        layouts.append(((*batch, *free, *summed, len(own)), sizes))

    def product(*factors: np.ndarray) -> np.ndarray:
        a, b = (
            x.transpose(order).reshape(sizes + x.shape[-1:]).astype(dtype, copy=False)
            for x, (order, sizes) in zip(factors, layouts, strict=True)
        )
        if b.shape[-1] == 1:
            found = b[:, None, :, :, 0] @ a
        elif a.shape[-1] == 1:
            found = (a[:, None, :, :, 0] @ b).swapaxes(1, 2)
        else:
            found = np.einsum("bikp,bjkp->bijp", a, b)
        return np.asarray(found.reshape(shape + found.shape[-1:]))

    return product


def _gather(shape: Shape, numbers: lax.GatherDimensionNumbers, sizes: Shape) -> Rule:
    """XLA's gather, whose slices are moved to fit inside the array."""
    grid = np.indices((*shape, 1), sparse=True)
    batch = [axis for axis in range(len(shape)) if axis not in numbers.offset_dims]
    gone = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    kept = (axis for axis in range(len(sizes)) if axis not in gone)
    follows = dict(zip(kept, numbers.offset_dims, strict=True))  # an axis of the result
    paired = (batch[axis] for axis in numbers.start_indices_batching_dims)
    follows.update(zip(numbers.operand_batching_dims, paired, strict=True))

    def gather(x: np.ndarray, starts: np.ndarray) -> np.ndarray:
        index = [grid[follows[axis]] if axis in follows else grid[-1] for axis in range(len(sizes))]
        for k, axis in enumerate(numbers.start_index_map):
            start = np.expand_dims(starts[..., k, :], numbers.offset_dims)
            index[axis] = index[axis] + start.clip(0, x.shape[axis] - sizes[axis]).astype(int)
        if starts.shape[-1] == 1:
            found = x[tuple(own[..., 0] for own in index)]
        else:
            found = x[*index, np.arange(x.shape[-1])]
        return np.broadcast_to(found, shape + found.shape[-1:])

    return gather
