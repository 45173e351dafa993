"""The true error of a map, measured on a test sample that is much larger than the fit sample.

The relative variance is the squared deviation of the background's pass rate from its mean, in units of the
binomial variance of the fit sample in that bin. It is averaged over the bins, less the test sample's noise.
An unsmoothed table on the same bins has 1, and a map with half the value needs half the simulation.

The efficiency ratio is a map's signal efficiency over that of the exact cut on the raw discriminant at fixed
conditions. It exposes a map that is flat because it destroys the discrimination.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from populations import MASS_RANGE, PT_RANGE, SIGNAL_LABELS, Jets, Population

from unsculpt.core.scores import Discriminant, list_discriminants
from unsculpt.core.weighted_stats import compute_equal_population_edges

REJECTIONS = (0.5, 0.9, 0.99, 0.999)
TEST_SEED = 1000
TEST_JETS_PER_SIGNAL_JET = 20
# The column that one-score maps take, and the label of its signal.
ONE_SCORE_LABEL = 2
# Bin counts in (mass, pT), by the number of conditions.
TEST_BIN_COUNTS = {1: (50, 1), 2: (25, 4)}
EXACT_CUT_BIN_COUNTS = {1: (200, 1), 2: (80, 4)}

# The inner bin edges of the mass and of the pT.
Binning = tuple[np.ndarray, np.ndarray]


def build_binning(bin_counts: tuple[int, int], spacing: Any = np.linspace) -> Binning:
    """Divide the populations' ranges with `spacing`, which is `np.linspace` or `np.geomspace`."""
    return spacing(*MASS_RANGE, bin_counts[0] + 1)[1:-1], spacing(*PT_RANGE, bin_counts[1] + 1)[1:-1]


def compute_bin_indices(jets: Jets, binning: Binning) -> np.ndarray:
    mass_edges, pt_edges = binning
    return np.digitize(jets["mass"], mass_edges) * (len(pt_edges) + 1) + np.digitize(jets["pt"], pt_edges)


