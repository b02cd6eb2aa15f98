"""Reading the points and cells of a mesh file, and their named groups."""

import codecs
import pathlib
import re

import numpy as np

from ...core.errors import ProblemError
from ..elements import Block
from .gmsh import read_gmsh
from .libraries import read_polydata, read_with_meshio
from .stl import read_stl

MOST_BYTES = 2**28


def read(path: pathlib.Path) -> tuple[np.ndarray, list[Block]]:
    if not path.is_file():
        raise ProblemError("there is no such file. Check the path.")
    if not 0 < (size := path.stat().st_size) <= MOST_BYTES:
        raise ProblemError(
            f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}. Export a coarser mesh: only "
            "its outline matters."
            if size
            else "the file is empty. Export it again."
        )
    if path.suffix.lower() == ".stl":
        return read_stl(path.read_bytes())
    with path.open("rb") as file:
        start = file.read(1024).removeprefix(codecs.BOM_UTF8)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ProblemError("it is UTF-16 text. Save it as ASCII or UTF-8.")
    if re.search(rb"\$MeshFormat\s+4\.0\s", start):  # as meshio alone writes it
        return read_with_meshio(path)
    if re.search(rb"(?m)^\s*\$(MeshFormat|Comments|NOD)\b", start):
        return read_gmsh(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    if re.search(rb"""<VTKFile[^>]*type=["']PolyData""", start):
        return read_polydata(path, is_xml=True)
    if re.search(rb"(?im)^\s*DATASET\s+POLYDATA", start):
        return read_polydata(path, is_xml=False)
    return read_with_meshio(path)
