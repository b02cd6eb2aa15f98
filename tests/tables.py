"""What the tests of tables share."""

import numpy as np

import pinn


def written(folder, text, name="file.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def stated(*data, coordinates="x", fields=("T",)):
    domain = pinn.Box(**dict.fromkeys(coordinates, (-1e7, 1e7)))
    return pinn.Problem(domain, list(fields), lambda: 0.0, data)


def columns(data, coordinates="x", fields=("T",)):
    """As lists, by name."""
    problem = stated(data, coordinates=coordinates, fields=fields)
    found = data.columns(*problem.sizes)[0]
    return {name: np.ravel(column).tolist() for name, column in found.items()}
