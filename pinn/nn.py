"""Networks for `solve(network=...)`.

`MLP`, `Siren`, `FourierFeatures` and `PirateNet` describe an architecture. They are factories,
called as `(in_size, out_size, key)`, so `solve` can size them and build periodicity in. `Local`
asks for small networks on an adaptive tree of boxes.
"""

from .spaces.architectures import MLP, FourierFeatures, PirateNet, Siren
from .spaces.local import Local
from .spaces.wrappers import Physical

__all__ = ["MLP", "FourierFeatures", "Local", "Physical", "PirateNet", "Siren"]
