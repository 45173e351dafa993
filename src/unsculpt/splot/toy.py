"""Toy candidates whose true signal probability is known, for examples, tests and studies."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from unsculpt.errors import InputError

MASS_RANGE = (0.0, 1.0)
SIGNAL_MEAN = 0.5
SIGNAL_SIGMA = 0.08
BACKGROUND_SLOPE = 2.0
FEATURE_COUNT = 12
_AXES = np.eye(FEATURE_COUNT)


class _GaussianPair(NamedTuple):
    """An equal mixture of two unit Gaussians, at `center` + `offset` and `center` - `offset`."""

    center: np.ndarray
    offset: np.ndarray

    def sample_features(self, row_count: int, rng: np.random.Generator) -> np.ndarray:
        signs = rng.choice([-1, 1], (row_count, 1))
        return self.center + signs * self.offset + rng.standard_normal((row_count, FEATURE_COUNT))

    def compute_log_density(self, features: np.ndarray) -> np.ndarray:
        """Return the log density, shape (N,), up to a constant that is the same for all classes."""
        centered = features - self.center
        first_exponent = -np.square(centered - self.offset).sum(axis=1) / 2
        second_exponent = -np.square(centered + self.offset).sum(axis=1) / 2
        return np.logaddexp(first_exponent, second_exponent)


class _GaussianMixture(NamedTuple):
    """An equal mixture of unit Gaussians at `centers`, shape (components, features)."""

    centers: np.ndarray

    def sample_features(self, row_count: int, rng: np.random.Generator) -> np.ndarray:
        features = rng.standard_normal((row_count, self.centers.shape[1]), np.float32)
        features += self.centers[rng.integers(len(self.centers), size=row_count)]
        return features

    def compute_log_density(self, features: np.ndarray) -> np.ndarray:
        """Return the log density, shape (N,), up to a term that is the same for all classes."""
        return logsumexp(features @ self.centers.T - np.square(self.centers).sum(axis=1) / 2, axis=1)


_FeatureDistribution = _GaussianPair | _GaussianMixture

# One entry per sample. The two backgrounds differ more than the two signals.
SIGNALS = (
    _GaussianPair(0.6 * _AXES[0], _AXES[1] + _AXES[2]),
    _GaussianPair(0.6 * _AXES[3], _AXES[1] + _AXES[4]),
)
BACKGROUNDS = (
    _GaussianPair(-0.4 * _AXES[0], _AXES[1] - _AXES[2]),
    _GaussianPair(_AXES[0] + _AXES[5], _AXES[1] - _AXES[4]),
)
# The problem of the studies has as many features as the Higgs data set of Borisyak and Kazeev. Its many
# overlapping components make it hard: a linear classifier is weak, and a network needs a large sample.
STUDY_FEATURE_COUNT = 28
STUDY_COMPONENT_COUNT = 32
STUDY_CENTER_STD = 0.5
_STUDY_CENTERS = np.random.default_rng(0).normal(
    0, STUDY_CENTER_STD, (4, STUDY_COMPONENT_COUNT, STUDY_FEATURE_COUNT)
)
STUDY_SIGNALS = tuple(map(_GaussianMixture, _STUDY_CENTERS[:2].astype(np.float32)))
STUDY_BACKGROUNDS = tuple(map(_GaussianMixture, _STUDY_CENTERS[2:].astype(np.float32)))


class Candidates(NamedTuple):
    """A toy sample of N candidates.

    Attributes
    ----------
    mass : ndarray of shape (N,)
        Masses, from 0 to 1.
    features : ndarray of shape (N, 12)
        Features, which are independent of the mass within each class.
    label : ndarray of shape (N,)
        1 for signal and 0 for background.
    signal_probability : ndarray of shape (N,)
        True p(signal | features), which does not use the mass.
    """

    mass: np.ndarray
    features: np.ndarray
    label: np.ndarray
    signal_probability: np.ndarray


def toy_candidates(size: int, signal_share: float = 0.3, seed: int = 0, sample: int = 0) -> Candidates:
    """Generate toy candidates with a mass peak and twelve features.

    The signal's mass is a Gaussian with mean 0.5 and width 0.08; the background's is exp(-2 m) on [0, 1].
    Each class draws its features from a mixture of two Gaussians, so no linear classifier is optimal.

    Parameters
    ----------
    size : int
        Number of candidates.
    signal_share : float, default 0.3
        Probability that a candidate is signal, from 0 to 1.
    seed : int, default 0
        Random seed.
    sample : {0, 1}, default 0
        Index of the feature distributions. `TwoSampleClassifier` can separate the signals of the two samples.

    Returns
    -------
    Candidates
        Masses, features, true labels and true signal probabilities.

    Raises
    ------
    InputError
        If `signal_share` or `sample` is out of range.
    """
    if not 0 <= signal_share <= 1:
        raise InputError(f"signal_share must be in [0, 1], got {signal_share}")
    if sample not in range(len(SIGNALS)):
        raise InputError(f"sample must be 0 or 1, got {sample!r}")
    rng = np.random.default_rng([seed, sample])
    return _generate_candidates(SIGNALS[sample], BACKGROUNDS[sample], size, signal_share, rng)


def generate_study_candidates(size: int, signal_share: float, seed: int, sample: int = 0) -> Candidates:
    """Generate candidates with the masses of `toy_candidates` and `STUDY_FEATURE_COUNT` features."""
    rng = np.random.default_rng([seed, sample])
    return _generate_candidates(STUDY_SIGNALS[sample], STUDY_BACKGROUNDS[sample], size, signal_share, rng)


def _generate_candidates(
    signal: _FeatureDistribution,
    background: _FeatureDistribution,
    size: int,
    signal_share: float,
    rng: np.random.Generator,
) -> Candidates:
    signal_mask = rng.random(size) < signal_share
    background_mass = -np.log1p(rng.random(size) * np.expm1(-BACKGROUND_SLOPE)) / BACKGROUND_SLOPE
    mass = np.where(
        signal_mask, rng.normal(SIGNAL_MEAN, SIGNAL_SIGMA, size).clip(*MASS_RANGE), background_mass
    )
    features = np.where(
        signal_mask[:, None], signal.sample_features(size, rng), background.sample_features(size, rng)
    )
    with np.errstate(divide="ignore"):
        prior_log_odds = np.log(signal_share) - np.log1p(-signal_share)
    log_odds = (
        prior_log_odds + signal.compute_log_density(features) - background.compute_log_density(features)
    )
    return Candidates(mass, features, signal_mask.astype(int), expit(log_odds))


def compute_two_sample_log_odds(features: np.ndarray) -> np.ndarray:
    """Return the optimal score, shape (N,), for the studies' signal of sample 1 against that of sample 0."""
    return STUDY_SIGNALS[1].compute_log_density(features) - STUDY_SIGNALS[0].compute_log_density(features)
