"""What `solve` returns, and `load` gives back."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .core.errors import ProblemError
from .local.confirmation import Confirmation
from .operators.family import Family
from .output import files
from .output.export import Contents, export
from .problem.lowering import blame
from .problem.problem import Problem
from .results.assessment import assess
from .results.designs import shown_shape
from .results.result import Result
from .shocks.assessment import assess_if_it_jumps
from .spaces.expansion import is_expansion
from .spaces.local import mosaics
from .spaces.model import Model
from .stepping.assessment import assess_locally

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Solution(Result):
    """What `solve` returns: fields that can be evaluated anywhere, with their estimated errors.

    Call it with coordinates to get the fields, and print it for a summary.

    Attributes:
        status (str): Why the solve ended, in a word: "converged", "stalled", "max_time",
            "max_steps", "undetermined", "misfit", "diverged", "unconverged", "interrupted" or
            "stopped". It is "finished" after `tol=None`, and "running" in a callback.
        message (str): The same in full, with what to try if it did not converge.
        error_estimates (dict[str, float]): For each field, its estimated root-mean-square error
            over its standard deviation, or the mean absolute error if it is listed in
            `stats["norms"]`. For each unknown and goal, its relative error.
        undetermined (dict[str, str]): For each field or unknown that the problem does not fix, what
            is left free, such as the constant in a pressure.
        goals (dict): The value of each `Goal`, by name.
        balances (dict): A `Balance` for each equation in divergence form, by the equation's name.
        standard_errors (dict): For each unknown, its standard deviation from the noise in the data.
        correlations (dict): The correlations between unknowns, by pairs such as `("a", "b")` or
            `("k[0]", "k[1]")`.
        problem (Problem): The problem that was solved. With an `Energy` or a `Minimize`, it has the
            equations that were derived from those.
        network (equinox.Module): The trained module from `problem.inputs` to `problem.outputs`, for
            one point and in the problem's units. It works under `jit`, `vmap` and `grad`.
        history (dict): Arrays with an entry for each round: `step`, `time`, `loss`,
            `error_estimate`, and each term's share of the loss.
        stats (dict): Sizes and costs, such as `space` (the kind of network that was chosen),
            `steps`, `weights`, `time` and `compile_time`.
        decisions (tuple): What the solver did and why, as rows of `step`, `action` and `reason`.
            It prints as a table.
    """

    @classmethod
    def from_model(cls, problem: Problem, model: Any, *, tol: float | None = 1e-4) -> "Solution":
        """Estimate the error of a model that you trained yourself.

        Args:
            problem: The problem that was given to `pinn.loss`.
            model: The trained model, or the `network` of a solution.
            tol: The error that counts as converged. None makes no estimate.

        Returns:
            The solution that the model stands for.
        """
        if isinstance(model, Model) and is_expansion(model):
            raise ProblemError(
                "This network is the series of a fractional solve, whose error only richer series "
                "show. Use pinn.solve(problem, start=solution)."
            )
        if isinstance(model, Model) and mosaics(model):
            found = assess_if_it_jumps(problem, model, tol) or assess_locally(problem, model, tol)
            return cls(**vars(found))
        return cls(**vars(Confirmation({}, tol)(*assess(problem, model, tol)).result))

    def save(self, path: str | os.PathLike[str], /) -> None:
        """Write the solution to one file, from which `pinn.load` gives it back.

        The file holds the fields, the domain, the errors and any observed values, but no code.

        Args:
            path: The file to write. Its usual ending is `.pinn`.
        """
        files.save(self, path)

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        /,
        *,
        fields: str | Sequence[str] | None = None,
        quantities: Mapping[str, Callable[..., Any]] | None = None,
        reference: Callable[..., Any] | None = None,
        streamlines: bool | str | Sequence[str] | None = None,
        boxes: bool | None = None,
        **coordinates: Any,
    ) -> "Figure":
        """Draw the fields and their estimated errors, as curves, maps, slices or snapshots.

        Args:
            path: A file to save the picture to; a `.gif` is an animation. Left out, the figure
                belongs to pyplot, so a notebook or `plt.show()` shows it.
            fields: The fields or components to draw, such as `"p"` or `["u", "w[0]"]`.
            quantities: Expressions to draw too, by name, as `{"flux": lambda T: -grad(T)}`.
            reference: A result of `pinn.reference`, or a function of the coordinates by name that
                returns a dict by field. The difference from it is drawn beside each field.
            streamlines: The velocity, such as `"q"` or `("ux", "uy")`, or False for none. Left out,
                it is the fields u, v and w if they look like a flow, or else the first vector
                field.
            boxes: Whether to outline the boxes of local networks on the fields.
            **coordinates: Values to cut the domain at, as `t=0.5`. A list of times chooses the
                profiles, snapshots or frames. Axes that the picture has no room for are cut through
                their middle, and so is a `Range`.

        Returns:
            The Matplotlib figure.
        """
        from .output.plots import plot_fields

        if "reference" in self.problem.inputs and reference is not None and not callable(reference):
            coordinates, reference = coordinates | {"reference": reference}, None
        fields, quantities, flow, boxes = self._options(
            coordinates, fields=fields, quantities=quantities, streamlines=streamlines, boxes=boxes
        )
        names = _names(fields)
        shown = self._shaped(coordinates, is_picture=True)
        return plot_fields(
            shown, path, names, quantities, coordinates, reference, flow, bool(boxes)
        )

    def export(
        self,
        path: str | os.PathLike[str],
        /,
        *,
        fields: str | Sequence[str] | None = None,
        quantities: Mapping[str, Callable[..., Any]] | None = None,
        errors: bool | None = None,
        resolution: int | Mapping[str, int] | None = None,
        **coordinates: Any,
    ) -> Path:
        """Write the values on a grid, for ParaView, a spreadsheet or NumPy.

        Args:
            path: The file to write. It ends in `.vtu` or `.vtk` for one moment, in `.pvd` for a
                series in time, or in `.csv` or `.npz`.
            fields: The fields to write; all of them if left out.
            quantities: Expressions to write too, by name, as `{"flux": lambda T: -grad(T)}`.
            errors: Whether to add the size of each field's estimated error, named as in `u.error`.
            resolution: The number of points along each axis, or a dict of them by coordinate.
            **coordinates: A value to cut the domain at, as `t=0.5`, or the rising values to take
                along that axis, as `t=ts`.

        Returns:
            The path that was written.
        """
        fields, quantities, errors, resolution = self._options(
            coordinates, fields=fields, quantities=quantities, errors=errors, resolution=resolution
        )
        contents = Contents(
            self._shaped(coordinates, is_picture=False), _names(fields), quantities, bool(errors)
        )
        return export(path, contents, resolution, coordinates)

    def plot_history(self, path: str | os.PathLike[str] | None = None, /) -> "Figure":
        """Draw the loss, each term's share of it, and the error estimate, against the step.

        Args:
            path: A file to save the picture to. Left out, the figure belongs to pyplot.

        Returns:
            The Matplotlib figure.
        """
        from .output.plots import plot_history

        return plot_history(self, path)

    def _shaped(self, coordinates: dict[str, Any], is_picture: bool) -> "Solution":
        if not self.problem.sweeps:
            return self
        return dataclasses.replace(self, problem=shown_shape(self.problem, coordinates, is_picture))

    def _options(self, coordinates: dict[str, Any], **options: Any) -> list[Any]:
        """An option that shares a coordinate's name is moved to `coordinates`."""
        shared = [name for name in options if name in self.problem.domain.coordinates]
        coordinates |= {name: options[name] for name in shared if options[name] is not None}
        return [None if name in shared else value for name, value in options.items()]


