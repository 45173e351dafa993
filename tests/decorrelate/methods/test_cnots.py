from dataclasses import replace

import numpy as np
import pytest
from helpers import compute_chi2_per_ndf, make_toy_jets
from scipy import stats
from scipy.linalg import sqrtm
from scipy.special import softmax

from unsculpt import CFlow, Cnots, FitError, InputError
from unsculpt.decorrelate.methods import cnots
from unsculpt.decorrelate.paper import minimax
from unsculpt.decorrelate.regression import level_calibration


def compute_gaussian_parameters(condition):
    """Return a mean and a covariance that depend on `condition`."""
    correlation = 0.3 + 0.4 * condition
    covariance = np.array([[condition, correlation], [correlation, 1.0]])
    return np.array([condition - 1.5, 0.5 * (1.5 - condition)]), covariance


@pytest.mark.parametrize(("options", "tolerance"), [({}, 0.06), ({"recipe": "paper", "steps": 140}, 0.15)])
def test_fit_finds_optimal_map_between_gaussians(options, tolerance, monkeypatch):
    monkeypatch.setattr(minimax, "BATCH_SIZE", 256)  # the published 1024 takes a minute
    rng = np.random.default_rng(0)
    conditions = np.linspace(1, 2, 200)
    features = np.concatenate(
        [rng.multivariate_normal(*compute_gaussian_parameters(condition), 300) for condition in conditions]
    )
    target_mean = np.array([1, -1])
    target_covariance = np.array([[1.0, -0.5], [-0.5, 1.5]])
    target = rng.multivariate_normal(target_mean, target_covariance, 50_000)
    model = Cnots(score_kind="real", target=target, **options).fit(features, np.repeat(conditions, 300))
    for condition in (1.2, 1.8):
        mean, covariance = compute_gaussian_parameters(condition)
        root = sqrtm(covariance)
        matrix = np.linalg.inv(root) @ sqrtm(root @ target_covariance @ root) @ np.linalg.inv(root)
        points = rng.multivariate_normal(mean, covariance, 2000)
        expected = target_mean + (points - mean) @ matrix
        assert np.abs(model.transform(points, np.full(2000, condition)) - expected).mean() < tolerance
        # A shift alone must not pass.
        assert np.abs(points - mean + target_mean - expected).mean() > 3 * tolerance


@pytest.fixture(scope="module")
def three_class_model():
    return Cnots().fit(*make_toy_jets(30_000)).set_params(device="cpu")


@pytest.fixture(scope="module")
def feature_model():
    scores, mass = make_toy_jets(10_000)
    return Cnots(score_kind="real", steps=150).fit(np.log(scores[:, 1:] / scores[:, :1]), mass)


@pytest.mark.parametrize("mass", [25.0, 80.4, 173.0, 350.0])
def test_map_of_features_is_monotone(feature_model, mass):
    first, second = 3 * np.random.default_rng(0).normal(size=(2, 5000, 2))
    second[:2500] = first[:2500] + second[:2500] / 30
    differences = np.subtract(
        *(feature_model.transform(points, np.full(5000, mass)) for points in (first, second))
    )
    assert ((differences * (first - second)).sum(axis=1) > 0).all()


def test_source_target_preserves_marginal_distributions(three_class_model):
    scores, mass = make_toy_jets(20_000, seed=1)
    assert (
        stats.ks_2samp(scores, three_class_model.transform(scores, mass), nan_policy="omit").statistic.max()
        < 0.03
    )


@pytest.mark.parametrize(
    ("one_score", "options", "expected_marginal"),
    [
        (True, {"target": "uniform"}, stats.uniform()),
        (True, {"target": "dirichlet", "concentration": (5, 2)}, stats.beta(2, 5)),
        (False, {"target": "uniform"}, stats.beta(1, 2)),
        (False, {"target": "dirichlet", "concentration": (4, 2, 3)}, stats.beta(3, 6)),
        (False, {"target": np.random.default_rng(0).dirichlet([6, 1, 2], 20_000)}, stats.beta(2, 7)),
    ],
)
def test_flat_scores_follow_target(one_score, options, expected_marginal):
    model = Cnots(**options).fit(*make_toy_jets(10_000, one_score=one_score))
    scores, mass = make_toy_jets(10_000, seed=1, one_score=one_score)
    flat = model.transform(scores, mass)
    assert (
        stats.kstest(flat if one_score else flat[:, 2], expected_marginal.cdf, nan_policy="omit").statistic
        < 0.04
    )
    assert compute_chi2_per_ndf(flat, mass) < 2.5


