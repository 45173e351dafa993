"""Fixed, limited, constrained and tied parameters.

Users name a parameter "component.parameter" or "component.yield", and give its values in physical units.
Arrays have the layout and the units of the model's `values`, whose length is P.
"""

from collections.abc import Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np

from unsculpt.errors import InputError
from unsculpt.io.expressions import Expression, parse_expression
from unsculpt.splot.mass_fit.model import MassModel, compute_jacobian
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.shapes import Parameter
from unsculpt.utils.options import OptionError
from unsculpt.utils.suggestions import format_name_suggestions

YIELD = Parameter("yield", 0, 2)
# A position further outside the fit range than this number of its widths is in another unit.
MAX_POSITION_DISTANCE = 1


# A cache instead of an attribute, because a parsed expression cannot be pickled.
@lru_cache(maxsize=256)
def _parse_tie(source: str, names: tuple[str, ...]) -> Expression:
    return parse_expression(source, names, "the fit")


class Parameterization:
    """The names and units of a model's values, and the relations that `options` imposes on them."""

    def __init__(
        self,
        component_names: Sequence[str],
        model: MassModel,
        mass_range: tuple[float, float],
        total_weight: float,
        options: ParameterOptions,
    ) -> None:
        self.options = options
        self.parameters = [YIELD] * len(model.shapes)
        units = [(0.0, total_weight)] * len(model.shapes)
        for shape in model.shapes:
            self.parameters += shape.parameters
            units += shape.compute_units(*mass_range)
        self.names = tuple(
            f"{component_names[index]}.{parameter.name}"
            for index, parameter in zip(model.component_indices, self.parameters, strict=True)
        )
        self.offsets, self.scales = np.array(units, float).T
        self._indices = {name: index for index, name in enumerate(self.names)}
        self._check_names()
        self._check_values()

        self._fixed_values = {
            self._indices[name]: self._to_internal(name, value) for name, value in options.fixed.items()
        }
        self.limits = {
            self._indices[name]: (self._to_internal(name, low), self._to_internal(name, high))
            for name, (low, high) in options.limits.items()
        }
        # A value without a constraint has an infinite error.
        self.constraint_means = np.zeros(len(self.names))
        self.constraint_errors = np.full(len(self.names), np.inf)
        for name, (mean, error) in options.constraints.items():
            index = self._indices[name]
            self.constraint_means[index] = self._to_internal(name, mean)
            self.constraint_errors[index] = error / self.scales[index]

        self.constrained_mask = np.isfinite(self.constraint_errors)
        self.free_mask = np.array([name not in options.fixed | options.ties for name in self.names])
        # Element (i, j) is True if value i is the free value j, or is tied to it.
        self.dependency_matrix = np.diag(self.free_mask)
        self._ties: list[tuple[int, str]] = []
        for name, references in self._sort_ties():
            index = self._indices[name]
            self._ties.append((index, options.ties[name]))
            self.dependency_matrix[index] = self.dependency_matrix[references].any(axis=0)

    def to_physical(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` to physical units."""
        return self.offsets + self.scales * values

    def complete_values(self, values: np.ndarray) -> np.ndarray:
        """Return a copy of `values` in which the fixed and the tied ones have their values."""
        values = values.copy()
        for index, value in self._fixed_values.items():
            values[index] = value
        if not self._ties:
            return values
        physical = self.to_physical(values)
        for index, source in self._ties:
            expression = _parse_tie(source, self.names)
            inputs = {key: physical[self._indices[key.column]] for key in expression.references}
            with np.errstate(all="ignore"):
                physical[index] = expression.evaluator(inputs)
            values[index] = (physical[index] - self.offsets[index]) / self.scales[index]
        return values

    def compute_derivatives(self, values: np.ndarray) -> np.ndarray:
        """Return the matrix whose element (j, i) is the derivative of value i by the free value j."""
        derivatives = np.diag(self.free_mask.astype(float))
        if tied_indices := [index for index, _ in self._ties]:
            derivatives[:, tied_indices] = compute_jacobian(self.complete_values, values)[:, tied_indices]
        return derivatives

    def compute_constraint_pulls(self, values: np.ndarray) -> np.ndarray:
        """Return the distance of each constrained value from its mean, in units of its error."""
        return ((values - self.constraint_means) / self.constraint_errors)[self.constrained_mask]

    def check_tied_values(self, values: np.ndarray) -> None:
        """Raise `InputError` if a tie gives a value for which its shape is undefined."""
        for index, _ in self._ties:
            self._check_value("ties", self.names[index], self.to_physical(values)[index])

    def _to_internal(self, name: str, value: float) -> float:
        index = self._indices[name]
        return float((value - self.offsets[index]) / self.scales[index])

    def _check_names(self) -> None:
        options = self.options.model_dump()
        for key, entries in options.items():
            for name in entries:
                if name not in self.names:
                    suggestions = format_name_suggestions(name, self.names)
                    raise OptionError(key, f"the fit has no parameter {name!r}; {suggestions}")
        descriptions = {"fixed": "fixed", "limits": "limited", "constraints": "constrained", "ties": "tied"}
        for first, second in combinations(descriptions, 2):
            if (first, second) in (("fixed", "constraints"), ("fixed", "ties"), ("limits", "ties")):
                for name in options[first].keys() & options[second].keys():
                    raise OptionError(
                        second, f"{name} cannot be both {descriptions[first]} and {descriptions[second]}"
                    )

    def _check_values(self) -> None:
        options = self.options
        means = {name: mean for name, (mean, _) in options.constraints.items()}
        for key, entries in (("fixed", options.fixed), ("constraints", means)):
            for name, value in entries.items():
                self._check_value(key, name, value)
                low, high = options.limits.get(name, (value, value))
                if not low <= value <= high:
                    raise OptionError(key, f"{name} must be in its limits [{low:g}, {high:g}], got {value:g}")
        for name, (low, high) in options.limits.items():
            # The allowed value that is nearest to the middle of the fit range must be valid.
            index = self._indices[name]
            self._check_value(
                "limits", name, np.clip(self.offsets[index] + self.scales[index] / 2, low, high)
            )

    def _check_value(self, key: str, name: str, value: float) -> None:
        parameter = self.parameters[self._indices[name]]
        if not np.isfinite(value):
            raise OptionError(key, f"{name} must be finite, got {value:g}")
        if parameter.is_positive and value <= 0:
            raise OptionError(key, f"{name} must be positive, got {value:g}")
        if parameter.is_position and abs(self._to_internal(name, value) - 0.5) > 0.5 + MAX_POSITION_DISTANCE:
            raise OptionError(key, f"{name} must be near the fit range and in its unit, got {value:g}")

    def _sort_ties(self) -> list[tuple[str, list[int]]]:
        """Return each tied name with the indices that it references, after the ties that it depends on."""
        references = {}
        for name, source in self.options.ties.items():
            try:
                expression = _parse_tie(source, self.names)
            except InputError as error:
                raise OptionError("ties", f"{name}: {str(error).replace('column', 'parameter')}") from None
            references[name] = [reference.column for reference in expression.references]
        try:
            order = list(TopologicalSorter(references).static_order())
        except CycleError as error:
            raise OptionError("ties", f"the ties form a cycle: {' -> '.join(error.args[1])}") from None
        return [
            (name, [self._indices[reference] for reference in references[name]])
            for name in order
            if name in references
        ]
