"""The fit of one increasing map per coordinate, which is the whole map of one score."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr

from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.targets import Target
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.regression.normal_scores import NormalScoreMap
from unsculpt.decorrelate.transforms.quantile import QuantileTransform

_KNOTS = np.linspace(-7, 7, 281)
# The log-odds of a uniform probability.
LOGISTIC_TARGET = NormalScoreMap(log_ndtr(_KNOTS) - log_ndtr(-_KNOTS), _KNOTS)
# Flat log-odds stay below this plus their normal score. That is 10 at 99.99 % rejection, where one step of
# a float32 probability then changes the pass rate by 0.5 %.
MAX_MEDIAN_LOG_ODDS = 6.3
# The minimum slope of a target, per standard deviation and relative to its value: 2,000 steps of a float32.
MIN_RELATIVE_SLOPE = 2.5e-4


def fit_source_quantiles(data: FitData) -> list[NodeQuantiles]:
    """Return the conditional distribution of each coordinate."""
    return data.tabulate_distributions(data.distributions)


def choose_marginal_targets(
    data: FitData, sources: Sequence[NodeQuantiles], target: Target
) -> list[NormalScoreMap]:
    """Return the marginals of `target`; `sources` give those of the source target more precisely."""
    if target.is_source:
        targets = [source.compute_mixture(data.node_weights) for source in sources]
    else:
        targets = [NormalScoreMap.fit(points) for points in target.coordinates]
    return [_make_resolvable(marginal, target.decoder) for marginal in targets]


def fit_one_score(data: FitData, target: Target) -> QuantileTransform:
    """Return the map that matches the conditional quantiles to those of the target."""
    sources = fit_source_quantiles(data)
    targets = choose_marginal_targets(data, sources, target)
    return QuantileTransform.create(sources, targets, data.grid.shape)


def _make_resolvable(target: NormalScoreMap, decoder: ScoreDecoder) -> NormalScoreMap:
    """Change `target` only where float32 could not tell its quantiles apart, after `decoder`."""
    values = target.values
    if decoder.kind == "probability":
        values = np.minimum(values, MAX_MEDIAN_LOG_ODDS + target.normal_scores)
    min_steps = MIN_RELATIVE_SLOPE * np.abs(values[1:]) * np.diff(target.normal_scores)
    additions = np.r_[0, np.maximum(min_steps - np.diff(values), 0).cumsum()]
    return NormalScoreMap(
        values + additions - np.interp(0, target.normal_scores, additions), target.normal_scores
    )