class FamilySolution(Family, Solution):
    """The solution of a problem with a `RandomFunction`, for every function of that family.

    Its methods take the function by name beside the coordinates, as in `solution(x=xs, f=np.sin)`.
    Given a list of functions, the result has one more axis, in front.
    """

    def member(self, /, **functions: Any) -> Solution:
        """The ordinary solution for one function, with its own error estimate and status.

        Args:
            **functions: For each `RandomFunction` by name, a function, a `Table` or a number.
        """
        with blame("member"):
            found, others = self._one(functions)
            for name in others:
                raise ProblemError(f"{name!r} is not a RandomFunction. Leave it out.")
        return Solution(**vars(found))

    def plot(self, path: str | os.PathLike[str] | None = None, /, **options: Any) -> "Figure":
        """As for any solution. A function that is not given is a member drawn at random."""
        drawn = {name: self.problem.draw(name) for name in self.problem.functions}
        with blame("plot"):
            found, options = self._one(drawn | options)
        return Solution(**vars(found)).plot(path, **options)

    def export(self, path: str | os.PathLike[str], /, **options: Any) -> Path:
        """As for any solution, with one function for each `RandomFunction` by name."""
        with blame("export"):
            found, options = self._one(options)
        return Solution(**vars(found)).export(path, **options)


def solution_of(result: Result) -> Solution:
    return (FamilySolution if result.problem.functions else Solution)(**vars(result))


def load(path: str | os.PathLike[str], /, *, like: object = None) -> Solution:
    """Read a solution that `Solution.save` wrote, or the one in a checkpoint.

    No code is run from the file. The solution evaluates, integrates, plots and exports as the
    original did. To refine it, state the problem again and pass it to `solve` as `start`.

    Args:
        path: The file to read.
        like: Needed for a network or a law of your own class, whose code the file cannot hold. Give
            such a module with any weights, or its factory, or a list or dict of these. It is
            checked to compute what the saved one did. In a dict, a parameter's name supplies that
            function.

    Returns:
        The solution.
    """
    return solution_of(files.read(path, like))


def _names(fields: str | Sequence[str] | None) -> list[str] | None:
    if fields is None:
        return None
    names = (
        list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else [fields]
    )
    if not all(isinstance(name, str) for name in names):
        raise ProblemError(f"fields must be a name or a list of names, as 'u', not {fields!r}.")
    return names
