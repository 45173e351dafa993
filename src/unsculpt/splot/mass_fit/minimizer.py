"""Minimization of the likelihood, with automatic initial values.

The shapes that are not peaks are fitted first. Each peak is then added in turn, together with the peaks
whose positions follow from it: a scan of the residuals proposes means and sigmas, and Minuit runs from the
best proposals.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from unsculpt.errors import FitError
from unsculpt.splot.mass_fit.binning import BIN_CENTERS, BIN_COUNT
from unsculpt.splot.mass_fit.likelihood import INVALID_COST, BinnedLikelihood, Minimum
from unsculpt.splot.mass_fit.peak_scan import VARIANCE_OFFSET, scan_residuals
from unsculpt.splot.mass_fit.peak_shapes import Peak

PROPOSAL_COUNT = 3
# A proposal is skipped if an earlier one has converged to a sigma within this factor, at the same mean.
SAME_PEAK_SIGMA_RATIO = 2
# A constrained mean is searched within this number of errors.
SEARCH_ERROR_COUNT = 2
MAX_EDM = 0.05


def find_minimum(likelihood: BinnedLikelihood) -> Minimum:
    """Return the maximum-likelihood values of the whole model, or raise `FitError`."""
    # A tie can be undefined for some trial values; their cost is then `INVALID_COST`.
    with np.errstate(all="ignore"):
        values = _Search(likelihood).find_initial_values()
    likelihood.parameterization.check_tied_values(values)
    minimum = likelihood.minimize_cost(values, np.ones(len(likelihood.model.shapes), bool), is_final=True)
    likelihood.parameterization.check_tied_values(minimum.values)
    return minimum._replace(values=_sort_equal_peaks(likelihood, minimum.values))


def find_minimum_cost(likelihood: BinnedLikelihood, values: np.ndarray, active_mask: np.ndarray) -> float:
    """Return the lowest cost of the components in `active_mask`, given the whole model's fitted `values`."""
    # The omitted components may have displaced the others, so those also start from their initial values.
    restarted_values = values.copy()
    model = likelihood.model
    for shape, parameters in zip(model.shapes, model.split_parameters(restarted_values), strict=True):
        if not isinstance(shape, Peak):
            parameters[:] = shape.get_initial_values(likelihood.support)[0]
    model.get_fractions(restarted_values)[:] = 1 / active_mask.sum()
    return min(likelihood.minimize_cost(start, active_mask).cost for start in (values, restarted_values))


def check_convergence(minimum: Minimum) -> None:
    """Raise `FitError` unless Minuit has reached `minimum`."""
    if not (minimum.edm < MAX_EDM and minimum.cost < INVALID_COST):
        raise FitError(
            f"the fit did not converge: the estimated distance to the minimum is {minimum.edm:.2g} "
            f"and must be below {MAX_EDM}; fix or constrain a parameter, or try other shapes or another range"
        )


