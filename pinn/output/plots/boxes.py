"""The boxes of local networks, drawn over a field."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ...spaces.local import mosaics
from ...spaces.model import Model
from .views import Cut


def outline_boxes(axes: Axes, model: Model, cut: Cut) -> None:
    """Those that the cut passes through. On a curve they are upright lines."""
    frames = np.concatenate([mosaic.frames for mosaic in mosaics(model)])
    is_met = (frames[:, 0] <= cut.point) & (cut.point <= frames[:, 1])
    frames = frames[np.delete(is_met, cut.free, axis=1).all(axis=1)][..., cut.free]
    if len(cut.free) == 1:
        lines = LineCollection([[(x, 0), (x, 1)] for x in np.unique(frames)])
        lines.set_transform(axes.get_xaxis_transform())
    else:
        around = frames[:, [0, 1, 1, 0, 0], 0], frames[:, [0, 0, 1, 1, 0], 1]
        lines = LineCollection(list(np.stack(around, axis=-1)))
    lines.set(color="0.15", linewidth=0.3, gid="boxes")
    axes.add_collection(lines, autolim=False)
