"""A sum of shapes, and its expectation in the fine bins."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from unsculpt.splot.mass_fit.binning import BIN_COUNT, iterate_row_blocks
from unsculpt.splot.mass_fit.quadrature import Quadrature
from unsculpt.splot.mass_fit.shapes import Shape

MAX_COMPONENT_COUNT = 8
# Lower bound of expectations and densities that are used as divisors or in logarithms.
MIN_EXPECTATION = 1e-100
RELATIVE_STEP = 1e-5


def compute_jacobian(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, relative_step: float = RELATIVE_STEP
) -> np.ndarray:
    """Differentiate `function` at `values` by central differences; the first axis indexes `values`."""
    steps = np.diag(relative_step * (np.abs(values) + 0.01))
    return np.array(
        [(function(values + step) - function(values - step)) / (2 * step.sum()) for step in steps]
    )


@dataclass(frozen=True)
class MassModel:
    """A mixture of K shapes.

    Its parameter vector `values` holds the K fractions of the total weight, then each shape's parameters.
    """

    shapes: tuple[Shape, ...]
    quadrature: Quadrature

    @cached_property
    def parameter_slices(self) -> list[slice]:
        """The slice of `values` that holds each shape's parameters."""
        offsets = len(self.shapes) + np.cumsum([0] + [len(shape.parameters) for shape in self.shapes])
        return list(map(slice, offsets[:-1], offsets[1:]))

    @cached_property
    def component_indices(self) -> np.ndarray:
        """The component that each of `values` belongs to, shape (P,)."""
        indices = np.arange(len(self.shapes))
        return np.concatenate([indices, indices.repeat([len(shape.parameters) for shape in self.shapes])])

    def get_fractions(self, values: np.ndarray) -> np.ndarray:
        """Return the components' fractions, shape (K,), as a view of `values`."""
        return values[: len(self.shapes)]

    def split_parameters(self, values: np.ndarray) -> list[np.ndarray]:
        """Return each shape's section of `values`, or of another array with the same layout, as a view."""
        return [values[parameter_slice] for parameter_slice in self.parameter_slices]

    def get_peak_widths(self, values: np.ndarray) -> dict[int, float]:
        """Return the width of each component that is a peak, by its index."""
        pairs = enumerate(zip(self.shapes, self.split_parameters(values), strict=True))
        widths = {index: shape.get_peak_width(parameters) for index, (shape, parameters) in pairs}
        return {index: width for index, width in widths.items() if width is not None}

    def _integrate_bins(self, shape: Shape, parameters: np.ndarray) -> np.ndarray:
        """Return the integrals of the unnormalized `shape` over the fine bins, up to a constant factor."""
        nodes = self.quadrature.nodes
        node_densities = shape.evaluate_density(nodes.ravel(), parameters).reshape(nodes.shape)
        return node_densities.sum(axis=0) * self.quadrature.widths

    def iterate_densities(
        self, positions: np.ndarray, values: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of rows with their part of `compute_densities`."""
        pairs = list(zip(self.shapes, self.split_parameters(values), strict=True))
        factors = [self.quadrature.nodes.size / self._integrate_bins(*pair).sum() for pair in pairs]
        for rows in iterate_row_blocks(len(positions)):
            block = positions[rows]
            densities = np.empty((len(pairs), len(block)))
            for row, (shape, parameters), factor in zip(densities, pairs, factors, strict=True):
                np.multiply(shape.evaluate_density(block, parameters), factor, out=row)
            yield rows, densities

    def compute_densities(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the densities at `positions`, shape (K, N); each integrates to 1 over the fitted ranges."""
        densities = np.empty((len(self.shapes), len(positions)))
        for rows, block_densities in self.iterate_densities(positions, values):
            densities[:, rows] = block_densities
        return densities

    def compute_shape_probabilities(self, shape_index: int, parameters: np.ndarray) -> np.ndarray:
        """Return p(bin | component) for one component, shape (BIN_COUNT,)."""
        integrals = self._integrate_bins(self.shapes[shape_index], parameters)
        return integrals / integrals.sum()

    def compute_bin_probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return p(bin | component), shape (K, BIN_COUNT); each row sums to 1."""
        probabilities = np.empty((len(self.shapes), BIN_COUNT))
        for index, parameters in enumerate(self.split_parameters(values)):
            probabilities[index] = self.compute_shape_probabilities(index, parameters)
        return probabilities

    def compute_expectation(self, values: np.ndarray) -> np.ndarray:
        """Return the expected fraction of the total weight in each bin, shape (BIN_COUNT,)."""
        expectation = self.get_fractions(values) @ self.compute_bin_probabilities(values)
        return np.maximum(expectation, MIN_EXPECTATION)

    def compute_expectation_jacobian(self, values: np.ndarray) -> np.ndarray:
        """Return the derivatives of the expectation with respect to `values`, shape (P, BIN_COUNT)."""
        blocks = [self.compute_bin_probabilities(values)]
        for index, parameters in enumerate(self.split_parameters(values)):
            derivatives = compute_jacobian(partial(self.compute_shape_probabilities, index), parameters)
            blocks.append(values[index] * derivatives.reshape(-1, BIN_COUNT))
        return np.concatenate(blocks)
