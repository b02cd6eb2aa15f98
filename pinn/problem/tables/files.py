"""Opening a file of numbers, whose kind is told by its first bytes."""

import contextlib
import io
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.errors import ProblemError, require_count
from .arrays import Arrays
from .columns import MOST_BYTES
from .sheet import Sheet
from .text import Text

MAT_NUMBERS = ("double", "single", "logical", "int", "uint")


@contextlib.contextmanager
def about(label: str | None) -> Iterator[None]:
    """Name the file in whatever is refused."""
    try:
        yield
    except ProblemError as error:
        raise ProblemError(f"{label}: {error}" if label else str(error)) from error.__cause__


def read(
    path: Any, decimal: str | None = None, every: int = 1, axes: Sequence[str] | None = None
) -> Sheet:
    if not isinstance(path, str | os.PathLike):
        raise ProblemError(f"The path must be a string or a Path, not a {type(path).__name__}.")
    with about(str(path)):
        require_count("every", every)
        if decimal not in (None, ".", ","):
            raise ProblemError(f"decimal must be '.' or ',', not {decimal!r}.")
        if not isinstance(axes, list | tuple | None):
            raise ProblemError(f"axes must list coordinates, as in ('x', 't'), not {axes!r}.")
        try:
            with open(os.path.expanduser(path), "rb") as file:
                _check_size(os.fstat(file.fileno()).st_size)
                content = file.read(MOST_BYTES + 1)  # a pipe states no size
        except OSError as error:
            raise ProblemError(f"it cannot be read ({error.strerror}). Check the path.") from None
        _check_size(len(content))
        if content.startswith(b"PK\3\4"):
            unpack = _npz
        elif content.startswith(b"MATLAB") and content[126:128] in (b"IM", b"MI"):
            unpack = _mat
        else:
            return Text(content, decimal, every)
        try:
            arrays = unpack(content)
        except ProblemError:
            raise
        except Exception as error:  # damage surfaces as almost any kind
            raise ProblemError(f"it is damaged ({error}). Save or copy it again.") from error
        if not arrays:
            raise ProblemError(
                "it holds no arrays of numbers. Save each column as an array of its own, and not "
                "in a struct, a table or a Python object. Save a spreadsheet as CSV."
            )
        return Arrays(arrays.items(), every, axes)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ProblemError(
            f"it takes {size / 1e6:,.0f} MB, past the limit of {MOST_BYTES / 1e6:,.0f} MB. Save "
            "only the rows and columns that you need."
        )


def _npz(content: bytes) -> dict[str, np.ndarray]:
    arrays = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        _check_size(sum(member.file_size for member in members))  # zipfile reads no more than this
        for member in members:
            with archive.open(member) as file:
                try:
                    arrays[member.filename[:-4]] = np.lib.format.read_array(
                        file, allow_pickle=False
                    )
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    arrays[member.filename[:-4]] = np.array("pickled")  # refused if it is used
    return arrays


def _mat(content: bytes) -> dict[str, np.ndarray]:
    import scipy.io  # slow to import, and seldom needed

    if scipy.io.matlab.matfile_version(io.BytesIO(content))[0] == 2:
        raise ProblemError("it is a MATLAB v7.3 file. Save it again with save(name, '-v7').")
    listed = scipy.io.whosmat(io.BytesIO(content))
    shapes = [(name, shape) for name, shape, kind in listed if kind.startswith(MAT_NUMBERS)]
    _check_size(8 * sum(math.prod(shape) for _, shape in shapes))
    arrays = scipy.io.loadmat(io.BytesIO(content), variable_names=[name for name, _ in shapes])
    return {name: arrays[name] for name, _ in shapes}
