"""Templates with known properties, which need neither files nor a model."""

import numpy as np

from unsculpt.search.analysis import Search
from unsculpt.search.templates import SampleTemplates


def make_templates(pass_counts, fail_counts, replica_shifts=None, weight=1e-3):
    """Return templates of jets of one `weight`. The counts have shape (B,), or (1 + V, B) with variations."""
    sums = np.stack([np.atleast_2d(pass_counts), np.atleast_2d(fail_counts)], axis=1).astype(float)
    bin_count = sums.shape[-1]
    shifts = np.zeros((1, bin_count)) if replica_shifts is None else replica_shifts
    return SampleTemplates(sums, weight * np.abs(sums), np.zeros(bin_count), shifts)


def make_search(background_count=1e5, signal_count=300, map_error=0.02, bin_count=8, **fields):
    """Return a peak on a falling spectrum at 90 % rejection, with replicas that are smooth in the mass."""
    positions = np.linspace(0, 1, bin_count)
    totals = np.exp(-2 * positions)
    totals *= background_count / totals.sum()
    peak = np.exp(-0.5 * ((positions - 0.4) / 0.1) ** 2)
    peak *= signal_count / peak.sum()
    basis = np.cos(np.pi * np.arange(1, 5)[:, None] * positions)
    shifts = map_error * 0.1 * totals * (np.random.default_rng(0).normal(size=(20, len(basis))) @ basis)
    signals = {"peak": make_templates(0.6 * peak, 0.4 * peak)}
    return Search(make_templates(0.1 * totals, 0.9 * totals, shifts), signals, **fields)
