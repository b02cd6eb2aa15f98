"""The cases that have a closed form."""

from numpy import cos, exp, ndarray, pi, sin, sinh


def heat2d_ms(x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    return {"u": sin(20 * pi * x) * sin(pi * y) * exp(-1.0016 * t)}


def wave1d_c(x: ndarray, t: ndarray) -> dict[str, ndarray]:
    return {"u": sin(pi * x) * cos(2 * pi * t) + sin(4 * pi * x) * cos(8 * pi * t) / 2}


def wave2d_ms(x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    return {"u": (sin(pi * x) * sinh(pi * y) + sinh(3 * pi * x) * sin(2 * pi * y)) * cos(pi * t)}


def pnd(x: ndarray) -> dict[str, ndarray]:
    return {"u": sin(pi * x / 2).sum(axis=1)}


def hnd(x: ndarray, t: ndarray) -> dict[str, ndarray]:
    return {"u": exp((x**2).sum(axis=1) / 2 + t)}


def pinv(x: ndarray, y: ndarray) -> dict[str, ndarray]:
    a = 1 / (1 + x**2 + y**2 + (x - 1) ** 2 + (y - 1) ** 2)
    return {"u": sin(pi * x) * sin(pi * y), "a": a}


def hinv(x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    return {"u": exp(-t) * sin(pi * x) * sin(pi * y), "a": 2 + sin(pi * x) * sin(pi * y)}
