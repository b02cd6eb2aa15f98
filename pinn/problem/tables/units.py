"""Units as headers spell them, measured by Pint."""

import functools
import math
import re
import unicodedata
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pint

FACTOR = re.compile(r"[x×*]?\s*(?:10(?:\^|\*\*|(?=-))|1[eE])([+-]?[0-9]{1,2})[\s*·]*")
# Numbers only as small exponents: Pint would work out 9^9^9.
SAFE = re.compile(r"(?:1(?=/|$))?(?:[^\W\d]|[°%/() ]|\*(?!\*)|\^-?[0-9](?:\.5)?(?![\s)]*\^))*")


class Scale(NamedTuple):
    """A value v in one unit is `factor * v + offset` in another."""

    factor: float = 1.0
    offset: float = 0.0

    @property
    def is_identity(self) -> bool:
        return math.isclose(self.factor, 1) and abs(self.offset) < 1e-9


def is_unit(text: str) -> bool:
    return bool(_meanings(text))


def scale(source: str, target: str) -> Scale | None:
    """None unless both are units of one kind of quantity."""
    if source == target:
        return Scale()
    for size, unit in _meanings(source):
        for other_size, other in _meanings(target):
            # Root units keep the radian. Without it, Pint makes 60 rpm into 2π Hz.
            if _registry().get_root_units(unit)[1] == _registry().get_root_units(other)[1]:
                zero, one, two = (_registry().convert(v * size, unit, other) for v in (0, 1, 2))
                if math.isclose(two - one, one - zero):  # which decibels are not
                    # Rounding undoes the cancellation in 274.15 - 273.15.
                    factor = float(f"{one - zero:.12g}") if zero else one
                    return Scale(factor / other_size, zero / other_size)
    return None


def differ(first: str, second: str) -> bool:
    """Whether both are units, and not the same. Brackets also hold remarks, as in `u (left)`."""
    if first == second or not (first and second and is_unit(first) and is_unit(second)):
        return False
    between = scale(first, second)
    return between is None or not between.is_identity


@functools.cache
def _registry() -> "pint.UnitRegistry":
    import pint  # slow to import, and seldom needed

    return pint.UnitRegistry()


@functools.lru_cache(maxsize=1000)
def _meanings(text: str) -> tuple[tuple[float, "pint.Unit"], ...]:
    """A power of ten and a unit, the literal meaning first: `C` is a coulomb, or else Celsius."""
    text = re.sub("(?<=10)(?=[⁰¹²³⁴⁵⁶⁷⁸⁹⁻])", "^", text.replace("º", "°").replace("˚", "°"))
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()
    size = 1.0
    if factor := FACTOR.match(text):
        size, text = 10.0 ** int(factor[1]), text[factor.end() :] or "1"
    spellings = [text, text.lower(), *["deg" + text] * (text in ("C", "F"))]
    units = (_parsed(_for_pint(each)) for each in dict.fromkeys(spellings) if 0 < len(each) < 60)
    return tuple((size, unit) for unit in units if unit is not None)


def _for_pint(text: str) -> str:
    degrees = r"(?i)(?:°|^\ufffd|\bdeg(?:rees?)?)[ _.]?([CFK])\b"
    text = re.sub(degrees, lambda found: "deg" + found[1].upper(), text)
    text = re.sub(r"[·⋅]|(?<=[^\W\d])\.(?=\w)", "*", text.replace("**", "^").rstrip("."))
    text = re.sub(r"(?<=[^\W\d])(?=-?[0-9]\b)", "^", text)  # m2, s-1
    return re.sub(r"/([^/()]+)$", r"/(\1)", text)  # engineers write W/m K for W/(m K)


def _parsed(text: str) -> "pint.Unit | None":
    if not SAFE.fullmatch(text):
        return None
    registry = _registry()
    try:
        return registry.parse_units(text)
    except Exception:  # Pint's parser fails in many ways, assertions among them
        return None
