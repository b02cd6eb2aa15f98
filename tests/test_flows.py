from pinn import Box, Field
from pinn.results import flows
from tests.test_solution import exact


def found(solution):
    columns = flows.velocity(solution.problem, solution.network)
    return columns and [solution.problem.outputs[column] for column in columns]


def test_components_go_with_their_axes_in_any_order():
    pipe = Box(z=(0, 2)) * Box(x=(0, 1), y=(0, 1))
    assert found(exact(pipe, [*"uvwp"], lambda z, x, y: [0 * x, 0 * x, x * y, z])) == [*"wuv"]
    assert found(exact(Box(x=(0, 1), z=(0, 1)), [*"uwp"], lambda x, z: [z, x, x])) == [*"uw"]
    assert found(exact(Box(r=(1, 2), z=(0, 1)), [*"uvp"], lambda r, z: [z, r, r])) == [*"uv"]


def test_two_materials_are_no_flow():
    fields = [Field("u", where=Box(y=(0, 0.5))), Field("v", where=Box(y=(0.5, 1)))]
    formulas = {"u": lambda x, y: y, "v": lambda x, y: y / 300}
    assert found(exact(Box(x=(0, 1), y=(0, 1)), fields, formulas)) is None
