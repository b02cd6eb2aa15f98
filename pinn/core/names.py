"""Which names a coordinate, a field or a parameter may take."""

import keyword
import unicodedata

from .errors import ProblemError

# Coordinates and fields are passed to constructors as keywords, beside these options.
RESERVED = (
    "normal",
    "name",
    "weight",
    "where",
    "exact",
    "noise",
    "fn",
    "decimal",
    "every",
    "axes",
    "values",
    "radius",
)


def check_name(kind: str, name: object) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ProblemError(
            f"{name!r} cannot name a {kind}: functions receive it as an argument, so it must be "
            "a Python identifier and not a keyword. Rename it."
        )
    if (read := unicodedata.normalize("NFKC", name)) != name:
        raise ProblemError(
            f"{name!r} cannot name a {kind}: in a function's arguments Python reads it as "
            f"{read!r} ({read!a}). Use that spelling."
        )
    reserved = RESERVED[:1] if kind == "parameter" else RESERVED
    if name in reserved and (kind, name) != ("Range", "radius"):  # which only a Ball takes
        raise ProblemError(
            f"{name!r} cannot name a {kind}: it is reserved ({', '.join(reserved)}). Rename it."
        )
