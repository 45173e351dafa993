"""The scikit-learn protocol, pickling, and subclassing of `Decorrelator`."""

import inspect
import pickle
from copy import deepcopy
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from helpers import compute_chi2_per_ndf, make_toy_jets
from sklearn.base import clone

import unsculpt
from unsculpt import DDT, CFlow, Cnots, Decorrelator, InputError, QuantileMap
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.decorrelate.registry import METHODS
from unsculpt.decorrelate.transforms.shift import QuantileShift

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "stored" / "format1"
JETS = make_toy_jets(1000, one_score=True)
TARGET_SAMPLE = np.random.default_rng(0).beta(2, 5, (500, 1))
CASES = {
    "cnots": (Cnots, {"target": "uniform", "seed": 3}),
    "cnots array target": (Cnots, {"target": TARGET_SAMPLE}),
    "cnots list concentration": (Cnots, {"target": "dirichlet", "concentration": [5, 2]}),
    "cnots tuple concentration": (Cnots, {"target": "dirichlet", "concentration": (5, 2)}),
    "cflow": (CFlow, {"steps": 5}),
    "quantile": (QuantileMap, {"score_kind": "real", "device": "cpu"}),
    "ddt": (DDT, {"rejection": 0.8, "signal_side": "below"}),
}


def copy_by_pickling(model):
    return pickle.loads(pickle.dumps(model))


def create_model(name):
    model_class, options = CASES[name]
    return model_class(**options)


@pytest.mark.parametrize("method", METHODS)
def test_constructor_has_every_option_with_its_default(method):
    model_class = METHODS[method].import_class()
    parameters = inspect.signature(model_class).parameters.values()
    defaults = {item.name: item.default for item in parameters if item.kind is item.KEYWORD_ONLY}
    assert model_class.method == method
    assert model_class.options_class is METHODS[method].options_class
    assert defaults == dict(model_class.options_class()) == model_class().get_params()


@pytest.mark.parametrize("method", METHODS)
def test_constructor_suggests_name_for_unknown_keyword(method):
    with pytest.raises(InputError, match="did you mean 'seed'"):
        METHODS[method].import_class()(sed=1)


@pytest.mark.parametrize("name", CASES)
def test_get_params_returns_constructor_arguments(name):
    params = create_model(name).get_params()
    for key, expected in CASES[name][1].items():
        np.testing.assert_array_equal(params[key], expected)


@pytest.mark.parametrize("name", CASES)
def test_unfitted_copies_give_equal_fits(name):
    model = create_model(name)
    copies = [clone(model), deepcopy(model), copy_by_pickling(model)]
    expected = model.fit(*JETS).transform(*JETS)
    for copy in [*copies, clone(model)]:
        assert type(copy) is type(model)
        with pytest.raises(InputError, match="not fitted"):
            copy.transform(*JETS)
        np.testing.assert_array_equal(copy.fit(*JETS).transform(*JETS), expected)


@pytest.mark.parametrize(
    "name", ["cnots_logit", "cflow", "quantile", "ddt_logit_below", "cnots_sample_target"]
)
def test_clone_keeps_options_of_loaded_model(name):
    loaded = unsculpt.load(FORMAT1_DIRECTORY / f"{name}.safetensors")
    assert clone(loaded).options == loaded.options


def test_fit_of_loaded_model_requires_target_array_again(tmp_path):
    model = Cnots(target=TARGET_SAMPLE).fit(*JETS)
    model.save(tmp_path / "model")
    copy = clone(unsculpt.load(tmp_path / "model"))
    with pytest.raises(InputError, match="target must be the array"):
        copy.fit(*JETS)
    copy.set_params(target=TARGET_SAMPLE).fit(*JETS)
    np.testing.assert_array_equal(copy.transform(*JETS), model.transform(*JETS))


