"""A population whose score is Gaussian at each mass, so that the true pass rate of any cut is known."""

import numpy as np
from scipy.stats import norm


def compute_moments(mass, is_data=False):
    """Return the mean and the width; in data they are shifted and stretched smoothly."""
    log_mass = np.log(mass / 100)
    resonance = np.exp(-0.5 * (np.log(mass / 85) / 0.12) ** 2)
    mean, width = 0.8 * log_mass + 1.2 * resonance - 3, 1 + 0.2 * np.tanh(log_mass) + 0.5 * resonance
    stretch, shift = (1.12 + 0.04 * log_mass, 0.7 - 0.2 * log_mass) if is_data else (1, 0)
    return stretch * mean + shift, stretch * width


def sample_jets(jet_count, seed, is_data=False):
    """Return the scores and the masses."""
    rng = np.random.default_rng([seed, is_data, 7])
    mass = 30 * 10 ** rng.random(jet_count)
    return rng.normal(*compute_moments(mass, is_data)), mass


def compute_true_rates(model, flat_cut, mass, is_data=False, replica_index=None):
    """Return the probability that a jet at each `mass` passes `flat_cut`."""
    cut = model.inverse_transform(np.broadcast_to(flat_cut, len(mass)), mass, replica_index=replica_index)
    return norm.sf(cut, *compute_moments(mass, is_data))


def compute_pulls(model, rejection, mass, is_data=False):
    """Return the error of a `QuantileMap`'s pass rate at each `mass`, in units of the replicas' spread."""
    nominal, *replicas = (
        compute_true_rates(model, rejection, mass, is_data, index)
        for index in (None, *range(model.replica_count))
    )
    return (nominal - (1 - rejection)) / np.std(replicas, axis=0, ddof=1)
