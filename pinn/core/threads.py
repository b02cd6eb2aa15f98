"""How many threads BLAS may use.

NumPy and SciPy each have a pool, and between small products the idle threads of one spin against
the other's. That can double the time of a solve that is made of many small products.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (so that its pool is loaded, and found)
from threadpoolctl import ThreadpoolController

_allowed: contextvars.ContextVar[int | None] = contextvars.ContextVar("allowed", default=None)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _pools().limit(limits=1) as limit:
        token = _allowed.set(limit.get_original_num_threads().get("blas"))
        try:
            yield
        finally:
            _allowed.reset(token)


def all_threads() -> contextlib.AbstractContextManager[object]:
    """For a large product inside `one_thread`."""
    return _pools().limit(limits=_allowed.get())


@functools.cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