def test_real_features_in_mixed_units_become_jointly_normal():
    rng = np.random.default_rng(0)
    mass = rng.uniform(-50, 300, 40_000)
    ratio = rng.beta(2, 5 - mass / 100)
    features = np.column_stack([ratio, 100 * (ratio + rng.gamma(3 + mass / 100) / 10)])
    features[:200, 0] = -999
    model = Cnots(score_kind="real", target="normal").fit(features[:30_000], mass[:30_000])
    flat = model.transform(features[30_000:], mass[30_000:])
    assert model.report.rows_left_out == {"invalid score": 200}
    assert np.isnan(model.transform(features[:200], mass[:200])).all()
    np.testing.assert_allclose(np.cov(flat.T), np.eye(2), atol=0.08)
    assert compute_chi2_per_ndf(np.column_stack([flat, flat.sum(1)]), mass[30_000:]) < 2.2


@pytest.fixture
def short_calibration(monkeypatch):
    """Shorten the search for the level calibration's smoothing, which takes most of some fits."""
    monkeypatch.setattr(level_calibration, "EVALUATION_COUNTS", {3: 4})


# Above 10,000 fitted jets, the slices that both methods share start with the odds, which doubles the time.
@pytest.mark.parametrize(("model_class", "fit_row_count"), [(Cnots, 12_000), (CFlow, 9000)])
@pytest.mark.usefixtures("short_calibration")
def test_fit_flattens_ten_classes(model_class, fit_row_count):
    rng = np.random.default_rng(0)
    mass = rng.uniform(20, 300, 30_000)
    peaks = np.exp(-0.5 * ((mass[:, None] - np.linspace(30, 280, 10)) / 30) ** 2)
    logits = np.eye(10)[0] * 3 + 1.5 * peaks + rng.normal(size=(30_000, 10)) * (1 + 0.3 * peaks)
    scores = softmax(logits, axis=1)
    model = model_class(steps=30).fit(scores[:fit_row_count], mass[:fit_row_count])
    flat = model.transform(scores[20_000:], mass[20_000:])
    np.testing.assert_allclose(flat.sum(1), 1, atol=1e-6)
    assert compute_chi2_per_ndf(scores[20_000:], mass[20_000:]) > 30
    assert compute_chi2_per_ndf(flat, mass[20_000:]) < 2


def round_to_ten_mantissa_bits(scores):
    mantissa, exponent = np.frexp(scores)
    return np.ldexp(np.round(mantissa * 2048) / 2048, exponent)


def round_to_exact_zeros_and_ones(scores):
    saturated = softmax(4 * np.log(scores), axis=1)
    return np.where(saturated < 1e-7, 0, saturated).astype(np.float32)


@pytest.mark.parametrize(
    "distort",
    [
        pytest.param(round_to_ten_mantissa_bits, id="ten bits"),
        pytest.param(round_to_exact_zeros_and_ones, id="zeros and ones"),
        pytest.param(lambda scores: softmax(3 * np.log(scores), axis=1), id="tripled logits"),
        pytest.param(lambda scores: scores.round(2), id="two decimals"),
    ],
)
def test_fit_flattens_rounded_and_saturated_scores(distort, request):
    if distort is round_to_exact_zeros_and_ones:
        request.getfixturevalue("short_calibration")
    scores, mass = make_toy_jets(45_000)
    scores = distort(scores)
    flat = Cnots().fit(scores[:15_000], mass[:15_000]).transform(scores[30_000:], mass[30_000:])
    assert np.isfinite(flat[mass[30_000:] < 400]).all()
    assert compute_chi2_per_ndf(flat, mass[30_000:]) < 2.4


def test_diverging_fit_raises_fit_error(monkeypatch):
    settings = replace(cnots.RESIDUAL_SETTINGS, batch_size=256, peak_learning_rate=1e20)
    monkeypatch.setattr(cnots, "RESIDUAL_SETTINGS", settings)
    with pytest.raises(FitError, match="diverged"):
        Cnots(steps=200).fit(*make_toy_jets(2000))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"target": np.full((200, 2), 0.5)}, "target has 2 columns, but the scores have 3"),
        ({"target": np.full((50, 3), 0.3)}, "target must have at least 100 rows, got 50"),
        ({"target": np.full((200, 3), 2.0)}, "got 200 invalid rows"),
        ({"target": np.full((200, 3), 0.3)}, "constant column"),
        ({"target": "dirichlet", "concentration": (1, 2)}, "2 values for 3 classes"),
        ({"target": "dirichlet", "score_kind": "real"}, "target='dirichlet' requires score_kind"),
    ],
)
def test_fit_rejects_invalid_target(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Cnots(**options).fit(*make_toy_jets(1000))
