from pathlib import Path

import gaussian_jets
import numpy as np
import pytest
from helpers import make_toy_jets
from scipy.special import softmax

import unsculpt
from unsculpt import InputError

WINDOW = (70, 100)
WINDOW_MASSES = np.linspace(*WINDOW, 13)


def create_model(**options):
    return unsculpt.QuantileMap(score_kind="logit", **options)


def find_window_rows(mass):
    return (mass >= WINDOW[0]) & (mass <= WINDOW[1])


def make_rho_jets(jet_count, seed, one_score=True):
    """Return the scores, the conditions (rho, pT) and the masses."""
    scores, conditions = make_toy_jets(jet_count, seed, one_score=one_score, with_pt=True)
    mass, pt = conditions.T
    return scores, np.column_stack([2 * np.log(mass / pt), pt]), mass


@pytest.fixture(scope="module")
def base_model():
    return create_model(replica_count=20).fit(*gaussian_jets.sample_jets(1_000_000, 0))


def test_pass_rate_in_window_is_nominal_on_shifted_and_stretched_data(base_model):
    model = create_model(blind_range=WINDOW, replica_count=20)
    model.fit(*gaussian_jets.sample_jets(500_000, 0, is_data=True), base_model=base_model)
    uncorrected, corrected = (
        gaussian_jets.compute_true_rates(item, 0.99, WINDOW_MASSES, is_data=True) / 0.01
        for item in (base_model, model)
    )
    assert uncorrected.min() > 1.5
    np.testing.assert_allclose(corrected, 1, atol=0.1)
    assert np.abs(gaussian_jets.compute_pulls(model, 0.99, WINDOW_MASSES, is_data=True)).max() < 3
    assert model.report.is_flat
    assert not model.report.gaps


def test_replicas_include_the_errors_of_the_sidebands_and_of_the_base_model(base_model):
    def compute_spread(base, data_count):
        model = create_model(blind_range=WINDOW, replica_count=20)
        model.fit(*gaussian_jets.sample_jets(data_count, 1, is_data=True), base_model=base)
        rates = [gaussian_jets.compute_true_rates(model, 0.99, WINDOW_MASSES, True, i) for i in range(20)]
        return np.std(rates, axis=0).mean()

    small_base = create_model(replica_count=20).fit(*gaussian_jets.sample_jets(8000, 1))
    reference = compute_spread(base_model, 200_000)
    assert compute_spread(base_model, 3000) > 2 * reference
    assert compute_spread(small_base, 200_000) > 2 * reference


@pytest.mark.parametrize("has_base", [False, True])
def test_saved_model_is_identical_whatever_the_window_holds(has_base, base_model, tmp_path):
    scores, mass = gaussian_jets.sample_jets(3000, 2, is_data=True)
    weights = np.linspace(1, 2, 3000)
    inside = find_window_rows(mass)
    variants = [
        (scores, mass, weights),
        (np.where(inside, -999, scores), np.where(inside, 70, mass), np.where(inside, np.nan, weights)),
        (scores[~inside], mass[~inside], weights[~inside]),
    ]
    contents = set()
    for arrays in variants:
        model = create_model(blind_range=WINDOW, replica_count=2)
        model.fit(*arrays, base_model=base_model if has_base else None).save(tmp_path / "model")
        contents.add((tmp_path / "model").read_bytes())
    assert len(contents) == 1


@pytest.mark.parametrize(
    ("model_class", "options", "one_score"),
    [
        (unsculpt.Cnots, {}, False),
        (unsculpt.CFlow, {"steps": 10}, True),
        (unsculpt.DDT, {"rejection": 0.9, "joint": False}, False),
    ],
)
def test_correction_undoes_a_distortion_for_every_method(model_class, options, one_score, tmp_path):
    def distort_scores(scores):
        if one_score or "joint" in options:
            return scores**1.2 / (scores**1.2 + 0.5 * (1 - scores) ** 1.2)
        return softmax(1.2 * np.log(scores) + [0, 0.7, 0.4], axis=1)

    scores, mass = make_toy_jets(9000, one_score=one_score)
    base = model_class(**options).fit(scores, mass)
    model_class(blind_range=WINDOW, **options).fit(distort_scores(scores), mass, base_model=base).save(
        tmp_path / "m"
    )
    scores, mass = scores[find_window_rows(mass)], mass[find_window_rows(mass)]
    expected = base.transform(scores, mass)
    errors = [
        np.abs(model.transform(distort_scores(scores), mass) - expected).mean()
        for model in (unsculpt.load(tmp_path / "m"), base)
    ]
    assert errors[0] < 0.15 * errors[1]