def compute_bin_quantiles(values: np.ndarray, bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the quantiles at `REJECTIONS` in each bin, shape (rejections, bins); NaN for an empty bin."""
    # NumPy sorts 16-bit integers by radix.
    sorted_values = values[np.argsort(bin_indices.astype(np.uint16), kind="stable")]
    quantiles = np.full((len(REJECTIONS), bin_count), np.nan)
    stops = np.cumsum(np.bincount(bin_indices, minlength=bin_count))
    for bin_index, bin_values in enumerate(np.split(sorted_values, stops[:-1])):
        if len(bin_values):
            quantiles[:, bin_index] = np.quantile(bin_values, REJECTIONS)
    return quantiles


def compute_cut_variable(scores: np.ndarray, discriminant: Discriminant) -> np.ndarray:
    """Return one score itself, or else the log-odds of `discriminant`; signal lies above, and NaN below."""
    if scores.ndim == 1:
        return np.where(np.isnan(scores), -np.inf, scores)
    log_odds = np.log(discriminant.compute_values(scores, "probability").clip(1e-300, 1e300))
    return np.where(np.isnan(log_odds), -np.inf, log_odds if discriminant.column_index else -log_odds)


@dataclass(frozen=True)
class Task:
    """The inputs of a map."""

    is_multiclass: bool
    conditions: tuple[str, ...] = ("mass",)

    @property
    def discriminants(self) -> list[Discriminant]:
        if self.is_multiclass:
            return list_discriminants(len(SIGNAL_LABELS) + 1, has_classes=True)
        return [Discriminant(ONE_SCORE_LABEL, "vs_rest")]

    def select_inputs(self, jets: Jets) -> tuple[np.ndarray, np.ndarray]:
        """Return the arguments of `fit` and `transform`."""
        scores = jets["scores"] if self.is_multiclass else jets["scores"][:, ONE_SCORE_LABEL]
        return scores, np.column_stack([jets[name] for name in self.conditions]).squeeze()


@dataclass(frozen=True)
class MapError:
    """The measurements of one fitted map."""

    relative_variances: np.ndarray  # by rejection, averaged over the discriminants
    efficiency_ratios: dict[Discriminant, np.ndarray]  # by rejection, for the discriminants of signals
    unscored_fraction: float  # of the background


class TruthSample:
    """The test jets of one population, binned in the mass or, for two conditions, in the mass and the pT."""

    def __init__(self, population: Population, jet_count: int, condition_count: int) -> None:
        self.condition_count = condition_count
        self.background = population.sample_jets(jet_count, 0, TEST_SEED)
        self._signals = {
            label: population.sample_jets(jet_count // TEST_JETS_PER_SIGNAL_JET, label, TEST_SEED)
            for label in SIGNAL_LABELS
        }
        binning = build_binning(TEST_BIN_COUNTS[condition_count])
        self._bin_indices = compute_bin_indices(self.background, binning).astype(np.uint8)
        self._bin_totals = np.bincount(self._bin_indices)

    def compute_relative_variance(self, pass_mask: np.ndarray, fit_jet_count: int) -> float:
        """Evaluate a cut on the background, in the bins in which the fit sample expects a passing jet."""
        fit_to_test_ratio = fit_jet_count / len(pass_mask)
        pass_counts = np.bincount(self._bin_indices.compress(pass_mask), minlength=len(self._bin_totals))
        rate = pass_counts.sum() / len(pass_mask)
        expected = rate * self._bin_totals
        bin_mask = expected * fit_to_test_ratio >= 1
        if bin_mask.sum() < 2:
            return np.nan
        chi2 = np.sum((pass_counts - expected)[bin_mask] ** 2 / expected[bin_mask]) / (1 - rate)
        return float((chi2 / (bin_mask.sum() - 1) - 1) * fit_to_test_ratio)

    @cached_property
    def _exact_efficiencies(self) -> dict[Discriminant, np.ndarray]:
        """The signal efficiencies of cuts at the background's quantiles in narrow bins, by rejection."""
        mass_count, pt_count = EXACT_CUT_BIN_COUNTS[self.condition_count]
        binning = (
            compute_equal_population_edges(self.background["mass"], mass_count),
            compute_equal_population_edges(self.background["pt"], pt_count),
        )
        bin_indices = compute_bin_indices(self.background, binning)
        efficiencies = {}
        for discriminant in Task(is_multiclass=True).discriminants:
            if signal := self._signals.get(discriminant.column_index):
                log_odds = compute_cut_variable(self.background["scores"], discriminant)
                cuts = compute_bin_quantiles(log_odds, bin_indices, mass_count * pt_count)
                signal_cuts = cuts[:, compute_bin_indices(signal, binning)]
                pass_masks = compute_cut_variable(signal["scores"], discriminant) > signal_cuts
                efficiencies[discriminant] = pass_masks.mean(axis=1)
        return efficiencies

    def measure_map(self, model: Any, task: Task, fit_jet_count: int) -> MapError:
        """Measure `model`, which has a `transform` method and was fitted on `fit_jet_count` jets."""
        flat_background = model.transform(*task.select_inputs(self.background))
        flat_signals = {
            label: model.transform(*task.select_inputs(jets)) for label, jets in self._signals.items()
        }
        variances = []
        efficiency_ratios = {}
        for discriminant in task.discriminants:
            values = compute_cut_variable(flat_background, discriminant)
            cuts = np.quantile(values, REJECTIONS, method="lower")
            variances.append([self.compute_relative_variance(values > cut, fit_jet_count) for cut in cuts])
            if discriminant.column_index in flat_signals:
                signal_values = compute_cut_variable(flat_signals[discriminant.column_index], discriminant)
                efficiencies = np.mean(signal_values > cuts[:, None], axis=1)
                efficiency_ratios[discriminant] = efficiencies / self._exact_efficiencies[discriminant]
        return MapError(
            np.mean(variances, axis=0), efficiency_ratios, float(np.isnan(flat_background).mean())
        )
