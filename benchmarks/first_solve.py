"""A worker of `elements.py`, apart from it so that nothing is imported or traced beforehand."""

import time

import truth
from workers import serve

import pinn


def twice(name, tol, field):
    """The seconds of each solve, the first with stating the problem, and the field on the grid."""
    readings = [time.perf_counter()]
    problem = truth.load(name).problem
    for _ in range(2):
        solution = pinn.solve(problem, tol=tol, progress=False)
        readings.append(time.perf_counter())
    start, first, second = readings
    return first - start, second - first, solution(**truth.grid(problem))[field].tolist()


if __name__ == "__main__":
    serve(twice)
