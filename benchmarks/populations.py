"""Jet populations whose distribution is known, so that a sample of any size can be drawn.

The classes are QCD (label 0), top (1) and W/Z (2). Each population is a different hard case for a map.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

MASS_RANGE = (30.0, 380.0)
PT_RANGE = (400.0, 1200.0)
SIGNAL_LABELS = (1, 2)
# By signal class, shape (2, 1).
PEAK_MASSES = np.array([[173.0], [84.0]])
PEAK_FRACTION = 0.8
PEAK_RELATIVE_WIDTH = 0.09

# Columns by name: "scores" of shape (N, K), and "mass", "pt" and "rho" of shape (N,).
Jets = dict[str, np.ndarray]


@dataclass(frozen=True)
class Population:
    """The background's mass spectrum, and the tagger's response."""

    # (pt, rng) -> mass
    sample_mass: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    # (mass, pt, latent, rng) -> log(p_k / p_qcd) of shape (2, N). `latent`, shape (2, N), is standard
    # normal for the background; a signal has a higher mean in the row of its class.
    compute_logits: Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]

    def sample_jets(self, jet_count: int, label: int, seed: int) -> Jets:
        """Sample jets of the class `label`, in single precision as in an experiment's files."""
        rng = np.random.default_rng([seed, label])
        pt = _sample_power_law(jet_count, -5, PT_RANGE, rng)
        mass = self.sample_mass(pt, rng)
        latent = rng.standard_normal((2, jet_count))
        if label:
            peak_mass = PEAK_MASSES[label - 1] * rng.lognormal(0, PEAK_RELATIVE_WIDTH, jet_count)
            mass = np.where(rng.random(jet_count) < PEAK_FRACTION, peak_mass, mass)
            latent += np.where(np.equal(SIGNAL_LABELS, label), 2.3, 0.5)[:, None]
        return _build_jets(self.compute_logits(mass, pt, latent, rng), mass, pt)


def _build_jets(logits: np.ndarray, mass: np.ndarray, pt: np.ndarray) -> Jets:
    scores = softmax(np.vstack([np.zeros(len(mass)), logits]), axis=0).T
    columns = {"scores": scores, "mass": mass, "pt": pt, "rho": 2 * np.log(mass / pt)}
    return {name: values.astype(np.float32, order="C") for name, values in columns.items()}


def _sample_power_law(
    jet_count: int, exponent: float, limits: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Sample the density x ** `exponent` between `limits`."""
    low, high = np.power(limits, exponent + 1)
    return (low + (high - low) * rng.random(jet_count)) ** (1 / (exponent + 1))


def _sample_power_law_mass(pt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _sample_power_law(len(pt), -1.7, MASS_RANGE, rng)


def _sample_sudakov_mass(pt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a log-normal mass that is proportional to `pt`, truncated to `MASS_RANGE`."""
    median, width = 0.17 * pt, 0.55
    low, high = (ndtr(np.log(limit / median) / width) for limit in MASS_RANGE)
    return median * np.exp(width * ndtri(rng.uniform(low, high)))


def _sample_exponential_mass(pt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    low, high = MASS_RANGE
    scale = 50 + 0.05 * pt
    return low - scale * np.log1p(rng.random(len(pt)) * np.expm1((low - high) / scale))


def _compute_resonances(mass: np.ndarray, relative_width: float | np.ndarray) -> np.ndarray:
    """Return a Gaussian of height 1 at each of `PEAK_MASSES`, shape (2, N)."""
    return np.exp(-0.5 * (np.log(mass / PEAK_MASSES) / relative_width) ** 2)


def _correlate_latent(latent: np.ndarray, correlation: float | np.ndarray) -> np.ndarray:
    """Mix the two rows symmetrically, so that they keep unit variance and have `correlation`."""
    angle = np.arcsin(correlation) / 2
    return np.cos(angle) * latent + np.sin(angle) * latent[::-1]


def _compute_skewed_logits(
    mass: np.ndarray, pt: np.ndarray, latent: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """No resonance: the location, the scale and the skewness drift with the mass, and the tails are heavy."""
    log_mass = np.log(mass / 100)
    skewness = 0.3 + np.array([[0.2], [-0.25]]) * np.tanh(1.5 * log_mass)
    residuals = np.sinh(1.1 * np.arcsinh(_correlate_latent(latent, 0.35)) + skewness)
    location = np.array([[1.5], [0.5]]) * log_mass - 0.6 * log_mass**2 - 0.7 * np.log(pt / 500) - 4
    return location + 0.8 * np.exp(0.2 * log_mass) * residuals


def _compute_resonant_logits(
    mass: np.ndarray, pt: np.ndarray, latent: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A tagger that has learned both masses, whose resolution and class correlation vary."""
    log_pt = np.log(pt / 500)
    resonances = _compute_resonances(mass, 0.1 + 0.04 * log_pt)
    residuals = _correlate_latent(latent, 0.15 + 0.45 * np.tanh(2 * np.log(mass / 120)))
    # Top jets need a mass above the W boson's, and W/Z jets are rare above the top quark's.
    thresholds = np.vstack([3 * expit((mass - 115) / 12) - 7, -3.5 - 2 * expit((mass - 140) / 25)])
    location = thresholds + np.array([[1.6], [2.4]]) * resonances + np.array([[0.8], [-0.9]]) * log_pt
    scale = 1 + 0.5 * resonances + 0.15 * log_pt
    return location + scale * residuals + (0.1 + 0.5 * resonances) * np.logaddexp(0, 2 * residuals - 2)


def _compute_bimodal_logits(
    mass: np.ndarray, pt: np.ndarray, latent: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Up to 3 % of the background near the W/Z mass is signal-like, and forms a second mode."""
    is_signal_like = rng.random(len(mass)) < 0.03 * _compute_resonances(mass, 0.12)[1]
    residuals = _correlate_latent(latent, -0.2)
    residuals[1] = np.where(is_signal_like, 3.4 + 0.45 * latent[1], residuals[1])
    location = np.array([[0.9], [-0.6]]) * np.log(mass / 100) + 0.4 * np.log(pt / 500) - 3.5
    return location + 1.4 * residuals


POPULATIONS = {
    "skewed": Population(_sample_power_law_mass, _compute_skewed_logits),
    "resonant": Population(_sample_sudakov_mass, _compute_resonant_logits),
    "bimodal": Population(_sample_exponential_mass, _compute_bimodal_logits),
}


def sample_many_classes(jet_count: int, class_count: int, seed: int) -> Jets:
    """Sample background jets of a tagger whose signal classes each have a resonance at another mass."""
    rng = np.random.default_rng(seed)
    pt = _sample_power_law(jet_count, -5, PT_RANGE, rng)
    mass = _sample_sudakov_mass(pt, rng)
    peak_masses = np.geomspace(80, 175, class_count - 1)[:, None]
    resonances = np.exp(-0.5 * (np.log(mass / peak_masses) / 0.12) ** 2)
    residuals = 0.6 * rng.standard_normal(jet_count) + 0.8 * rng.standard_normal(resonances.shape)
    return _build_jets(2 * resonances - 4.5 + (1.2 + 0.5 * resonances) * residuals, mass, pt)
