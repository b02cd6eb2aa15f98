"""Gmsh's MSH files, of versions 2 and 4.1.

meshio's reader loses groups: it keeps one for each entity and one for each name, and takes the
sign of a tag as part of it. Gmsh's own needs OpenGL, and runs the scripts that it finds in files.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.errors import ProblemError
from ..elements import KINDS, Block, node_count

# The element types by rising order: the complete ones, and those with nodes on their edges alone.
NUMBERS = {
    "vertex": ([15], []),
    "line": ([1, 8, 26, 27, 28, *range(62, 67)], []),
    "triangle": ([2, 9, 21, 23, 25, *range(42, 47)], [2, 9, 20, 22, 24, *range(52, 57)]),
    "quad": ([3, 10, 36, 37, 38, *range(47, 52)], [3, 16, 39, 40, 41, *range(57, 62)]),
    "tetra": ([4, 11, 29, 30, 31, *range(71, 76)], [4, 11, 137, 32, 33, *range(79, 84)]),
    "hexahedron": ([5, 12, *range(92, 99)], [5, 17, *range(99, 106)]),
    "wedge": ([6, 13, 90, 91, *range(106, 111)], [6, 18, *range(111, 118)]),
    "pyramid": ([7, 14, *range(118, 125)], [7, 19, *range(125, 132)]),
}
TYPES = {
    number: (kind, order, node_count(kind, order, is_complete))
    for kind, lists in NUMBERS.items()
    for is_complete, numbers in zip((True, False), lists, strict=True)
    for order, number in enumerate(numbers, 1)
}
ADVICE = "Export it again, with Mesh.MshFileVersion = 4.1."


class Entity(NamedTuple):
    physical: list[int]
    partitions: list[int]


Entities = dict[tuple[int, int], Entity]  # by dimension and tag


class Elements(NamedTuple):
    type: int
    nodes: np.ndarray  # [element, node]: their tags
    groups: dict[int, np.ndarray]  # the rows of each physical tag


class Numbers:
    """Those of one section, in text or in binary, to be taken in turn."""

    def __init__(self, body: bytes, size: int | None) -> None:
        """size: the bytes of a size_t, or None for text."""
        self.is_text, self._size = size is None, size
        self._rest = np.fromstring(body, sep=" ") if self.is_text else np.frombuffer(body, "u1")

    def _take(self, count: int, dtype: str) -> np.ndarray:
        length = count * (1 if self.is_text else np.dtype(dtype).itemsize)
        if not 0 <= length <= len(self._rest):
            raise ValueError("a section holds less than it announces")
        taken, self._rest = self._rest[:length], self._rest[length:]
        return taken if self.is_text else taken.view(dtype)

    def doubles(self, count: int) -> np.ndarray:
        return self._take(count, "<f8")

    def ints(self, count: int) -> list[int]:
        return _whole(self._take(count, "<i4")).tolist()

    def sizes(self, count: int) -> np.ndarray:
        return _whole(self._take(count, f"<u{self._size}"))

    def size(self) -> int:
        return int(self.sizes(1)[0])

    def finish(self) -> None:
        if len(self._rest) > (0 if self.is_text else 2):  # binary data ends with a line break
            raise ValueError("a section holds more than it announces")


def read_gmsh(content: bytes) -> tuple[np.ndarray, list[Block]]:
    if b"\n" not in content:  # text with the other line break, since binary files have this one
        content = content.replace(b"\r", b"\n")
    try:
        return _read(list(_sections(content)))
    except ProblemError:
        raise
    except (ValueError, IndexError) as error:
        raise ProblemError(f"it is damaged ({error}). Export it again.") from error


def _sections(content: bytes) -> Iterator[tuple[str, bytes]]:
    heading, place = re.compile(rb"\$(\w+)[ \t\r]*\n?"), 0
    while found := heading.search(content, place):
        if found[1] == b"NOD":
            raise ProblemError(f"it is in version 1 of Gmsh's format. {ADVICE}")
        if (end := content.find(closing := b"$End" + found[1], found.end())) < 0:
            raise ProblemError(f"it is truncated: it has no {closing.decode()}. Export it again.")
        yield found[1].decode(), content[found.end() : end]
        place = end + len(closing)


def _read(sections: list[tuple[str, bytes]]) -> tuple[np.ndarray, list[Block]]:
    is_old, size = _format(dict(sections).get("MeshFormat", b""))
    names: dict[tuple[int, int], str] = {}
    entities: Entities = {}
    nodes: list[tuple[np.ndarray, np.ndarray]] = []
    elements: list[Elements] = []
    for section, body in sections:
        if section == "PhysicalNames":
            names |= _names(body.decode("utf-8", "replace"))
        elif section in ("Entities", "PartitionedEntities"):
            entities |= _entities(Numbers(body, size), section != "Entities")
        elif section == "ParametricNodes":
            raise ProblemError(f"it has parametric nodes in version 2 of Gmsh's format. {ADVICE}")
        elif section == "Nodes":
            nodes += [_old_nodes(body, size)] if is_old else _nodes(Numbers(body, size))
        elif section == "Elements":
            elements += (
                _old_elements(body, size) if is_old else _elements(Numbers(body, size), entities)
            )
    if not nodes:
        return np.zeros((0, 3)), []
    tags, points = map(np.concatenate, zip(*nodes, strict=True))
    tags, firsts = np.unique(tags, return_index=True)
    return points[firsts], [_block(each, tags, names) for each in elements]


def _format(body: bytes) -> tuple[bool, int | None]:
    """Whether it is version 2, and in binary the bytes of a size_t."""
    line, _, one = body.lstrip().partition(b"\n")
    if len(words := line.decode().split()) != 3:
        raise ValueError("it has no version, file type and data size in $MeshFormat")
    version, is_binary = float(words[0]), int(words[1])
    if not (2 <= version < 3 or version == 4.1):
        raise ProblemError(f"it is in version {version:g} of Gmsh's format. {ADVICE}")
    if is_binary and (words[2] not in ("4", "8") or not one.startswith(b"\1\0\0\0")):
        raise ProblemError("its binary numbers are another machine's. Export it as text.")
    return version < 3, int(words[2]) if is_binary else None


def _names(text: str) -> dict[tuple[int, int], str]:
    count, *lines = filter(None, map(str.strip, text.split("\n")))
    rows = [re.fullmatch(r'(\d)\s+-?(\d+)\s+"?(.*?)"?', line) for line in lines]
    if not all(rows) or len(rows) != int(count):
        raise ValueError(f"$PhysicalNames does not list {count} dimensions, tags and names")
    return {(int(row[1]), int(row[2])): row[3] for row in rows if row}


def _entities(numbers: Numbers, is_partitioned: bool) -> Entities:
    entities = {}
    if is_partitioned:
        numbers.size()  # partitions
        numbers.ints(2 * numbers.size())  # ghost entities
    for dimension, count in enumerate(numbers.sizes(4)):
        for _ in range(count):
            (tag,), parent, partitions = numbers.ints(1), dimension, []
            if is_partitioned:
                parent, _ = numbers.ints(2)
                partitions = numbers.ints(numbers.size())
            numbers.doubles(6 if dimension else 3)
            physical = numbers.ints(numbers.size())
            # A cut between partitions has the tags of what it cuts, which is of another dimension.
            entities[dimension, tag] = Entity(physical if parent == dimension else [], partitions)
            if dimension:
                numbers.ints(numbers.size())
    numbers.finish()
    return entities


def _nodes(numbers: Numbers) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for _ in range(numbers.sizes(4)[0]):
        dimension, _, is_parametric = numbers.ints(3)
        tags, width = numbers.sizes(numbers.size()), 3 + dimension * is_parametric
        yield tags, numbers.doubles(len(tags) * width).reshape(-1, width)[:, :3]
    numbers.finish()


def _elements(numbers: Numbers, entities: Entities) -> Iterator[Elements]:
    present: set[int] = set()
    for _ in range(numbers.sizes(4)[0]):
        (dimension, entity, number), count = numbers.ints(3), numbers.size()
        width = 1 + _type(number)[2]
        nodes = numbers.sizes(count * width).reshape(-1, width)[:, 1:]
        tags, partitions = entities.get((dimension, entity), Entity([], []))
        present.update(partitions if len(partitions) == 1 else ())
        yield Elements(number, nodes, dict.fromkeys(tags, np.arange(count)))
    numbers.finish()
    every = {partition for entity in entities.values() for partition in entity.partitions}
    if len(present) == 1 < len(every):
        raise ProblemError(
            f"it holds only partition {present.pop()} of {len(every)}. Export the mesh as one "
            "file, with Mesh.PartitionSplitMeshFiles = 0."
        )


def _old_nodes(body: bytes, size: int | None) -> tuple[np.ndarray, np.ndarray]:
    count, _, rest = body.lstrip().partition(b"\n")
    if size:
        rows = np.frombuffer(rest, [("tag", "<i4"), ("point", "<f8", 3)], int(count))
        return rows["tag"], rows["point"]
    numbers = Numbers(rest, None)
    table = numbers.doubles(4 * int(count)).reshape(-1, 4)
    numbers.finish()
    return _whole(table[:, 0]), table[:, 1:]


def _old_elements(body: bytes, size: int | None) -> Iterator[Elements]:
    """Each has a type and a number of tags: in text on its own line, in binary before a run."""
    count, _, rest = body.lstrip().partition(b"\n")
    flat = np.frombuffer(rest, "<i4", len(rest) // 4) if size else np.fromstring(rest, int, sep=" ")
    starts: dict[tuple[int, int], list[int]] = {}  # of the tags, which the nodes follow
    values, place = flat.astype(int).data, 0
    while place < len(values):
        if size:
            number, run, tags = values[place : place + 3]
        else:
            (number, tags), run = values[place + 1 : place + 3], 1
        width, lead = tags + _type(number)[2], 1 if size else 0
        first, place = place + 3 + lead, place + 3 + run * (width + lead)
        if run < 1 or tags < 0 or place > len(values):
            raise ValueError("an element lacks some of its numbers")
        starts.setdefault((number, tags), []).extend(range(first, place, width + lead))
    if (found := sum(map(len, starts.values()))) != int(count):
        raise ValueError(f"it announces {int(count):,} elements, and holds {found:,}")
    for (number, tags), own in starts.items():
        rows = flat[np.add.outer(own, np.arange(tags + _type(number)[2]))]
        physical = np.unique(rows[:, 0]).tolist() if tags else []
        groups = {tag: np.flatnonzero(rows[:, 0] == tag) for tag in physical if tag}
        yield Elements(number, rows[:, tags:], groups)


def _block(elements: Elements, tags: np.ndarray, names: dict[tuple[int, int], str]) -> Block:
    kind, order, _ = _type(elements.type)
    cells = np.searchsorted(tags[:-1], elements.nodes)
    for tag in elements.nodes[tags[cells] != elements.nodes][:1]:
        raise ValueError(f"an element has node {tag}, which is not listed")
    groups: dict[str, np.ndarray] = {}
    for tag, rows in elements.groups.items():
        # A negative tag says only that the entity is reversed in its group.
        name = names.get((KINDS[kind].dimension, abs(tag))) or str(abs(tag))
        groups[name] = np.union1d(groups[name], rows) if name in groups else rows
    return Block(kind, order, cells, groups)


def _type(number: int) -> tuple[str, int, int]:
    """The kind, the order and the number of nodes."""
    if number not in TYPES:
        raise ProblemError(f"it has elements of type {number}. Export triangles or tetrahedra.")
    return TYPES[number]


def _whole(values: np.ndarray) -> np.ndarray:
    if not ((np.abs(values) < 2**53) & (values == values.round())).all():
        raise ValueError("a tag or a count is no whole number")
    return values.astype(int)
