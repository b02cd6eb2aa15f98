"""References in the plane by the method of fundamental solutions. Points are complex numbers.

Sums of sources outside the domain solve the homogeneous equation exactly. By the maximum
principle, their misfit on the boundary then bounds the error inside.
"""

import numpy as np


def fitted(kernel, corners, discs, outer, inner, accuracy):
    """The sum of `kernel(distance)` that is `outer(z)` on a polygon and `inner(z)` on the discs.

    The corners run anticlockwise; a disc is a centre and a radius.
    """
    corners = np.asarray(corners, complex)
    edges = np.roll(corners, -1) - corners
    bisectors = -1j * (edges / abs(edges) + np.roll(edges / abs(edges), 1))
    reach = abs(edges).min() / 4
    # Sources crowd to each corner, to follow its singularity, and line the edges and the discs.
    crowd = reach * np.exp(-2.4 * (np.sqrt(110) - np.sqrt(np.arange(1, 111))))
    sources = [corners + bisectors * side * crowd[:, None] for side in np.exp([-0.3j, 0.3j])]
    sources += [
        corners + edges * np.linspace(0.02, 0.98, 40)[:, None] - 1j * reach * edges / abs(edges)
    ]
    sources += [centre + 0.6 * radius * _circle(48) for centre, radius in discs]
    sources = np.concatenate([each.ravel() for each in sources])

    def boundary(count):
        shares = np.r_[np.linspace(0, 1, count), (1 + np.tanh(np.linspace(-13, 13, 3 * count))) / 2]
        wall = (corners + edges * shares[:, None]).ravel()
        holes = np.ravel([centre + radius * _circle(count) for centre, radius in discs])
        return np.r_[wall, holes], np.r_[outer(wall), inner(holes)]

    points, values = boundary(160)
    strengths = np.linalg.lstsq(kernel(abs(points[:, None] - sources)), values, rcond=1e-14)[0]

    def field(z):
        chunks = np.array_split(np.ravel(z), 1 + np.size(z) // 2000)
        sums = [kernel(abs(chunk[:, None] - sources)) @ strengths for chunk in chunks]
        return np.concatenate(sums).reshape(np.shape(z))

    points, values = boundary(417)
    if (misfit := abs(field(points) - values).max()) > accuracy:
        raise RuntimeError(f"The reference is only good to {misfit:.1e}.")
    return field


def _circle(count):
    return np.exp(2j * np.pi * np.arange(count) / count)