def test_blind_values_select_the_window_of_rho_and_pt():
    scores, conditions, mass = make_rho_jets(8000, 0)
    base = unsculpt.QuantileMap().fit(scores, conditions)
    inside = find_window_rows(mass)
    model = unsculpt.QuantileMap(blind_range=WINDOW)
    model.fit(np.where(inside, 0.999, scores**0.8), conditions, base_model=base, blind_values=mass)
    errors = model.transform(scores**0.8, conditions) - base.transform(scores, conditions)
    assert np.nanmean(np.abs(errors[inside])) < 0.02
    with pytest.raises(InputError, match=r"outside the range of the first condition.*blind_values"):
        model.fit(scores, conditions, base_model=base)


@pytest.mark.parametrize("window", [WINDOW, (84, 86), (250, 400)])
def test_blind_range_without_base_gives_nan_exactly_in_the_window(window):
    model = create_model(blind_range=window).fit(*gaussian_jets.sample_jets(3000, 0))
    mass = np.r_[np.linspace(31, 290, 500), window[0], np.nextafter(window[0], 0)]
    np.testing.assert_array_equal(
        np.isnan(model.transform(np.zeros(len(mass)), mass)), (mass >= window[0]) & (mass <= window[1])
    )
    assert len(model.report.gaps) == 1
    assert f"no jets in {window[0]} to {window[1]} of the first condition" in str(model.report)
    assert "base_model" in str(model.report)


@pytest.mark.parametrize("stray_count", [0, 3])
def test_wide_gap_gives_nan_until_a_base_model_fills_it(stray_count, base_model):
    scores, mass = gaussian_jets.sample_jets(4000, 0)
    inside = find_window_rows(mass)
    fit_mask = ~inside | (np.cumsum(inside) <= stray_count)
    model = create_model().fit(scores[fit_mask], mass[fit_mask])
    np.testing.assert_allclose(np.isnan(model.transform(scores, mass)), inside, atol=1e-9)
    assert "base_model" in str(model.report)
    model.fit(scores[fit_mask], mass[fit_mask], base_model=base_model)
    assert np.isfinite(model.transform(scores, mass)).all()


@pytest.mark.parametrize("is_declared", [False, True])
def test_mass_window_is_a_diagonal_gap_of_rho_and_pt(is_declared):
    scores, conditions, mass = make_rho_jets(6000, 0)
    inside = find_window_rows(mass)
    model = unsculpt.DDT(blind_range=WINDOW if is_declared else None)
    model.fit(scores[~inside], conditions[~inside], blind_values=mass[~inside] if is_declared else None)
    assert np.mean(np.isnan(model.transform(scores, conditions)) != inside) < 0.005
    assert model.report.gaps == ["a diagonal band of the two conditions"]


@pytest.mark.parametrize(
    "convert", [lambda mass: 20 * np.round(mass / 20), lambda mass: 1 / (1 - np.log10(mass / 30))]
)
def test_discrete_values_and_sparse_tails_are_no_gaps(convert):
    scores, mass = gaussian_jets.sample_jets(2000, 0)
    assert create_model().fit(scores, convert(mass)).report.gaps == []


def test_unsuitable_arguments_name_the_cause(base_model):
    scores, mass = gaussian_jets.sample_jets(1000, 0)
    old_model = unsculpt.load(Path(__file__).parents[1] / "stored/format3/quantile_many_decades.safetensors")
    blind = create_model(blind_range=WINDOW)
    for model, arguments, message in [
        (unsculpt.Cnots(), {"base_model": base_model}, "must be a fitted Cnots, got QuantileMap"),
        (blind, {"base_model": create_model()}, "base_model is not fitted"),
        (unsculpt.QuantileMap(), {"base_model": base_model}, "differs from score_kind='logit' of base_model"),
        (create_model(replica_count=21), {"base_model": base_model}, "as many replicas in base_model"),
        (unsculpt.QuantileMap(score_kind="real"), {"base_model": old_model}, "before release 0.4"),
        (create_model(), {"blind_values": mass}, "requires the option blind_range"),
        (blind, {"blind_values": mass[1:]}, "blind_values has 999"),
        (blind, {"blind_values": 1000 * mass}, "lies outside the range"),
        (create_model(blind_range=(0, 500)), {}, "leaves too few values"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(scores, mass, **arguments)
    with pytest.raises(InputError, match="1000 excluded for conditions that base_model does not support"):
        create_model().fit(scores, 1000 * mass, base_model=base_model)
    with pytest.raises(InputError, match="conditions has 2 columns, but base_model was fitted on 1"):
        blind.fit(scores, np.column_stack([mass, mass]), base_model=base_model)
