"""The histograms of one score, from which the metrics of all its cuts follow.

Their size does not depend on the number of jets. A cut is the index of the last score bin that fails it.
"""

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.core.weighted_stats import compute_stable_quantile
from unsculpt.evaluation.binning import Axis, BinnedJets, Binning
from unsculpt.metrics.weight_sums import WeightSums


class CutHistograms:
    """Sums of weights in S bins of a signed score, which include their upper `edges`, shape (S - 1,)."""

    def __init__(self, binning: Binning, edges: np.ndarray) -> None:
        self.binning = binning
        self.edges = edges
        bin_count = len(edges) + 1
        self.minima = np.full(bin_count, np.inf)
        self.maxima = np.full(bin_count, -np.inf)
        self.row_counts = np.zeros(binning.group_count + 2, int)  # by group
        sum_count = len(WeightSums._fields)
        self._groups = np.zeros((sum_count, binning.group_count, bin_count))
        # The last bin of a variable holds the jets that do not count.
        self._background = {
            axis: np.zeros((sum_count, bin_count, binning.count_bins(axis) + 1))
            for axis in binning.inner_edges
        }
        mass_bin_count = binning.count_bins(binning.mass_axis)
        self._signal_spectra = np.zeros((len(binning.signal_labels), bin_count, mass_bin_count + 1))

    def add_jets(self, jets: BinnedJets, score: np.ndarray) -> None:
        score_indices = np.searchsorted(self.edges, score)
        np.minimum.at(self.minima, score_indices, score)
        np.maximum.at(self.maxima, score_indices, score)
        self.row_counts += np.bincount(jets.group_indices, minlength=len(self.row_counts))

        def add_weights(sums: np.ndarray, outer_indices: np.ndarray, inner_indices: np.ndarray) -> None:
            indices = outer_indices * sums.shape[2] + inner_indices
            sums += np.reshape(WeightSums.from_jets(indices, jets.weights, sums[0].size), sums.shape)

        add_weights(self._groups, jets.group_indices, score_indices)
        for axis, sums in self._background.items():
            add_weights(sums, score_indices, jets.background_indices[axis])
        rows = jets.signal_rows
        signal_indices = jets.group_indices[rows] // 2 - 1
        np.add.at(
            self._signal_spectra,
            (signal_indices, score_indices[rows], jets.signal_mass_indices),
            jets.weights[rows],
        )

    def get_class_sums(self, signal_name: str | None, groups: slice = slice(None)) -> WeightSums:
        """Return shape (S,) for a signal, or for the background; `groups` indexes (scored, unscored)."""
        class_index = 0 if signal_name is None else 1 + list(self.binning.signal_labels).index(signal_name)
        return WeightSums(*self._groups[:, 2 * class_index : 2 * class_index + 2][:, groups].sum(axis=1))

    @property
    def scored_background(self) -> WeightSums:
        return self.get_class_sums(None, slice(0, 1))

    def find_cuts(self, rejections: float | np.ndarray, signal_name: str | None = None) -> np.ndarray:
        """Return the loosest cuts that reject these fractions of a signal, or of the scored background."""
        sums = self.scored_background if signal_name is None else self.get_class_sums(signal_name)
        return compute_stable_quantile(np.arange(len(sums.weights)), rejections, sums.weights)

    def find_adjacent_scores(self, cut: int) -> tuple[float, float]:
        """Return the highest score that fails `cut`, and the lowest one that passes it."""
        return self.maxima[: cut + 1].max(), self.minima[cut + 1 :].min(initial=np.inf)

    def sum_background(self, axis: Axis, cut: int = -1) -> WeightSums:
        """Return the scored background that passes `cut` in the bins of `axis`; by default all of it."""
        return WeightSums(*self._background[axis][:, cut + 1 :, :-1].sum(axis=1))

    def sum_signal_spectrum(self, signal_name: str, cut: int) -> np.ndarray:
        """Return the mass spectrum of the signal jets that pass `cut`, shape (B,)."""
        signal_index = list(self.binning.signal_labels).index(signal_name)
        return self._signal_spectra[signal_index, cut + 1 :, :-1].sum(axis=0)

    def estimate_efficiency(self, signal_name: str | None, cut: int) -> Estimate:
        """Return the passing fraction of a signal, or of the whole background, with its binomial error."""
        sums = self.get_class_sums(signal_name)
        failing, passing = sums.sum_rows(slice(cut + 1)), sums.sum_rows(slice(cut + 1, None))
        total = failing.weights + passing.weights
        efficiency = passing.weights / total
        variance = (1 - efficiency) ** 2 * passing.squares + efficiency**2 * failing.squares
        return Estimate(efficiency, np.sqrt(variance) / total)
