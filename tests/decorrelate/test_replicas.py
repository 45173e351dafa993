import gaussian_jets
import numpy as np
import pytest
from helpers import make_toy_jets

import unsculpt
from unsculpt import InputError
from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.training.sources import _shift_quantiles


@pytest.mark.parametrize("is_weighted", [False, True])
def test_spread_of_replicas_is_the_true_error_of_the_pass_rate(is_weighted):
    rejections = np.repeat([0.9, 0.99, 0.999], 40)
    mass = np.tile(np.geomspace(32, 280, 40), 3)
    pulls = []
    for seed in range(6):
        scores, fit_mass = gaussian_jets.sample_jets(100_000, seed)
        rng = np.random.default_rng(seed)
        weights = rng.lognormal(0, 0.6, 100_000) * rng.choice([-1, 1], 100_000, p=[0.1, 0.9]) / fit_mass
        model = unsculpt.QuantileMap(score_kind="logit", replica_count=20)
        model.fit(scores, fit_mass, weights if is_weighted else None)
        pulls.append(gaussian_jets.compute_pulls(model, rejections, mass).reshape(3, -1))
    widths = np.sqrt(np.mean(np.square(pulls), axis=(0, 2)))
    assert np.all((widths > 0.8) & (widths < 1.25)), widths


@pytest.mark.parametrize(
    ("model_class", "options", "one_score"),
    [
        (unsculpt.QuantileMap, {"joint": False}, False),
        (unsculpt.DDT, {}, True),
        (unsculpt.Cnots, {}, False),
        (unsculpt.CFlow, {"steps": 10}, True),
    ],
)
def test_replicas_vary_around_a_nominal_map_that_they_leave_unchanged(
    model_class, options, one_score, tmp_path
):
    scores, mass = make_toy_jets(2000, one_score=one_score)
    without, with_two, model = (
        model_class(replica_count=count, **options).fit(scores, mass) for count in (0, 2, 3)
    )
    model.save(tmp_path / "model")
    model = unsculpt.load(tmp_path / "model")
    mass[0] = 1e4
    nominal = without.transform(scores, mass)
    replica = model.transform(scores, mass, replica_index=1)
    np.testing.assert_array_equal(model.transform(scores, mass), nominal)
    np.testing.assert_array_equal(with_two.transform(scores, mass, replica_index=1), replica)
    np.testing.assert_array_equal(np.isnan(replica), np.isnan(nominal))
    for other in (nominal, model.transform(scores, mass, replica_index=np.int64(2))):
        assert 0.003 < np.nanmean(np.abs(replica - other)) / np.nanstd(nominal) < 0.3


def test_model_of_two_conditions_with_20_replicas_is_under_5_mb(tmp_path):
    model = unsculpt.Cnots(replica_count=20).fit(*make_toy_jets(5000, one_score=True, with_pt=True))
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 5e6


def test_replica_keeps_the_order_of_scores_and_rejects_invalid_indices():
    model = unsculpt.QuantileMap(score_kind="logit", replica_count=2).fit(*gaussian_jets.sample_jets(1000, 0))
    scores = np.linspace(-9.5, 5, 2000)
    for mass in (35, 85, 250):
        assert (np.diff(model.transform(scores, np.full(2000, mass), replica_index=1)) >= 0).all()
    for index in (-1, 2, 0.0, True):
        with pytest.raises(
            InputError, match="replica_index must be an integer from 0 to below replica_count=2"
        ):
            model.transform(scores, scores, replica_index=index)


@pytest.mark.parametrize("count", [-1, 2.5, True, 1001])
def test_invalid_replica_count_is_rejected(count):
    with pytest.raises(InputError, match="replica_count"):
        unsculpt.DDT(replica_count=count)


def test_report_gives_tightest_rejection_from_effective_size_and_the_range_with_finite_scores():
    scores, mass = gaussian_jets.sample_jets(4000, 0)
    # Half of the rows have almost no weight.
    model = unsculpt.DDT(score_kind="logit").fit(scores, mass, np.resize([1, 1e-9], 4000))
    assert model.report.max_rejection == pytest.approx(1 - 100 / 2000)
    ((low, high),) = model.report.condition_ranges
    flat = model.transform(np.zeros(4), [0.999 * low, low, high, 1.001 * high])
    assert np.isfinite(flat).tolist() == [False, True, True, False]
    assert "tightest supported rejection: 95 %" in str(model.report)


def test_network_error_in_a_sparse_tail_does_not_move_the_core():
    levels = np.linspace(-4, 4, 41)
    source = NodeQuantiles(None, levels[None], levels)
    shifts = np.where(np.abs(levels) > 3, -2 * levels, 0.05)[None]
    (quantiles,) = _shift_quantiles(source, shifts).quantiles
    core_mask = np.abs(levels) <= 3
    np.testing.assert_allclose(quantiles[core_mask], levels[core_mask] + 0.05)
    assert (np.diff(quantiles) > 0).all()
