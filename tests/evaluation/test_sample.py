import numpy as np
import pytest

from unsculpt.evaluation.binning import Binning
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.sample import build_sample
from unsculpt.evaluation.scoring import ScoredJets
from unsculpt.metrics.options import MetricsOptions
from unsculpt.utils.options import OptionError


def build_uniform_sample(jet_count, mass_range, weights=None):
    """Return background jets whose mass is uniform between 0 and 100, in 10 bins."""
    mass = 100 * (np.arange(jet_count) + 0.5) / jet_count
    weights = np.ones(jet_count) if weights is None else weights
    jets = ScoredJets({"mass": mass}, weights, np.zeros(jet_count), np.ones(jet_count, bool), {})
    return build_sample(jets, MetricsOptions(bins=10), EvaluationSettings(mass_range=mass_range), seed=0)


def test_mass_histogram_sums_weights_and_includes_the_overflow():
    sample = build_uniform_sample(100, (25, 75), weights=np.tile([2.0, -1, 2, 2, 2], 20))
    binning = Binning(sample, discriminant_count=1)
    histograms = CutHistograms(binning, np.array([0.5]))
    histograms.add_jets(binning.bin_jets(sample.jets), np.arange(100) % 2.0)
    total = histograms.sum_background(binning.mass_axis)
    assert total.weights.tolist() == [42, *[7] * 8, 42]
    assert total.magnitudes.tolist() == [54, *[9] * 8, 54]
    assert total.squares.tolist() == [102, *[17] * 8, 102]


@pytest.mark.parametrize(
    ("jet_count", "valid_limit", "invalid_limit", "required_count"),
    [(100, 20, 19, 20), (5000, 1, 0.98, 50), (100_000, 0.1, 0.099, 100)],
)
def test_build_sample_requires_enough_background_in_the_mass_range(
    jet_count, valid_limit, invalid_limit, required_count
):
    assert build_uniform_sample(jet_count, (0, valid_limit)).mass_edges[-1] == valid_limit
    with pytest.raises(OptionError, match=f"mass_range: must hold at least {required_count} "):
        build_uniform_sample(jet_count, (0, invalid_limit))
