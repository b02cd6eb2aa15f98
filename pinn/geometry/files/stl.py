"""STL. meshio's reader cannot tell a file that is cut short, and drops the names of solids."""

import re

import numpy as np

from ...core.errors import ProblemError
from ..elements import Block

HEADER = 84
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")])


def read_stl(content: bytes) -> tuple[np.ndarray, list[Block]]:
    count = int.from_bytes(content[HEADER - 4 : HEADER], "little")
    present, extra = divmod(len(content) - HEADER, FACET.itemsize)
    groups: dict[str, np.ndarray] = {}
    # The header of a binary file may start with "solid" too, but text has no zero bytes.
    if (present, extra) == (count, 0) or (present >= 0 and b"\0" in content[80:1024]):
        if content.startswith((b"\xff\xfe", b"\xfe\xff")) and present != count:
            raise ProblemError("it is UTF-16 text. Save it as ASCII or UTF-8.")
        if present != count:
            raise ProblemError(
                f"its header announces {count:,} triangles, but it holds {present:,}, so it is "
                f"{'truncated' if present < count else 'damaged'}, or no STL file. Export it again."
            )
        points = np.frombuffer(content, FACET, count, HEADER)["corners"].reshape(-1, 3)
    else:
        points, groups = _text(content.decode("utf-8-sig", "replace"))
    return points, [Block("triangle", 1, np.arange(len(points)).reshape(-1, 3), groups)]


def _text(text: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    _, *pieces = re.split(r"(?i)(?:\A|(?<=[\r\n]))[ \t]*solid\b([^\r\n]*)", text)
    if not pieces:
        raise ProblemError("it is no STL file, in text or in binary, or it is truncated.")
    points, owners = [], []
    for name, body in zip(pieces[::2], map(str.lower, pieces[1::2]), strict=True):
        if (end := body.rfind("endsolid")) < 0:
            raise ProblemError("it is truncated: a solid has no 'endsolid'. Export it again.")
        words = re.findall(r"vertex\s+(\S+)\s+(\S+)\s+(\S+)", body[:end])
        if len(words) != 3 * body.count("endfacet", 0, end):
            raise ProblemError(
                "it is damaged: not every facet has three vertices. Export it again."
            )
        try:
            points.append(np.array(words, float).reshape(-1, 3))
        except ValueError as error:
            raise ProblemError(
                f"a vertex is not three numbers ({error}). Export it again."
            ) from None
        owners += [name.strip()] * (len(words) // 3)
    groups = {name: np.flatnonzero(np.array(owners) == name) for name in dict.fromkeys(owners)}
    return np.concatenate(points), {name: rows for name, rows in groups.items() if name}
