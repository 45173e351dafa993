import numpy as np
import pytest

from unsculpt import InputError, SPlot, fit_mass, probabilities_from_sweights
from unsculpt.splot.toy import toy_candidates


def test_probabilities_from_sweights_match_fit_and_detect_cut():
    toy = toy_candidates(30_000)
    event_weights = np.random.default_rng(0).uniform(0.5, 2, len(toy.mass))
    fit = fit_mass(toy.mass, (0.1, 0.9), sample_weight=event_weights)
    sweights = np.column_stack(list(SPlot(fit).weights(toy.mass, event_weights).values()))
    for columns in (sweights, sweights[:, 0]):
        actual = probabilities_from_sweights(columns, event_weights)
        np.testing.assert_allclose(actual, fit.probabilities(toy.mass), atol=1e-8)
    pass_mask = toy.features[:, 0] < -0.5
    with pytest.raises(InputError, match="cut was applied after the fit"):
        probabilities_from_sweights(sweights[pass_mask], event_weights[pass_mask])


def test_probabilities_from_sweights_rejects_constant_weights():
    with pytest.raises(InputError, match="require rank 2, got 1"):
        probabilities_from_sweights(np.full(100, 0.3))
