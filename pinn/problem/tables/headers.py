"""What a header says: a name, perhaps a unit, and perhaps the time of a COMSOL column."""

import difflib
import re
import unicodedata

BRACKETS = r"[(（](?:[^()（）]|\([^()]*\))*[)）]|\[[^\[\]]*\]"
SUFFIX = re.compile(rf"\s*({BRACKETS}|@.*)$|\s+(/|in )\s*\S+$")
SETTING = re.compile(r"(\w+)\s*=\s*([+-]?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?)\s*([^,;]*)")


def bare(header: str) -> str:
    """Without its unit: `u (m/s)`, `u [m/s]`, `u / Pa` and `u (1) @ t=0` are all `u`."""
    return SUFFIX.sub("", SUFFIX.sub("", header))


def unit_in(header: str) -> str:
    """What stands where a unit would, or nothing."""
    header = header.partition("@")[0].strip()
    if after := re.search(r"\s(?:/|in )\s*([^\s\[\]]+)$", header):
        outside = after[1].count("(") == after[1].count(")")
        if outside and not re.search(BRACKETS, header[: after.start()]):
            return after[1]
    found = re.findall(BRACKETS, header)
    return plain_unit(found[-1]) if found else ""


def plain_unit(text: str) -> str:
    """Without the brackets around it. A dash says that there is none."""
    text = text[1:-1].strip() if re.fullmatch(BRACKETS, text) else text
    return "" if text in ("-", "--", "\u2013", "null") else text


def settings(header: str) -> dict[str, tuple[float, str]]:
    """The value and unit of each name after the @ of `u (K) @ t=0.2, k=3`."""
    found = SETTING.findall(header.partition("@")[2])
    return {name: (float(value), plain_unit(unit.strip())) for name, value, unit in found}


def fold(text: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", text)).casefold()


def resembles(header: str, name: str) -> bool:
    stem, name = fold(bare(header)), fold(name)
    words = re.findall(r"[^\W\d_]+", bare(header).casefold())
    shorter, longer = sorted([stem, name], key=len)
    return (
        name in words
        or stem in (name + ending for ending in ("x", "y", "z", "s", name, "sol", "obs", "exp"))
        or (len(shorter) > 2 and shorter in longer)
        or difflib.SequenceMatcher(None, stem, name).ratio() >= 0.8
    )
