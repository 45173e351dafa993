"""What `unsculpt sweights` reports of a feature: its dependence on the mass, its mean and its histograms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from unsculpt.core.chunked_stats import compute_quantiles
from unsculpt.core.estimate import Estimate
from unsculpt.errors import InputError
from unsculpt.splot.chunks import Chunks
from unsculpt.splot.independence import Dependence, measure_dependence
from unsculpt.splot.results import FeatureHistograms
from unsculpt.splot.sweights import SPlot
from unsculpt.splot.weight_functions import WeightFunctions
from unsculpt.splot.weighted_sums import ComponentSums, WeightedRows

MAX_BIN_COUNT = 30
MIN_BIN_COUNT = 5
# The histogram omits the most extreme values, which would otherwise determine its range.
RANGE_QUANTILES = (0.005, 0.995)


@dataclass(frozen=True)
class FeatureSummary:
    name: str
    dependence: Dependence
    mean: Estimate | None  # of the first component; None if the dependence on the mass invalidates it
    excluded_count: int  # candidates in the fit range whose value is a sentinel or not finite
    histograms: FeatureHistograms


def summarize_feature(splot: SPlot, name: str, chunks: Chunks) -> FeatureSummary:
    """Summarize the feature in `chunks`, which must hold the candidates of the fit."""
    fit = splot.fit
    try:
        dependence = measure_dependence(fit, chunks, 0, splot.options.degree)
    except InputError as error:
        raise InputError(f"feature {name!r}: {error}") from None

    def iterate_values() -> Iterator[np.ndarray]:
        for mass, feature, _ in chunks():
            yield feature[np.isfinite(fit.positions(mass)) & np.isfinite(feature)]

    def iterate_rows(sums: ComponentSums) -> Iterator[WeightedRows]:
        for mass, feature, weights in chunks():
            yield sums.select_rows(fit.positions(mass), feature, weights)

    value_count = 0
    is_integer = True
    for values in iterate_values():
        value_count += len(values)
        is_integer = is_integer and bool((values == np.rint(values)).all())
    edges = _select_edges(
        compute_quantiles(iterate_values, (*RANGE_QUANTILES, 0, 1)), value_count, is_integer
    )

    functions = WeightFunctions(fit, splot.options)
    component_sums = [ComponentSums(functions, index, False) for index in range(len(fit.names))]
    histograms = FeatureHistograms(name, None, edges, {}, {}, is_valid=not dependence.matters)
    for component, sums in zip(fit.names, component_sums, strict=True):
        histograms.counts[component], covariance = sums.compute_histogram(iterate_rows(sums), edges)
        histograms.errors[component] = np.sqrt(covariance.diagonal().clip(min=0))
    first_sums = component_sums[0]
    mean = None if dependence.matters else first_sums.compute_mean(partial(iterate_rows, first_sums))
    return FeatureSummary(name, dependence, mean, fit.candidate_count - value_count, histograms)


def _select_edges(quantiles: np.ndarray, value_count: int, is_integer: bool) -> np.ndarray:
    """`quantiles` are those at `RANGE_QUANTILES`, then the minimum and the maximum."""
    low, high = quantiles[:2] if quantiles[0] < quantiles[1] else quantiles[2:]
    if low == high or is_integer:
        # Every bin holds the same number of integers.
        width = np.ceil((high - low + 1) / MAX_BIN_COUNT)
        return low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
    return np.linspace(low, high, int(np.clip(np.sqrt(value_count) / 4, MIN_BIN_COUNT, MAX_BIN_COUNT)) + 1)
