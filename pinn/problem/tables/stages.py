"""COMSOL's columns by time, such as `u (K) @ t=0.2`, stacked into one column beside a column t."""

from collections.abc import Collection, Mapping

import numpy as np

from ...core.errors import ProblemError
from .columns import MOST_ROWS, Column
from .headers import bare, settings
from .sheet import Picks, Sheet, Taken, too_many


def stacked(sheet: Sheet, given: Mapping[str, object], coordinates: Collection[str]) -> Sheet:
    """The sheet itself, unless a coordinate is to be found only after the @ of its headers."""
    named = {name for header in sheet.headers for name in settings(header)}
    named -= set(map(bare, sheet.headers))
    picks = (given.get(name, name) for name in coordinates)
    along = [pick for pick in picks if isinstance(pick, str) and pick in named]
    return _Stages(sheet, along, given.values()) if along else sheet


class _Stages(Sheet):
    def __init__(self, sheet: Sheet, along: list[str], given: Collection[object]) -> None:
        self._sheet, self._along, self.notes = sheet, along, sheet.notes
        # For each new column: the old one by stage, or under () if it is the same at all stages.
        groups: dict[str, dict[tuple[float, ...], list[int]]] = {}
        self._units: dict[str, set[str]] = {name: set() for name in along}
        for i, header in enumerate(sheet.headers):
            found = settings(header)
            stage = tuple(found[name][0] for name in along) if set(along) <= set(found) else ()
            is_whole = not stage or any(isinstance(p, str) and p == header for p in given)
            name = header if is_whole else header.partition("@")[0].strip()
            groups.setdefault(name, {}).setdefault(stage, []).append(i)
            for each in along if stage else ():
                self._units[each].add(found[each][1])
        self.headers = [*groups, *along]
        self._groups = list(groups.values())

    def take(self, picks: Picks, sizes: Mapping[str, int], coordinates: Collection[str]) -> Taken:
        count = len(self._groups)
        used = {i for each in picks.values() for i in each if isinstance(i, int) and i < count}
        stages = sorted({stage for i in used for stage in self._groups[i] if stage})
        sources = {(i, stage): self._source(i, stage) for i in used for stage in stages}
        old: Picks = {str(k): [k] for k in sources.values() if k is not None}
        if not old:
            raise ProblemError("no column with an @ gives a field. Pick one, as in u='T'.")
        taken, place = self._sheet.take(old, {}, ())
        rows = len(next(iter(taken.values()))[0].values)
        if rows * len(stages) > MOST_ROWS:
            raise too_many(rows * len(stages), self._sheet.every)

        def column(pick: int | float) -> Column:
            if not isinstance(pick, int):
                return Column(np.full((rows * len(stages), 1), pick), None)
            if pick >= count:
                name = self._along[pick - count]
                unit, *others = sorted(self._units[name])
                if others:
                    raise ProblemError(f"its headers give {name} in two units. Export it in one.")
                values = np.repeat([stage[pick - count] for stage in stages], rows)
                return Column(values[:, None], name, unit)
            parts = [taken.get(str(sources[pick, stage]), [None])[0] for stage in stages]
            gap = np.full((rows, 1), np.nan)
            values = np.vstack([part.values if part else gap for part in parts])
            return next(filter(None, parts))._replace(values=values, header=self.headers[pick])

        def stage_of(row: int) -> str:
            pairs = zip(self._along, stages[row // rows], strict=True)
            return ", ".join(f"{name}={value:g}" for name, value in pairs)

        columns = {key: [*map(column, each)] for key, each in picks.items()}
        return columns, lambda row: f"{place(row % rows)} at {stage_of(row)}"

    def _source(self, i: int, stage: tuple[float, ...]) -> int | None:
        found = self._groups[i].get(stage) or self._groups[i].get((), [])
        if len(found) > 1:
            shown = " and ".join(repr(self._sheet.headers[k]) for k in found[:2])
            raise ProblemError(
                f"the columns {shown} give one name at one {', '.join(self._along)}. Export one "
                "case at a time, or pick a column by its whole header."
            )
        return found[0] if found else None
