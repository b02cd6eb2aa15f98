"""Tecplot's ASCII files, with one point after another, rewritten as a table with tabs."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from ...core.errors import ProblemError

VARIABLES = re.compile(r"\s*VARIABLES\s*=", re.I)
ZONE = re.compile(r"\s*ZONE\b", re.I)
NUMBERS = re.compile(r"\s*(?:[+-]?\.?[0-9]|[+-]?(?:nan|inf)\b)", re.I)
OPTION = re.compile(r'(\w+)\s*=\s*("[^"]*"|\([^()]*\)|[^\s,]+)')
TIME = "SOLUTIONTIME"


def is_tecplot(lines: Sequence[str]) -> bool:
    return any(VARIABLES.match(line) for line in itertools.islice(lines, 100))


def as_table(lines: Sequence[str]) -> list[str]:
    """Each point stays on the line where it starts, so that messages name the right one."""
    top = next(i for i, line in enumerate(lines) if VARIABLES.match(line))
    more = itertools.takewhile(lambda line: line.lstrip().startswith('"'), lines[top + 1 :])
    listed = re.split(r"(?i)\bZONE\b", " ".join([lines[top].partition("=")[2], *more]))[0]
    names = ["".join(each) for each in re.findall(r""""([^"]*)"|'([^']*)'|([^\s,]+)""", listed)]
    starts = [top, *(i for i in range(top + 1, len(lines)) if ZONE.match(lines[i]))]
    table, times = [""] * len(lines), False
    for zone in itertools.starmap(range, itertools.pairwise([*starts, len(lines)])):
        words = (lines[i] for i in zone if not re.match(r"\s*#", lines[i]))
        heading = " ".join(itertools.takewhile(lambda line: not NUMBERS.match(line), words))
        options = {key.upper(): value.strip('"').upper() for key, value in OPTION.findall(heading)}
        times |= TIME in options
        for i, cells in _points(lines, zone, options, len(names)):
            table[i] = "\t".join([*cells, options.get(TIME, "")])
    table[top] = "\t".join([*names, TIME * times])
    return table


def _points(
    lines: Sequence[str], zone: range, options: dict[str, str], width: int
) -> Iterator[tuple[int, list[str]]]:
    where = f"the zone at line {zone.start + 1}"
    packing = options.get("DATAPACKING", options.get("F", "POINT"))
    if "BLOCK" in packing or {"VARSHARELIST", "PASSIVEVARLIST"} & set(options):
        raise ProblemError(
            f"{where} does not list every variable at each point. Export it with "
            "DATAPACKING=POINT, and without shared variables."
        )
    sizes = [int(options[key]) for key in "IJK" if options.get(key, "").isdigit()]
    nodes = options.get("NODES", options.get("N", ""))
    count = first = 0
    cells: list[str] = []
    for i in (i for i in zone if NUMBERS.match(lines[i])):
        if nodes.isdigit() and count == int(nodes):
            return  # the elements follow
        first = first if cells else i
        cells += lines[i].replace(",", " ").split()
        if len(cells) > width:
            raise ProblemError(
                f"line {i + 1} runs past the {width} variables of a point. Start each point on a "
                "new line, as DATAPACKING=POINT does."
            )
        if len(cells) == width:
            yield first, cells
            count, cells = count + 1, []
    stated = int(nodes) if nodes.isdigit() else math.prod(sizes) if sizes else 0
    if cells or count < stated:
        raise ProblemError(f"{where} is cut short after {count} point(s). Export it again.")