class _Search:
    """A model that grows by one group of components at a time."""

    def __init__(self, likelihood: BinnedLikelihood) -> None:
        self._likelihood = likelihood
        self._model = model = likelihood.model
        self._parameterization = likelihood.parameterization
        self._initial_values = [shape.get_initial_values(likelihood.support) for shape in model.shapes]
        self._peak_indices = [index for index, shape in enumerate(model.shapes) if isinstance(shape, Peak)]
        self._active_mask = np.array([not isinstance(shape, Peak) for shape in model.shapes])
        fractions = np.full(len(model.shapes), 1 / max(self._active_mask.sum(), 1))
        first_values = np.concatenate([fractions, *(values[0] for values in self._initial_values)])
        self._values = self._prepare_values(first_values)

    def find_initial_values(self) -> np.ndarray:
        """Add all components, and return values near the minimum."""
        smooth_indices = np.flatnonzero(self._active_mask).tolist()
        self._restart_shapes(smooth_indices)
        # Peaks with a known position come first, so that another peak cannot converge to it.
        for index in sorted(self._peak_indices, key=lambda index: np.ptp(self._get_mean_window(index))):
            if not self._active_mask[index]:
                self._add_peaks(self._find_group(index))
        for index in smooth_indices if self._peak_indices else ():
            if self._model.shapes[index].has_local_minima:
                self._restart_shapes([index], is_repeat=True)
        return self._values

    def _get_mean_index(self, peak_index: int) -> int:
        return int(self._model.parameter_slices[peak_index].start)

    def _prepare_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with the constrained ones at their means, and all within their limits."""
        parameterization = self._parameterization
        values = np.where(parameterization.constrained_mask, parameterization.constraint_means, values)
        return parameterization.complete_values(values.clip(*self._likelihood.compute_limits(values).T))

    def _combine_initial_values(self, indices: list[int]) -> list[np.ndarray]:
        """Return the current values with each distinct combination of the initial values of `indices`."""
        combinations = {}
        for parameters in product(*(self._initial_values[index] for index in indices)):
            values = self._values.copy()
            for index, shape_values in zip(indices, parameters, strict=True):
                values[self._model.parameter_slices[index]] = shape_values
            values = self._prepare_values(values)
            combinations[values.tobytes()] = values
        return list(combinations.values())

    def _restart_shapes(self, indices: list[int], is_repeat: bool = False) -> None:
        """Minimize from each combination of the initial values of `indices`, and keep the best result."""
        if indices:
            starts = self._combine_initial_values(indices)
            if self._active_mask.sum() == 1 and not self._model.shapes[indices[0]].has_local_minima:
                starts = [
                    min(starts, key=lambda values: self._likelihood.compute_cost(values, self._active_mask))
                ]
            if is_repeat:
                expected = self._likelihood.compute_expectation(self._values, self._active_mask)
                starts = [self._values, *(self._solve_fractions(values, expected) for values in starts)]
            minima = [self._likelihood.minimize_cost(values, self._active_mask) for values in starts]
            self._values = min(minima, key=lambda minimum: minimum.cost).values

    def _get_mean_window(self, peak_index: int) -> np.ndarray:
        """Return the lowest and the highest position at which to search for a peak."""
        index = self._get_mean_index(peak_index)
        parameterization = self._parameterization
        if not parameterization.dependency_matrix[index].any():
            return self._values[[index, index]]
        half_width = SEARCH_ERROR_COUNT * parameterization.constraint_errors[index]
        window = parameterization.constraint_means[index] + np.array([-half_width, half_width])
        return window.clip(*self._likelihood.compute_limits(self._values)[index])

    def _find_group(self, peak_index: int) -> list[int]:
        """Return `peak_index`, and the other inactive peaks whose means are then determined."""
        dependencies = self._parameterization.dependency_matrix
        known_mask = self._likelihood.get_floating_mask(self._active_mask)
        known_mask |= dependencies[self._get_mean_index(peak_index)]
        return [
            index
            for index in self._peak_indices
            if not self._active_mask[index] and known_mask[dependencies[self._get_mean_index(index)]].all()
        ]

    def _add_peaks(self, group: list[int]) -> None:
        likelihood = self._likelihood
        adjustable_mask = ~likelihood.get_floating_mask(self._active_mask)
        expected, scans = self._scan_residuals()
        self._active_mask[group] = True
        mean_indices = np.array([self._get_mean_index(index) for index in group])

        def compute_penalized_cost(values: np.ndarray) -> float:
            # A spectrum has 1 / sigma independent fluctuations of each width, so a narrow one is less rare.
            sigma = max(values[mean_indices + 1].min(), likelihood.min_sigma)
            return likelihood.compute_cost(values, self._active_mask) - np.log(sigma)

        results: list[np.ndarray] = []
        for tail_values in self._combine_initial_values(group):
            # The values that earlier components depend on keep their fitted values.
            base_values = np.where(adjustable_mask, tail_values, self._values)
            proposals = {
                values.tobytes(): values
                for values in self._propose_values(base_values, group, scans, adjustable_mask)
            }
            starts = [self._solve_fractions(values, expected) for values in proposals.values()]
            minima: list[np.ndarray] = []
            for values in sorted(starts, key=compute_penalized_cost)[:PROPOSAL_COUNT]:
                if not any(_is_same_peak(values, minimum, mean_indices) for minimum in minima):
                    minima.append(likelihood.minimize_cost(values, self._active_mask).values)
            results += minima
        self._values = min(results, key=compute_penalized_cost)

    def _scan_residuals(self) -> tuple[np.ndarray, list[tuple[float, np.ndarray]]]:
        """Return the expectation of the active components, or a uniform one, and its scan."""
        likelihood = self._likelihood
        widths = self._model.quadrature.widths
        if self._active_mask.any():
            expected = likelihood.compute_expectation(self._values, self._active_mask)
            row_mask = self._active_mask[self._model.component_indices]
            row_mask &= self._parameterization.dependency_matrix.any(axis=1)
            jacobian = np.vstack(
                [expected, self._model.compute_expectation_jacobian(self._values)[row_mask][1:]]
            )
        else:
            expected = widths / widths.sum()
            jacobian = expected[None]
        return expected, list(
            scan_residuals(likelihood.observed, expected, jacobian, widths, likelihood.min_sigma)
        )

    def _propose_values(
        self,
        base_values: np.ndarray,
        group: list[int],
        scans: list[tuple[float, np.ndarray]],
        adjustable_mask: np.ndarray,
    ) -> Iterator[np.ndarray]:
        """Yield values that put one peak of `group` on the largest excess of one sigma."""
        limits = self._likelihood.compute_limits(base_values)
        windows = {index: self._get_mean_window(index) for index in group}
        # A peak whose position is given locates the whole group.
        anchors = [index for index in group if np.ptp(windows[index]) < 1][:1] or group
        # A sigma that is shared with an earlier peak is scanned again, since that peak may be the weaker one.
        unconstrained_mask = ~self._parameterization.constrained_mask
        for anchor, (sigma, significances) in product(anchors, scans):
            start, stop = (windows[anchor] * BIN_COUNT).clip(0, BIN_COUNT - 1).astype(int)
            mean = BIN_CENTERS[start + significances[start : stop + 1].argmax()]
            values = self._move_value(base_values, self._get_mean_index(anchor), mean, adjustable_mask)
            for index in [*group, anchor]:
                values = self._move_value(values, self._get_mean_index(index) + 1, sigma, unconstrained_mask)
            yield self._parameterization.complete_values(values.clip(*limits.T))

    def _move_value(
        self, values: np.ndarray, index: int, target: float, adjustable_mask: np.ndarray
    ) -> np.ndarray:
        """Return `values` with entry `index` near `target`, by a change of one adjustable free value."""
        parameterization = self._parameterization
        # A sigma that is tied to a mean must not move that mean.
        position_mask = np.array([parameter.is_position for parameter in parameterization.parameters])
        root_mask = parameterization.dependency_matrix[index] & (position_mask == position_mask[index])
        root_indices = np.flatnonzero(root_mask & adjustable_mask)
        if len(root_indices) == 0:
            return values
        values = parameterization.complete_values(values)
        step = 1e-6 * (np.arange(len(values)) == root_indices[0])
        change = parameterization.complete_values(values + step)[index] - values[index]
        if not abs(change) > 0:
            return values
        return parameterization.complete_values(values + step * (target - values[index]) / change)

    def _solve_fractions(self, values: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return `values` with least-squares fractions, for bins whose variance is `expected`."""
        likelihood = self._likelihood
        probabilities = np.nan_to_num(likelihood.compute_bin_probabilities(values, self._active_mask))
        weighted = probabilities / (expected + VARIANCE_OFFSET)
        fractions = np.linalg.lstsq(weighted @ probabilities.T, weighted @ likelihood.observed)[0]
        # Minuit cannot leave a limit, so every component starts with a positive yield.
        fractions = fractions.clip(min=0.1 * likelihood.effective_size**-0.5)
        values = values.copy()
        self._model.get_fractions(values)[self._active_mask] = fractions / fractions.sum()
        return self._parameterization.complete_values(values)


