"""The bytes of a file: a header, a JSON text, raw arrays, and a checksum of them all."""

import contextlib
import hashlib
import json
import os
import stat
import struct
from collections.abc import Sequence
from typing import Any

from ...core.atomic import replacing
from ...core.errors import ProblemError

Path = str | os.PathLike[str]

FORMAT = 6
# As in PNG, the odd bytes show at once if a file was passed on as text.
MAGIC = {"solution": b"\x89pinnSOL\r\n\x1a\n", "checkpoint": b"\x89pinnCKP\r\n\x1a\n"}
HEADER = struct.Struct("<12sIQQ")  # the magic, the format, and the lengths of the text and the data
DIGEST = hashlib.sha256().digest_size
MOST_TEXT, MOST_DATA = 2**23, 2**31  # bytes


def write(path: Path, kind: str, tree: Any, blocks: Sequence[bytes]) -> None:
    """Whatever stops this, the path holds either its old contents or all of the new."""
    text = json.dumps(tree, allow_nan=False, separators=(",", ":")).encode()
    size = sum(map(len, blocks))
    if len(text) > MOST_TEXT or size > MOST_DATA:
        raise ProblemError(f"cannot write {path}: {_excess(len(text), size)}.")
    digest = hashlib.sha256()
    with replacing(_checked(path)) as draft, open(draft, "wb") as file:
        for piece in (HEADER.pack(MAGIC[kind], FORMAT, len(text), size), text, *blocks):
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def check_path(path: Path) -> None:
    """Refuse a path that `write` could not write to, and leave it as it was."""
    with contextlib.suppress(_Abandoned), replacing(_checked(path)):
        raise _Abandoned


class _Abandoned(Exception):
    pass


def read(path: Path, kind: str) -> tuple[Any, bytes]:
    """The parsed text and the data. A checkpoint serves as a solution too."""
    try:
        if not stat.S_ISREG((status := os.stat(_checked(path))).st_mode):
            raise OSError(0, "it is not a plain file")
        with open(path, "rb") as file:
            header = file.read(HEADER.size)
            is_checkpoint = header.startswith(MAGIC["checkpoint"])
            lengths = _lengths(
                path, "checkpoint" if is_checkpoint else kind, header, status.st_size
            )
            text, data, expected = (file.read(length) for length in (*lengths, DIGEST))
    except OSError as error:
        raise ProblemError(f"cannot read {path}: {error.strerror}.") from None
    digest = hashlib.sha256(header + text)
    digest.update(data)
    if digest.digest() != expected:
        raise damaged(path, "its checksum does not match, so it was altered after it was written")
    try:
        tree = json.loads(text.decode())
    except RecursionError:
        raise damaged(path, "it is nested too deeply") from None
    except ValueError as error:
        raise damaged(path, f"its text is not JSON ({error})") from None
    if is_checkpoint and not (isinstance(tree, dict) and "solution" in tree):
        raise damaged(path, "its parts are not a checkpoint's")
    return tree["solution"] if is_checkpoint and kind == "solution" else tree, data


def damaged(path: Path, cause: str) -> ProblemError:
    return ProblemError(f"{path} is damaged: {cause}. Copy it again, or write it afresh.")


def _lengths(path: Path, kind: str, header: bytes, size: int) -> tuple[int, int]:
    """Of the text and the data, once the header is found to be in order."""
    magic = MAGIC[kind]
    if not header:
        raise damaged(path, "it is empty")
    if not magic.startswith(header[: len(magic)]):
        if header.startswith(MAGIC["solution"]):
            raise ProblemError(
                f"{path} is a solution, not a checkpoint. Go on from it with "
                "solve(problem, start=pinn.load(path)), and give the checkpoint another path."
            )
        if any(each[1:8] in header for each in MAGIC.values()):
            raise damaged(path, "it was converted as text, though it is binary")
        raise ProblemError(f"{path} is not a {kind} that pinn wrote. Name another file.")
    if len(header) < HEADER.size:
        raise damaged(path, f"it is truncated, to {size} bytes")
    _, version, text, data = HEADER.unpack(header)
    if version > FORMAT:
        raise ProblemError(
            f"{path} has format {version}, and this version of pinn reads formats up to {FORMAT}. "
            "Upgrade pinn."
        )
    if text > MOST_TEXT or data > MOST_DATA:
        raise ProblemError(f"{path} is too large: {_excess(text, data)}.")
    if size != (expected := HEADER.size + text + data + DIGEST):
        fault = "is truncated" if size < expected else "runs past its end"
        raise damaged(path, f"it {fault}, with {size:,} bytes in place of {expected:,}")
    return text, data


def _excess(text: int, data: int) -> str:
    what, size, most = ("text", text, MOST_TEXT) if text > MOST_TEXT else ("data", data, MOST_DATA)
    return f"it has {size:,} bytes of {what}, past the limit of {most:,}"


def _checked(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise ProblemError(f"{path!r} is not a path. Name a file, such as 'run.pinn'.")
    return path
