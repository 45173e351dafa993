"""An option that would have no effect raises an error that names it."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import make_toy_jets

import unsculpt
from unsculpt import CFlow, Cnots, InputError
from unsculpt.decorrelate.options import CnotsOptions
from unsculpt.decorrelate.registry import METHODS

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "stored" / "format1"
SCORE, MASS = make_toy_jets(1000, one_score=True)
one_dimensional_scores = pytest.mark.parametrize(
    "scores", [SCORE, np.column_stack([1 - SCORE, SCORE])], ids=["one score", "two classes"]
)


@one_dimensional_scores
def test_steps_is_rejected_if_no_network_is_trained(scores):
    with pytest.raises(InputError, match=r"^steps: .*got 30"):
        Cnots(steps=30).fit(scores, MASS)


@one_dimensional_scores
@pytest.mark.parametrize(("model_class", "recipe"), [(CFlow, "fast"), (CFlow, "paper"), (Cnots, "paper")])
def test_steps_sets_training_length(scores, model_class, recipe):
    one_step = model_class(recipe=recipe, steps=1).fit(scores, MASS)
    two_steps = model_class(recipe=recipe, steps=2).fit(scores, MASS)
    assert two_steps.report.schedule_share == pytest.approx(2 * one_step.report.schedule_share)
    assert not np.array_equal(one_step.transform(scores, MASS), two_steps.transform(scores, MASS))


def test_steps_applies_to_two_real_features():
    CnotsOptions(steps=30, score_kind="real").check_applicable(2)


def test_load_accepts_steps_that_had_no_effect():
    path = FORMAT1_DIRECTORY / "cnots_one_score_steps.safetensors"
    case = json.loads((FORMAT1_DIRECTORY / "expected.json").read_text())[path.name]
    model = unsculpt.load(path)
    assert model.options.steps == 30
    np.testing.assert_allclose(model.transform(*case["inputs"]), np.array(case["outputs"], float), atol=1e-4)


@pytest.mark.parametrize("target", ["source", "uniform", "normal", SCORE], ids=lambda value: str(value)[:7])
@pytest.mark.parametrize("concentration", [2, (1, 2)])
def test_concentration_requires_dirichlet_target(target, concentration):
    with pytest.raises(InputError, match=r"^concentration: requires target='dirichlet'"):
        Cnots(target=target, concentration=concentration).fit(SCORE, MASS)


@pytest.mark.parametrize("concentration", [0, (1, -1), (1,), "large"])
def test_invalid_concentration_is_named(concentration):
    with pytest.raises(InputError, match=r"^concentration: must be a positive number"):
        Cnots(target="dirichlet", concentration=concentration)


def test_target_choices_omit_sample():
    with pytest.raises(InputError, match=r"^target: .*'source', 'uniform', 'dirichlet' or 'normal', got 'x'"):
        Cnots(target="x")
    assert "sample" not in CnotsOptions.model_json_schema()["properties"]["target"]["enum"]


@pytest.mark.parametrize("method", METHODS)
def test_seed_and_device_are_accepted_by_every_method(method):
    spec = METHODS[method]
    model = spec.import_class()(seed=3, device="cpu")
    model.options.check_applicable(1)
    assert model.options.seed == 3
    assert model.device.type == "cpu"
