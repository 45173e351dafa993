"""The sWeight and COW functions of a mass fit, and the uncertainty that they inherit from the fit.

Both are w(m) = W^-1 g(m) / I(m), for basis functions g and a variance function I
(arXiv:physics/0402083, arXiv:2112.04574). Shapes use K for the number of components.
"""

from functools import cached_property

import numpy as np
from scipy.special import comb

from unsculpt.splot.mass_fit.binning import BIN_CENTERS, BIN_COUNT
from unsculpt.splot.mass_fit.model import MIN_EXPECTATION, compute_jacobian
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.options import WeightingOptions


class WeightFunctions:
    """The weight of each component of `fit`, as a function of the position in the fit range."""

    def __init__(self, fit: MassFit, options: WeightingOptions) -> None:
        self._fit = fit
        self._options = options
        self._is_classic = options.method == "sweights"
        component_count = len(fit.names)
        # (K, basis functions): 1 where a function belongs to a component. The last one has `degree` + 1.
        component_indices = np.minimum(np.arange(component_count + options.degree), component_count - 1)
        self._membership = np.eye(component_count)[:, component_indices]

    def compute_weights(self, positions: np.ndarray, event_weights: np.ndarray) -> np.ndarray:
        """Return the weights times `event_weights`, shape (K, N); NaN where `positions` is NaN."""
        fit = self._fit
        # The unbinned overlap makes classic sWeights sum to the yields exactly.
        coefficients = self._solve_coefficients(fit.values, fit.overlap if self._is_classic else None)
        outside_mask = np.isnan(positions)
        positions = np.nan_to_num(positions) if outside_mask.any() else positions
        weights = np.empty((len(fit.names), len(positions)))
        for rows, densities in fit.model.iterate_densities(positions, fit.values):
            basis, variance = self._evaluate_basis(positions[rows], densities, fit.values)
            weights[:, rows] = coefficients @ basis * (event_weights[rows] / variance)
        np.copyto(weights, np.nan, where=outside_mask)
        return weights

    @cached_property
    def _bin_weight_jacobian(self) -> np.ndarray:
        """The derivatives of `compute_bin_weights` at the fit, shape (parameters, components, bins)."""
        return compute_jacobian(self.compute_bin_weights, self._fit.values)

    def compute_fit_covariance(
        self, component_index: int, term_sums: np.ndarray, squared_term_sums: np.ndarray, is_independent: bool
    ) -> np.ndarray:
        """Return the fit's contribution to the covariance of Q sWeighted sums, shape (Q, Q).

        A fitted candidate influences a sum directly, through its weight, and indirectly, through the shapes
        and yields that determine all weights. `term_sums` and `squared_term_sums`, shape (Q, BIN_COUNT), are
        the sums in each mass bin with the event weight and with its square in place of the sWeight.
        """
        fit = self._fit
        bin_weights = self.compute_bin_weights(fit.values)
        component_weights = bin_weights[component_index]
        value_derivatives = term_sums @ self._bin_weight_jacobian[:, component_index].T
        indirect_influence = value_derivatives @ fit.influence
        if self._is_classic:
            # Each candidate is also a term of the sum that defines W.
            ratios = fit.model.compute_bin_probabilities(fit.values) / fit.model.compute_expectation(
                fit.values
            )
            indirect_influence -= component_weights * (term_sums @ ratios.T @ bin_weights) / fit.total_weight
        indirect_covariance = (indirect_influence * fit.squared_weight_sums) @ indirect_influence.T
        indirect_covariance += value_derivatives @ fit.constraint_covariance @ value_derivatives.T
        if is_independent:
            cross_covariance = np.zeros_like(indirect_covariance)
        else:
            cross_covariance = (squared_term_sums * component_weights) @ indirect_influence.T

        yields = fit.total_weight * fit.model.get_fractions(fit.values)
        yields[yields == 0] = MIN_EXPECTATION
        component_means = (term_sums @ bin_weights.T / yields).T
        template_covariance = fit.template_covariance(
            [np.outer(means, component_weights) + indirect_influence for means in component_means]
        )
        return cross_covariance + cross_covariance.T + indirect_covariance + template_covariance

    def _evaluate_basis(
        self, positions: np.ndarray, densities: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return g and I at `positions`; the last density is multiplied by each Bernstein polynomial."""
        basis = densities
        if degree := self._options.degree:
            orders = np.arange(degree + 1)[:, None]
            polynomials = comb(degree, orders) * positions**orders * (1 - positions) ** (degree - orders)
            basis = np.vstack([densities[:-1], densities[-1] * polynomials])
        if self._options.variance == "uniform":
            variance = np.ones_like(positions)
        else:
            variance = np.maximum(self._fit.model.get_fractions(values) @ densities, MIN_EXPECTATION)
        return basis, variance

    def _evaluate_basis_in_bins(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        densities = BIN_COUNT * self._fit.model.compute_bin_probabilities(values)
        basis, variance = self._evaluate_basis(BIN_CENTERS, densities, values)
        if self._options.variance == "uniform":
            # Like the densities, the variance function is an integral over each bin.
            variance = np.maximum(self._fit.model.quadrature.widths, MIN_EXPECTATION)
        return basis, variance

    def _solve_coefficients(self, values: np.ndarray, overlap: np.ndarray | None = None) -> np.ndarray:
        """Return the (K, basis functions) matrix that maps g / I to weights; W is `overlap` if passed."""
        basis, variance = self._evaluate_basis_in_bins(values)
        if overlap is None:
            # W is a sum over the candidates for classic sWeights, and an integral for COWs.
            fit = self._fit
            measure = fit.weight_sums / fit.total_weight / variance if self._is_classic else 1 / BIN_COUNT
            overlap = (basis * measure / variance) @ basis.T
        return np.linalg.solve(overlap, (self._membership * basis.mean(axis=1)).T).T

    def compute_bin_weights(self, values: np.ndarray) -> np.ndarray:
        """Return the weights in the fine bins, shape (K, BIN_COUNT), for the model parameters `values`."""
        basis, variance = self._evaluate_basis_in_bins(values)
        return self._solve_coefficients(values) @ basis / variance
