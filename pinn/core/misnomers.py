"""Names that people look for in `pinn`, and what to write in their place."""

INSTEAD = {
    "Boundary('x_max', lambda u, h: dn(u) + h * u), whose function is zero there": (
        "Robin RobinBC Mixed Convection Flux Traction OperatorBC BoundaryCondition BC"
    ),
    "Dirichlet('x_min', u=0.0)": "DirichletBC",
    "Neumann('x_max', u=0.0)": "NeumannBC Symmetry Insulated",
    "Periodic('x')": "PeriodicBC",
    "Initial(u=0.0)": "IC InitialCondition",
    "Box(x=(0, 1), y=(0, 1)), with an interval for each coordinate": (
        "Interval Line Rectangle Square Cube Cuboid"
    ),
    "Ball(x=0, y=0, radius=1), in any dimension": "Circle Disc Disk Sphere",
    "Ball(x=0, y=0, radius=1) * Box(z=(0, 1))": "Cylinder",
    "Time(t=(0, 1))": "TimeDomain",
    "parameters={'k': 1.0} in the Problem, or {'k': Unknown(1.0)} to infer it": (
        "Parameter Variable"
    ),
    "Minimize(lambda u: u**2), among the conditions": "Minimise Maximize Cost Objective minimize",
    "modes(problem, count), with an Eigenvalue() among the parameters": "eig eigs eigenmodes",
    "RandomFunction(of=['x'], length=0.2), among the parameters": "DeepONet GRF",
    "d(u, x)": "diff derivative",
}


def missing(name: str) -> AttributeError:
    advice = (f". Use {instead}." for instead, names in INSTEAD.items() if name in names.split())
    return AttributeError(f"module 'pinn' has no attribute {name!r}{next(advice, '')}")
