"""A steel angle bracket with a hole, bolted to a wall and loaded at its tip, in SI units."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad

E, NU, FORCE = 210e9, 0.3, 2e3
SHEAR, LAME = E / (2 * (1 + NU)), E * NU / ((1 + NU) * (1 - 2 * NU))
LENGTH, WIDTH, HEIGHT, THICK, CENTRE, RADIUS = 0.08, 0.04, 0.05, 0.01, 0.045, 0.01
TRACTION = FORCE / (WIDTH * THICK)

arm = pinn.Box(x=(0, LENGTH), y=(0, WIDTH), z=(0, THICK), name="arm")
back = pinn.Box(x=(0, THICK), y=(0, WIDTH), z=(0, HEIGHT), name="back")
bracket = (arm | back) - pinn.Ball(x=CENTRE, y=WIDTH / 2, radius=RADIUS)


def stress(u):
    strain = (grad(u) + grad(u).T) / 2
    return 2 * SHEAR * strain + LAME * jnp.trace(strain) * jnp.eye(3)


def loaded(u, x, normal):
    is_tip = (normal[0] > 0.5) & (x > LENGTH - RADIUS)
    return stress(u) @ normal - jnp.where(is_tip, jnp.array([0, 0, -TRACTION]), 0)


problem = pinn.Problem(
    bracket,
    fields=[pinn.Field("u", shape=(3,))],
    equations=[lambda u: div(stress(u))],
    conditions=[
        pinn.Dirichlet(lambda x: x < 1e-9, u=0.0),
        pinn.Boundary(lambda x: x >= 1e-9, loaded),
    ],
)
tol = 1e-2


def reference(x, y, z, refinement=1):
    """On a half, by symmetry, with a mesh from Gmsh that is finer along the inner edge."""
    import gmsh
    import skfem

    from problems._elements import at, elasticity, nearest, solved

    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    shapes, half = gmsh.model.occ, WIDTH / 2
    boxes = [
        [(3, shapes.addBox(0, 0, 0, a, half, b))] for a, b in [(LENGTH, THICK), (THICK, HEIGHT)]
    ]
    hole = [(3, shapes.addCylinder(CENTRE, half, -THICK, 0, 0, 3 * THICK, RADIUS))]
    shapes.cut(shapes.fuse(*boxes)[0], hole)
    shapes.synchronize()

    def wanted(dimension, tag, x, y, z, _):
        to_edge = min(np.hypot(x - THICK, z - THICK), np.hypot(x, z) + THICK / 8)
        to_hole = np.hypot(x - CENTRE, y - half) - RADIUS
        return (
            3e-3 / refinement ** (1 / 3) * min(0.12 + to_edge / THICK, 0.5 + to_hole / THICK, 1.5)
        )

    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.model.mesh.setSizeCallback(wanted)
    gmsh.model.mesh.generate(3)
    tags, places, _ = gmsh.model.mesh.getNodes()
    cells = gmsh.model.mesh.getElementsByType(4)[1].reshape(-1, 4).astype(int) - 1
    gmsh.finalize()

    mesh = skfem.MeshTet(places.reshape(-1, 3)[np.argsort(tags)].T.copy(), cells.T.copy())
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP2()), intorder=2)
    tip = basis.boundary(lambda p: p[0] > LENGTH - 1e-9)
    load = skfem.LinearForm(lambda v, _: -TRACTION * v[2]).assemble(tip)
    wall, mirror = (
        basis.get_dofs(lambda p: p[0] < 1e-9),
        basis.get_dofs(lambda p: p[1] > half - 1e-9),
    )
    weights = solved(elasticity(basis, LAME, SHEAR)[0], load, np.r_[wall.all(), mirror.all("u^2")])
    points = np.array([x, half - np.abs(y - half), z])
    u, v, w = at(basis, weights, points, nearest(mesh, points))[0]
    return {"u": np.stack([u, v * np.sign(half - y), w], axis=1)}
