"""Types for arrays."""

from typing import TypeAlias

import jax
import numpy as np

Array: TypeAlias = np.ndarray | jax.Array  # on the host or on a device
