"""The pulls of a weak peak's yield in pseudo-experiments, and how often its fit raises `FitError`."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from result_tables import define_column

import unsculpt

EXPERIMENT_COUNT = 200
MASS_RANGE = (5100, 5600)
PEAK_MEAN = 5367
PEAK_SIGMA = 15
BACKGROUND_COUNT = 5000
BACKGROUND_DECAY = 1.5  # the logarithm of the ratio of the densities at the two limits
# 120 candidates have an expected significance of 5.
SIGNAL_COUNTS = (0, 60, 90, 120, 250, 500)
MIN_PULL_COUNT = 10


@dataclass(frozen=True)
class WeakPeakResult:
    """The pulls of the fits that did not raise; NaN if there are too few."""

    shape: str = define_column("mean and sigma")
    signal_count: int = define_column("signal")
    error_fraction: float = define_column("raises", format_spec=".0%")
    pull_mean: float = define_column("pull mean", format_spec=".2f")
    pull_width: float = define_column("pull width", format_spec=".2f")


def _sample_masses(signal_count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, signal_count])
    signal = rng.normal(PEAK_MEAN, PEAK_SIGMA, rng.poisson(signal_count))
    levels = rng.random(rng.poisson(BACKGROUND_COUNT))
    positions = -np.log1p(levels * np.expm1(-BACKGROUND_DECAY)) / BACKGROUND_DECAY
    return np.concatenate([signal, MASS_RANGE[0] + np.ptp(MASS_RANGE) * positions])


def _measure_pulls(signal_count: int, is_fixed: bool) -> WeakPeakResult:
    fixed = {"signal.mean": PEAK_MEAN, "signal.sigma": PEAK_SIGMA} if is_fixed else {}
    pulls = []
    for seed in range(EXPERIMENT_COUNT):
        with suppress(unsculpt.FitError):
            estimate = unsculpt.fit_mass(_sample_masses(signal_count, seed), MASS_RANGE, fixed=fixed).yields[
                "signal"
            ]
            pulls.append((estimate.value - signal_count) / estimate.error)
    mean, width = (np.mean(pulls), np.std(pulls)) if len(pulls) >= MIN_PULL_COUNT else (np.nan, np.nan)
    error_fraction = 1 - len(pulls) / EXPERIMENT_COUNT
    return WeakPeakResult("fixed" if is_fixed else "free", signal_count, error_fraction, mean, width)


def benchmark_weak_peaks() -> list[WeakPeakResult]:
    """Fit each signal size with a free shape, and the two smallest also with the true one."""
    return [
        *(_measure_pulls(count, is_fixed=False) for count in SIGNAL_COUNTS),
        *(_measure_pulls(count, is_fixed=True) for count in SIGNAL_COUNTS[:2]),
    ]
