"""Mass spectra with known truth, for the tests of the mass fit."""

import numpy as np

MASS_RANGE = (5000, 5600)
BACKGROUND_SCALE = 300
PEAK_MEAN = 5280
PEAK_SIGMA = 18


def sample_background(rng, size):
    return MASS_RANGE[0] - BACKGROUND_SCALE * np.log1p(rng.random(size) * np.expm1(-2))


def sample_masses(seed=0, signal_count=4000, background_count=16_000):
    rng = np.random.default_rng(seed)
    signal = rng.normal(PEAK_MEAN, PEAK_SIGMA, signal_count)
    return np.concatenate([signal, sample_background(rng, background_count)])


def sample_pseudo_experiment(seed, signal_count, background_count):
    """Return masses whose two counts have Poisson fluctuations."""
    counts = np.random.default_rng([seed, 1]).poisson([signal_count, background_count])
    return sample_masses(seed, *counts)


def compute_pull(estimate, expected):
    return (estimate.value - expected) / estimate.error
