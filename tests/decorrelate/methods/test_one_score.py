"""`QuantileMap` and `DDT`, compared with distributions whose quantiles are known."""

import numpy as np
import pytest
from helpers import make_toy_jets
from scipy import stats

from unsculpt import DDT, InputError, QuantileMap


def make_distribution(mass):
    return stats.gamma(2 + mass / 100, loc=np.sin(mass / 40), scale=0.5)


@pytest.fixture(scope="module")
def gamma_sample():
    rng = np.random.default_rng(0)
    mass = rng.uniform(20, 300, 200_000)
    return make_distribution(mass).rvs(random_state=rng), mass


def test_quantile_map_equals_conditional_cdf(gamma_sample):
    feature, mass = gamma_sample
    actual = QuantileMap(score_kind="real").fit(feature, mass).transform(feature, mass)
    assert np.abs(actual - make_distribution(mass).cdf(feature)).mean() < 0.004


@pytest.mark.parametrize(("signal_side", "level"), [("above", 0.95), ("below", 0.05)])
def test_ddt_subtracts_conditional_quantile(gamma_sample, signal_side, level):
    model = DDT(score_kind="real", rejection=0.95, signal_side=signal_side).fit(*gamma_sample)
    mass = np.linspace(30, 290, 50)
    assert np.abs(model.transform(make_distribution(mass).ppf(level), mass)).mean() < 0.03


def test_ddt_maps_probability_cut_to_one_half():
    model = DDT(rejection=0.9).fit(*make_toy_jets(50_000, one_score=True))
    flat = model.transform(*make_toy_jets(50_000, seed=1, one_score=True))
    assert (flat > 0.5).mean() == pytest.approx(0.1, abs=0.006)


@pytest.mark.parametrize("model_class", [QuantileMap, DDT])
def test_fit_rejects_several_scores(model_class):
    with pytest.raises(InputError, match="takes one score"):
        model_class().fit(*make_toy_jets(1000))
