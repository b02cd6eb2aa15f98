"""The version of the package."""

import functools
import importlib.metadata


@functools.cache
def version() -> str:
    try:
        return importlib.metadata.version("pinn")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"