def _is_same_peak(first: np.ndarray, second: np.ndarray, mean_indices: np.ndarray) -> bool:
    sigmas = np.abs(second[mean_indices + 1])
    ratios = np.abs(first[mean_indices + 1]) / sigmas
    is_near = np.abs(first[mean_indices] - second[mean_indices]) < sigmas
    return bool((is_near & (ratios < SAME_PEAK_SIGMA_RATIO) & (ratios > 1 / SAME_PEAK_SIGMA_RATIO)).all())


def _sort_equal_peaks(likelihood: BinnedLikelihood, values: np.ndarray) -> np.ndarray:
    """Return `values` with interchangeable peaks in the order of decreasing curvature at the maximum."""
    model = likelihood.model
    parameterization = likelihood.parameterization
    specified_mask = ~parameterization.free_mask | parameterization.constrained_mask
    specified_mask |= parameterization.dependency_matrix.sum(axis=0) > 1
    specified_mask[list(parameterization.limits)] = True
    parameters = model.split_parameters(values)
    order = np.arange(len(model.shapes))
    interchangeable_mask = ~np.isin(order, model.component_indices[specified_mask])
    for shape in model.shapes:
        if isinstance(shape, Peak):
            equal_mask = interchangeable_mask & [other == shape for other in model.shapes]
            order[equal_mask] = sorted(
                order[equal_mask], key=lambda index: -values[index] / parameters[index][1] ** 3
            )
    return np.concatenate([values[order], *(parameters[index] for index in order)])
