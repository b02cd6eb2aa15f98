"""The arrays in the files of NumPy and MATLAB. Nothing is unpickled."""

import io
import math
import zipfile
from typing import IO

import numpy as np

from ...core.errors import ProblemError
from .columns import check_size

MAT_NUMBERS = ("double", "single", "logical", "int", "uint")


def npy(file: IO[bytes], name: str = "") -> dict[str, np.ndarray]:
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return {name: np.array("pickled")} if name else {}  # refused if it is used
    return {field: array[field] for field in array.dtype.names or ()} or {name: array}


def npz(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for member in (name for name in archive.namelist() if name.endswith(".npy")):
        with archive.open(member) as file:
            found = npy(file, member[:-4])
        # An array's own name goes before that of another array's field.
        arrays = arrays | found if member[:-4] in found else found | arrays
    return arrays


def mat(content: bytes) -> dict[str, np.ndarray]:
    from scipy.io import matlab  # slow to import, and seldom needed

    if matlab.matfile_version(io.BytesIO(content))[0] == 2:
        raise ProblemError("it is a MATLAB v7.3 file. Save it again with save(name, '-v7').")
    arrays, size = {}, 0
    # One variable at a time, since SciPy cannot list a file that holds an object.
    for name, file in matlab.varmats_from_mat(io.BytesIO(content)):
        try:
            ((_, shape, kind),) = matlab.whosmat(file)
        except TypeError:  # a string, a datetime, a table: objects state no shape
            continue
        if name and kind.startswith(MAT_NUMBERS):  # the insides of objects have no name
            size += 8 * math.prod(shape)
            check_size(size)
            arrays[name] = matlab.loadmat(file)[name]
    return arrays
