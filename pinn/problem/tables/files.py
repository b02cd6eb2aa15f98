"""Opening a file of numbers, whose kind is told by its first bytes."""

import contextlib
import gzip
import io
import json
import os
import zipfile
from collections.abc import Iterator

import numpy as np

from ...core.errors import ProblemError
from . import binary, tecplot, workbook
from .arrays import Arrays
from .columns import MOST_BYTES, check_size
from .sheet import Options, Sheet
from .text import Text

MOST_LINES = 10_000_000
LONGEST_LINE = 100_000


@contextlib.contextmanager
def about(label: str | None) -> Iterator[None]:
    """Name the file in whatever is refused."""
    try:
        yield
    except ProblemError as error:
        raise ProblemError(f"{label}: {error}" if label else str(error)) from error.__cause__


def read(path: str | os.PathLike[str], options: Options) -> Sheet:
    if not isinstance(path, str | os.PathLike):
        raise ProblemError(f"The path must be a string or a Path, not a {type(path).__name__}.")
    with about(str(path)):
        options.check()
        content = _content(path)
        with _damage():
            found = _unpacked(content, options.sheet)
        if isinstance(found, list):
            return Text(found, options, "\t", is_workbook=True)
        if found is None:
            lines = _lines(content)
            if tecplot.is_tecplot(lines):
                return Text(tecplot.as_table(lines), options, "\t")
            return Text(lines, options)
        if not found:
            raise ProblemError(
                "it holds no arrays of numbers. Save each column as an array of its own, and not "
                "in a struct, a table or a Python object. Save a spreadsheet as .xlsx or CSV."
            )
        return Arrays(found.items(), options)


def _content(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            check_size(os.fstat(file.fileno()).st_size)
            content = file.read(MOST_BYTES + 1)  # a pipe states no size
    except OSError as error:
        raise ProblemError(f"it cannot be read ({error.strerror}). Check the path.") from None
    check_size(len(content))
    if content.startswith(b"\x1f\x8b"):
        with _damage():
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MOST_BYTES + 1)
        check_size(len(content))
    return content


@contextlib.contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (ProblemError, ImportError):
        raise
    except Exception as error:  # damage surfaces as almost any kind
        raise ProblemError(f"it is damaged ({error}). Save or copy it again.") from error


def _unpacked(content: bytes, sheet: str | None) -> dict[str, np.ndarray] | list[str] | None:
    """Named arrays, the lines of a workbook's sheet, or None for text."""
    if content.startswith(b"\x93NUMPY"):
        return binary.npy(io.BytesIO(content))
    if content.startswith(b"MATLAB") and content[126:128] in (b"IM", b"MI"):
        return binary.mat(content)
    if not content.startswith(b"PK\3\4"):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # zipfile reads no more than a member's stated size.
        check_size(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" in archive.namelist():
            return workbook.as_table(content, sheet)
        return binary.npz(archive)


def _lines(content: bytes) -> list[str]:
    # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart. Other encodings agree on all the digits.
    text = content.decode(json.detect_encoding(content), "replace").rstrip("\0\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ProblemError(
            f"it is not a text table: line {line} has a NUL byte. Save it as CSV, .xlsx, .npz or "
            ".mat."
        )
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise ProblemError(f"it has more than {MOST_LINES:,} lines. Save a part of it.")
    lines = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if max(map(len, lines)) > LONGEST_LINE:
        raise ProblemError(
            f"a line has more than {LONGEST_LINE:,} characters. Put one observation on each line."
        )
    return lines
