import gc
import os
import pathlib

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache

os.environ["PINN_CACHE"] = "0"  # here and in child processes, leave the user's cache alone
MAPS, MOST_MAPS = pathlib.Path("/proc/self/maps"), 25_000


@pytest.fixture(scope="session", autouse=True)
def compile_once(tmp_path_factory):
    """Most of the time goes to compiling, so tests and their child processes share the results.

    Each worker has its own folder, since JAX does not write its entries atomically.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    settings = {
        "jax_compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    compilation_cache.reset_cache()


@pytest.fixture(scope="module", autouse=True)
def release_programs():
    """Each compiled program maps memory, and XLA crashes at Linux's limit of 65,530 maps."""
    if MAPS.exists() and MAPS.read_text().count("\n") > MOST_MAPS:
        jax.clear_caches()
        gc.collect()
