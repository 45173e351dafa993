"""The joint map of class probabilities keeps the signal-like tail of both kinds of discriminant."""

import numpy as np
import pytest
from helpers import compute_chi2_per_ndf
from scipy.special import softmax

from unsculpt import CFlow, Cnots


def compute_discriminants(scores):
    """Return the last class's odds against the background, and against all others."""
    return np.column_stack([scores[:, -1] / scores[:, 0], scores[:, -1] / scores[:, :-1].sum(axis=1)])


def draw_logits(row_count, class_count, rng, is_signal=False):
    """Return logits that do not depend on the mass; the signal classes share most of their variance."""
    logits = 2 * rng.standard_normal((row_count, 1)) + rng.standard_normal((row_count, class_count)) - 4
    logits[:, 0] = 0
    return logits + is_signal * np.r_[0, np.full(class_count - 2, 4), 6]


@pytest.mark.parametrize(
    ("model_class", "class_count", "steps"), [(Cnots, 3, None), (Cnots, 5, 30), (CFlow, 3, 30)]
)
def test_independent_scores_are_almost_unchanged(model_class, class_count, steps):
    rng = np.random.default_rng(0)
    scores = softmax(draw_logits(20_000, class_count, rng), axis=1)
    mass = rng.uniform(50, 250, 20_000)
    flat = model_class(steps=steps).fit(scores, mass).transform(scores, mass)
    before = np.log(compute_discriminants(scores))
    changes = np.log(compute_discriminants(flat)) - before
    assert np.abs(changes).mean() < 0.05
    assert np.abs(changes[before > np.quantile(before, 0.999, axis=0)]).mean() < 0.2


def test_tight_cuts_are_flat_and_keep_the_signal_efficiency():
    rng = np.random.default_rng(0)

    def draw_jets(mass, is_signal=False):
        peaks = 3 * np.exp(-0.5 * ((mass[:, None] - [1e6, 173, 85]) / 18) ** 2)
        return softmax(draw_logits(len(mass), 3, rng, is_signal) + peaks, axis=1), mass

    model = Cnots().fit(*draw_jets(rng.uniform(50, 250, 100_000)))
    scores, mass = draw_jets(rng.uniform(50, 250, 100_000))
    for values in compute_discriminants(model.transform(scores, mass)).T:
        assert compute_chi2_per_ndf(values, mass, (0.9, 0.99, 0.999), bins=10) < 2.5

    background, signal = (draw_jets(np.full(100_000, 85.0), is_signal) for is_signal in (False, True))

    def compute_efficiencies(background_scores, signal_scores):
        cuts = np.quantile(compute_discriminants(background_scores), 0.999, axis=0)
        return (compute_discriminants(signal_scores) > cuts).mean(axis=0)

    expected = compute_efficiencies(background[0], signal[0])
    ratios = compute_efficiencies(model.transform(*background), model.transform(*signal)) / expected
    # The two cuts select different jets, and the one against the background has priority.
    assert (ratios > [0.9, 0.75]).all()
