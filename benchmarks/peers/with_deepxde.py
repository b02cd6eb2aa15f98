"""DeepXDE on PyTorch, which has its L-BFGS: a short run of Adam, then L-BFGS in float64."""

import cases
import deepxde as dde
import numpy as np
import stopwatch
import torch
import torch._dynamo  # its optimisers would import this on the clock
from deepxde.gradients import hessian, jacobian

# Hidden layers, points inside and on the boundary, and steps of Adam.
SETTINGS = {
    "poisson": ([32] * 3, 1200, 120, 200),
    "kovasznay": ([32] * 3, 1000, 200, 100),
    "burgers": ([20] * 3, 2540, 80, 500),
}
STEPS = 50  # between scores


def laplacian(values, x, field):
    return sum(hessian(values, x, component=field, i=axis, j=axis) for axis in (0, 1))


def poisson(x, u):
    return laplacian(u, x, 0) + cases.poisson_source(x[:, :1], x[:, 1:], torch)


def navier_stokes(x, fields):
    slopes = [[jacobian(fields, x, i=field, j=axis) for axis in (0, 1)] for field in range(3)]
    momentum = [
        fields[:, :1] * slopes[k][0]
        + fields[:, 1:2] * slopes[k][1]
        + slopes[2][k]
        - laplacian(fields, x, k) / cases.RE
        for k in (0, 1)
    ]
    return [*momentum, slopes[0][0] + slopes[1][1]]


def burgers(x, u):
    return jacobian(u, x, j=1) + u * jacobian(u, x, j=0) - cases.NU * hessian(u, x, i=0, j=0)


def model_of(case, seed, widths, inside, edge):
    def wall(field):
        def given(x):
            return cases.kovasznay(x[:, :1], x[:, 1:])[field] if case == "kovasznay" else 0

        return dde.icbc.DirichletBC(domain, given, lambda _, on: on, component=field)

    torch.set_num_threads(1)
    dde.config.set_random_seed(seed)
    box, outputs = cases.BOXES[case], 3 if case == "kovasznay" else 1
    if case == "burgers":
        shapes = dde.geometry.Interval(*box[0]), dde.geometry.TimeDomain(*box[1])
        domain = dde.geometry.GeometryXTime(*shapes)
        start = dde.icbc.IC(domain, lambda x: -np.sin(np.pi * x[:, :1]), lambda _, on: on)
        data = dde.data.TimePDE(domain, burgers, [wall(0), start], inside, edge, 2 * edge)
    else:
        domain = dde.geometry.Rectangle(*np.transpose(box))
        equation = poisson if case == "poisson" else navier_stokes
        data = dde.data.PDE(domain, equation, [wall(k) for k in range(outputs)], inside, edge)
    return dde.Model(data, dde.nn.FNN([2, *widths, outputs], "tanh", "Glorot normal"))


def train(model, iterations, every, is_over):
    """Returns whether `is_over`, asked every so many iterations, ended the training."""

    class Pause(dde.callbacks.Callback):
        calls, over = 0, False

        def on_epoch_end(self):
            self.calls += 1
            if self.calls % every == 0:
                self.over = model.stop_training = is_over()

    pause = Pause()
    model.train(iterations=iterations, display_every=10**6, callbacks=[pause])
    return pause.over


def solve(case, seed, watch):
    dde.config.set_default_float("float64")
    *sizes, adam_steps = SETTINGS[case]
    model = model_of(case, seed, *sizes)
    model.compile("adam", lr=1e-3)
    if not train(model, adam_steps, STEPS, lambda: watch.score(model.predict)):
        dde.optimizers.LBFGS_options.update(iter_per_step=STEPS, fun_per_step=STEPS * 5 // 4)
        model.compile("L-BFGS")
        train(model, None, 1, lambda: watch.score(model.predict))


def adam(seed, laps):
    sizes = stopwatch.ADAM_WIDTHS, stopwatch.ADAM_POINTS, stopwatch.ADAM_EDGE
    model = model_of("poisson", seed, *sizes)
    model.compile("adam", lr=1e-3)
    train(model, 10**6, stopwatch.ADAM_BLOCK, laps.lap)


if __name__ == "__main__":
    stopwatch.serve("deepxde", solve, adam)
