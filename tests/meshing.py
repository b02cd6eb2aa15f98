"""Mesh files as Gmsh itself writes them."""

import platform

import pytest

if platform.machine() == "aarch64":
    pytest.importorskip("gmsh", reason="Gmsh has no wheel for Linux on Arm")
try:
    import gmsh
except OSError as error:
    raise ImportError(
        f"Gmsh lacks a library of the system ({error}). Install those that .ci/run names."
    ) from None


def meshed(path, script, size=1.0, order=1, partitions=0, **options):
    """From a .geo script, with options such as Binary=1."""
    (source := path.with_suffix(".geo")).write_text(script + "\n", "utf-8")
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    try:
        gmsh.option.setNumber("General.Terminal", 0)
        gmsh.open(str(source))
        for name, value in ({"MeshSizeMin": size, "MeshSizeMax": size} | options).items():
            gmsh.option.setNumber(f"Mesh.{name}", value)
        gmsh.model.mesh.generate(3)
        gmsh.model.mesh.setOrder(order)
        if partitions:
            gmsh.model.mesh.partition(partitions)
        gmsh.write(str(path))
    finally:
        gmsh.finalize()
    return path


def measure(region):
    return region.quadrature()[2].sum()
