"""Conduction in a steel nut, read from an STL file in millimetres that this script writes.

The bore is held at the temperature that a hot spot on its axis would give. The rest is cooled by
air, whose temperature is chosen so that the same field is the exact solution.
"""

import pathlib
import tempfile

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import dn, laplacian

CONDUCTIVITY, TRANSFER = 45.0, 2000.0  # W/(m K) and W/(m² K)


def write_nut(path, bore=8.0, outside=15.0, height=12.0, sides=24):
    turns = 2 * np.pi * np.arange(sides + 1) / sides
    hexagon = outside * np.cos(np.pi / 6) / np.cos(turns % (np.pi / 3) - np.pi / 6)
    a, b, c, d = (
        np.column_stack([r * np.cos(turns), r * np.sin(turns), z + 0 * turns])
        for r, z in [(bore, 0), (hexagon, 0), (hexagon, height), (bore, height)]
    )
    lines = []
    for name, strips in {"bore": [(d, a)], "outside": [(a, b), (b, c), (c, d)]}.items():
        lines.append(f"solid {name}")
        for p, q in strips:
            for i in range(sides):
                for corners in [(p[i], p[i + 1], q[i + 1]), (p[i], q[i + 1], q[i])]:
                    vertices = [f"vertex {x:.9f} {y:.9f} {z:.9f}" for x, y, z in corners]
                    lines += ["facet normal 0 0 0", "outer loop", *vertices, "endloop", "endfacet"]
        lines.append(f"endsolid {name}")
    path.write_text("\n".join(lines))


with tempfile.TemporaryDirectory() as folder:
    write_nut(path := pathlib.Path(folder) / "nut.stl")
    nut = pinn.Mesh(path, scale=1e-3)


def temperature(x, y, z):
    return 293.15 + 0.8 / jnp.sqrt(x**2 + y**2 + (z - 0.004) ** 2)


def cooling(T, x, y, z):
    air = temperature(x, y, z) + CONDUCTIVITY / TRANSFER * dn(temperature(x, y, z))
    return CONDUCTIVITY * dn(T) + TRANSFER * (T - air)


problem = pinn.Problem(
    nut,
    fields=["T"],
    equations=[lambda T: CONDUCTIVITY * laplacian(T)],
    conditions=[pinn.Dirichlet("bore", T=temperature), pinn.Boundary("outside", cooling)],
)
tol = 1e-3


def reference(x, y, z):
    return {"T": temperature(x, y, z)}
