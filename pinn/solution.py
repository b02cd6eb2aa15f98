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
    """Fields that can be evaluated anywhere in the domain, with a verdict on them.

    network: the trained Equinox module, from `problem.inputs` to `problem.outputs`.
    status, message: why the solve ended, in a word and in full.
    error_estimates: for each field, its estimated RMS error over its spread, or the mean absolute
        one if it is in `stats["norms"]`; for each unknown and goal, its relative error.
    undetermined: for each field that the problem does not fix, what is left free.
    history: columns `step`, `time`, `loss`, `error_estimate`, and each term's share of the loss.
    stats: steps, sizes, the jet engine, and compile and run time apart.
    decisions: what the solver did and why, as rows of `step`, `action` and `reason`.
    goals: the value of each `Goal`, by name.
    balances: for each equation in divergence form, what `enters`, `leaves`, is `made` and is
        `stored`, and the `defect`.
    standard_errors: for each unknown, its standard deviation from the noise in the data.
    correlations: between unknowns, by pairs such as `("a", "b")` or `("k[0]", "k[1]")`.
    """

    @classmethod
    def from_model(cls, problem: Problem, model: Any, *, tol: float | None = 1e-4) -> "Solution":
        """The solution that a model from `pinn.loss` stands for, judged against `tol`."""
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
        """Write one file, from which `pinn.load` gives this solution back."""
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

        path: a file to save the picture to. Left out, the figure belongs to pyplot, so a notebook
            or `plt.show()` shows it. A .gif is an animation.
        fields: the fields or components to draw, such as "p" or ["u", "phi[0]"].
        quantities: more to draw, by name, as in `{"flux": lambda T, k: -k * grad(T)}`.
        reference: a result of `pinn.reference`, or a function of the coordinates by name that
            returns a dict by field. The difference from it is drawn beside each field.
        streamlines: the velocity, such as "q" or ("ux", "uy"), or False for none. Left out, it is
            the fields u, v and w if they look like a flow, or else the first vector field.
        boxes: whether to outline the boxes of local networks on the fields.
        coordinates: values to cut the domain at, as in `plot(t=0.5)`. Axes that the picture has no
            room for are cut through their middle, and so is a `Range`. A list of times chooses
            the profiles, the snapshots or the frames.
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
        """Write the values on a grid for another program, and return the path.

        path: ends in .vtu or .vtk for ParaView, in .pvd for a series of .vtu files in time, or in
            .csv or .npz.
        fields: the fields to write; all of them if left out.
        quantities: more to write, by name, as in `{"flux": lambda T, k: -k * grad(T)}`.
        errors: whether to add the size of each field's estimated error, named as in "u.error".
        resolution: the number of points along each axis, or a dict of them by coordinate.
        coordinates: a value to cut the domain at, or the list of values to take, as in `t=ts`.
        """
        fields, quantities, errors, resolution = self._options(
            coordinates, fields=fields, quantities=quantities, errors=errors, resolution=resolution
        )
        contents = Contents(
            self._shaped(coordinates, is_picture=False), _names(fields), quantities, bool(errors)
        )
        return export(path, contents, resolution, coordinates)

    def plot_history(self, path: str | os.PathLike[str] | None = None, /) -> "Figure":
        """Draw the loss, each term's share of it, and the error estimate, against the step."""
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
    """Of a problem with a `RandomFunction`. Every method takes that by name, as `f=function`."""

    def member(self, /, **functions: Any) -> Solution:
        """The ordinary solution for one function, with its own estimate and verdict."""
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
        with blame("export"):
            found, options = self._one(options)
        return Solution(**vars(found)).export(path, **options)


def solution_of(result: Result) -> Solution:
    return (FamilySolution if result.problem.functions else Solution)(**vars(result))


def load(path: str | os.PathLike[str], /, *, like: Any = None) -> Solution:
    """The solution that `Solution.save` wrote, or a checkpoint's. No code is run from the file.

    like: needed for a network or a law of your own class, whose code the file cannot hold. Give
        a module with any weights, or its factory, or a list or dict of these. It is checked to
        compute what the saved one did. In a dict, a parameter's name supplies that function.
    """
    return solution_of(files.read(path, like))


def _names(fields: Any) -> list[str] | None:
    if fields is None:
        return None
    names = (
        list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else [fields]
    )
    if not all(isinstance(name, str) for name in names):
        raise ProblemError(f"fields must be a name or a list of names, as 'u', not {fields!r}.")
    return names
