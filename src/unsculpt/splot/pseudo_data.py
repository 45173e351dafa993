"""Pseudo-data for closure tests of the sWeights: a mixture of labeled signal and background jets."""

from functools import cached_property

import numpy as np

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.binning import to_unit_interval
from unsculpt.splot.mass_fit.components import Component
from unsculpt.splot.mass_fit.fit import fit_mass
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.mass_fit.template import BinnedTemplate, Template
from unsculpt.splot.options import TEMPLATE_SHAPE, PseudoDataOptions

BACKGROUND_LABEL = 0
MIN_PASS_RATE = 1e-6


class PseudoData:
    """A random subset of N test jets, with the signal fraction that `options` specifies.

    The arrays passed to the constructor have shape (N,). The attributes `mass`, `weights` and `signal_mask`
    describe the subset, whose rows are `row_indices`. The remaining signal jets form the signal template.
    """

    def __init__(
        self,
        test_mass: np.ndarray,
        test_labels: np.ndarray,
        test_weights: np.ndarray,
        background_template: Template,
        options: PseudoDataOptions,
        seed: int,
    ) -> None:
        self._test_mass = test_mass
        self._test_weights = test_weights
        self._background_mask = test_labels == BACKGROUND_LABEL
        self._background_template = background_template
        self._options = options
        self.row_indices, self.template_indices = _sample_rows(test_mass, test_labels, options, seed)
        self.mass = test_mass[self.row_indices]
        self.weights = test_weights[self.row_indices]
        self.signal_mask = ~self._background_mask[self.row_indices]

    @cached_property
    def _background_shape(self) -> BinnedTemplate:
        return self._background_template.bind_to_range(*self._options.mass_range)

    def fit_spectrum(self, selected_mask: np.ndarray | None = None) -> MassFit:
        """Fit the pseudo-data, or its jets in `selected_mask`, which has one element per test jet.

        The selection also applies to the signal template. It does not apply to the background template,
        because a cut on a decorrelated score must leave that shape unchanged.
        """
        if selected_mask is None:
            selected_mask = np.ones(len(self._test_mass), bool)
        options = self._options
        components: dict[str, Component] = {
            "signal": options.signal,
            "background": options.background,
        }
        if options.signal == TEMPLATE_SHAPE:
            indices = self.template_indices[selected_mask[self.template_indices]]
            components["signal"] = Template(self._test_mass[indices], self._test_weights[indices])
        if options.background == TEMPLATE_SHAPE:
            # The decorrelator estimated the selected shape from only this fraction of the fit split.
            pass_rate = selected_mask[self._background_mask].mean()
            components["background"] = self._background_shape.scale_variance(max(pass_rate, MIN_PASS_RATE))
        data_mask = selected_mask[self.row_indices]
        return fit_mass(self.mass[data_mask], options.mass_range, components, self.weights[data_mask])


def _sample_rows(
    mass: np.ndarray, labels: np.ndarray, options: PseudoDataOptions, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the disjoint row indices of the pseudo-data and of the signal template."""
    low, high = options.mass_range
    in_range_mask = np.isfinite(to_unit_interval(mass, low, high))
    rng = np.random.default_rng(seed)
    background_indices = rng.permutation(np.flatnonzero(in_range_mask & (labels == BACKGROUND_LABEL)))
    signal_indices = rng.permutation(np.flatnonzero(in_range_mask & (labels == options.signal_label)))
    if len(signal_indices) == 0 or len(background_indices) == 0:
        raise InputError(
            f"sweights.mass_range [{low:g}, {high:g}] must contain signal and background test jets, "
            f"got {len(signal_indices)} with label {options.signal_label} "
            f"and {len(background_indices)} with label {BACKGROUND_LABEL}"
        )
    odds = options.signal_share / (1 - options.signal_share)
    # At least half of the signal jets are reserved for the template.
    signal_count = min(len(signal_indices) // 2, round(odds * len(background_indices)))
    background_count = round(signal_count / odds)
    row_indices = np.concatenate([signal_indices[:signal_count], background_indices[:background_count]])
    return np.sort(row_indices), signal_indices[signal_count:]