@pytest.mark.parametrize("name", CASES)
def test_set_params_replaces_only_specified_options(name):
    model = create_model(name)
    expected = model.get_params() | {"seed": 7}
    assert model.set_params(seed=7) is model
    np.testing.assert_equal(model.get_params(), expected)


def test_set_params_replaces_array_target_with_name():
    assert Cnots(target=TARGET_SAMPLE).set_params(target="normal").get_params()["target"] == "normal"


def test_set_params_discards_fit_unless_only_device_is_set():
    model = DDT().fit(*JETS)
    model.metadata["campaign"] = "2024"
    expected = model.transform(*JETS)
    np.testing.assert_allclose(model.set_params(device="cpu").transform(*JETS), expected, atol=1e-9)
    assert model.device.type == "cpu"
    with pytest.raises(InputError, match="not fitted"):
        model.set_params(rejection=0.5).transform(*JETS)
    assert model.metadata == {"campaign": "2024"}


@pytest.mark.parametrize(
    ("params", "expected_message"), [({"rejection": 2}, "rejection"), ({"sed": 1}, "did you mean 'seed'")]
)
def test_set_params_with_invalid_option_changes_nothing(params, expected_message):
    model = DDT().fit(*JETS)
    with pytest.raises(InputError, match=expected_message):
        model.set_params(**params)
    assert model.options == DDT().options
    assert np.isfinite(model.transform(*JETS)).all()


def test_models_fit_and_transform_in_joblib_processes():
    models = [create_model(name) for name in ("cnots array target", "cflow", "quantile", "ddt")]
    for model in models:
        model.metadata["campaign"] = "2024"
    with joblib.Parallel(n_jobs=2, backend="loky") as parallel:
        fitted_models = parallel(joblib.delayed(model.fit)(*JETS) for model in models)
        outputs = parallel(joblib.delayed(model.transform)(*JETS) for model in fitted_models)
    for model, fitted_model, actual in zip(models, fitted_models, outputs, strict=True):
        assert fitted_model is not model
        assert fitted_model.metadata == {"campaign": "2024"}
        np.testing.assert_allclose(actual, model.fit(*JETS).transform(*JETS), atol=1e-4)
        assert fitted_model.report.rows_fitted == model.report.rows_fitted


def test_unpickling_selects_device_again(monkeypatch):
    model = QuantileMap().fit(*JETS)
    expected = model.transform(*JETS)
    model.device = torch.device("cuda")  # the result of device="auto" on a machine with a GPU
    content = pickle.dumps(model)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    copy = pickle.loads(content)
    assert copy.device.type == "cpu"
    np.testing.assert_allclose(copy.transform(*JETS), expected, atol=1e-9)


class LevelShiftOptions(DecorrelatorOptions):
    max_dimension_count = 1

    level: float = 0.5


class LevelShift(Decorrelator[LevelShiftOptions]):
    """A method that is not in the registry."""

    method = "level_shift"
    options_class = LevelShiftOptions

    def _fit_map(self, data):
        (quantiles,) = data.fit_quantiles(np.asarray, "score")
        return QuantileShift(torch.tensor(quantiles.compute_cut(self.options.level))), data.decoder


def test_unregistered_subclass_can_be_cloned_fitted_and_pickled():
    model = clone(LevelShift(level=0.7)).fit(*make_toy_jets(10_000, one_score=True))
    scores, mass = make_toy_jets(5000, seed=1, one_score=True)
    flat = copy_by_pickling(model).transform(scores, mass)
    assert (flat < 0.5).mean() == pytest.approx(0.7, abs=0.03)
    assert compute_chi2_per_ndf(flat, mass, rejections=(0.7,)) < 3
    with pytest.raises(InputError, match="takes one score"):
        model.fit(*make_toy_jets(1000))


def test_load_names_unregistered_method(tmp_path):
    LevelShift().fit(*JETS).save(tmp_path / "model")
    with pytest.raises(InputError, match="has method 'level_shift', expected one of cnots"):
        unsculpt.load(tmp_path / "model")
