"""The behavior that every method must have; a newly registered method is included automatically."""

import json
import pickle
import re
import tracemalloc
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pytest
import torch
from helpers import compute_chi2_per_ndf, make_toy_jets
from scipy.special import expit, logit
from scipy.stats import spearmanr

import unsculpt
from unsculpt import InputError
from unsculpt.decorrelate.registry import METHODS

INVALID_ROW_COUNT = 53


@dataclass
class Case:
    """A method with its options and number of scores."""

    method: str
    one_score: bool
    options: dict = field(default_factory=dict)

    @property
    def is_paper_recipe(self):
        return self.options.get("recipe") == "paper"

    @property
    def has_network(self):
        is_closed_form = self.method == "cnots" and self.one_score and not self.is_paper_recipe
        return "steps" in METHODS[self.method].options_class.model_fields and not is_closed_form

    @property
    def rejections(self):
        flat_rejection = self.create_model().only_flat_rejection
        return (flat_rejection,) if flat_rejection else (0.5, 0.9)

    @cached_property
    def model(self):
        return self.create_model().fit(*self.make_jets(30_000))

    @cached_property
    def small_model(self):
        """The fit of `make_small_sample`, which the tests of other fits of that sample compare with."""
        return self.create_model(step_count=10, seed=5).fit(*self.make_small_sample())

    def make_small_sample(self):
        """Return scores, masses and weights, with invalid values in the first `INVALID_ROW_COUNT` rows."""
        scores, mass = self.make_jets(2000)
        scores, mass = scores[mass < 250], mass[mass < 250]
        weights = np.linspace(0.5, 2, len(mass))
        scores[:30] = -10
        mass[30:50] = -1
        weights[50:INVALID_ROW_COUNT] = np.nan
        return scores, mass, weights

    def create_model(self, step_count=None, **options):
        """Create an unfitted model; `step_count` shortens the training of a fast recipe's network."""
        if step_count and self.has_network:
            options["steps"] = self.options.get("steps", step_count)
        return METHODS[self.method].import_class()(**self.options | options)

    def make_jets(self, row_count, seed=0, **options):
        return make_toy_jets(row_count, seed, one_score=self.one_score, **options)


CASES = {
    "cnots": Case("cnots", one_score=False),
    "cnots one score": Case("cnots", one_score=True),
    "cflow": Case("cflow", one_score=False),
    "cflow one score": Case("cflow", one_score=True),
    "quantile": Case("quantile", one_score=True),
    "ddt": Case("ddt", one_score=True, options={"rejection": 0.9}),
    "cnots paper": Case("cnots", one_score=False, options={"recipe": "paper", "steps": 3}),
    "cnots paper one score": Case("cnots", one_score=True, options={"recipe": "paper", "steps": 3}),
    "cflow paper": Case("cflow", one_score=False, options={"recipe": "paper", "steps": 10}),
    "cflow paper one score": Case("cflow", one_score=True, options={"recipe": "paper", "steps": 10}),
}
CASES |= {
    name: Case(name, one_score=spec.options_class.max_dimension_count == 1)
    for name, spec in METHODS.items()
    if name not in CASES
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(params=[name for name, case in CASES.items() if not case.is_paper_recipe])
def converged_case(request):
    return CASES[request.param]


def test_transform_flattens_independent_jets(converged_case):
    scores, mass = converged_case.make_jets(20_000, seed=1)
    flat = converged_case.model.transform(scores, mass)
    assert compute_chi2_per_ndf(scores, mass, converged_case.rejections) > 30
    assert compute_chi2_per_ndf(flat, mass, converged_case.rejections) < 2.6


def test_report_has_row_counts_and_flatness(converged_case):
    report = converged_case.model.report
    assert report.rows_fitted + report.rows_held_out == 30_000
    assert report.is_flat
    assert report.chi2_before > 5 * report.chi2_after


def test_transform_flattens_mass_and_pt(converged_case):
    model = converged_case.create_model(step_count=100).fit(*converged_case.make_jets(30_000, with_pt=True))
    scores, conditions = converged_case.make_jets(15_000, seed=1, with_pt=True)
    flat = model.transform(scores, conditions)
    valid_mask = np.isfinite(flat.reshape(len(flat), -1)[:, 0])
    assert valid_mask.mean() > 0.999
    for condition in conditions[valid_mask].T:
        assert compute_chi2_per_ndf(scores[valid_mask], condition, converged_case.rejections) > 2.2
        assert compute_chi2_per_ndf(flat[valid_mask], condition, converged_case.rejections) < 2.2


@pytest.mark.parametrize("weighting", ["negative", "five decades"])
def test_fit_uses_sample_weight(converged_case, weighting):
    """The sample has an excess of signal-like jets in a mass band, which only the weights cancel."""
    scores, mass = converged_case.make_jets(80_000, seed=2)
    rng = np.random.default_rng(0)
    signal_score = scores if converged_case.one_score else scores[:, 2]
    excess_mask = (mass > 60) & (mass < 120) & (signal_score > np.median(signal_score))
    selected_mask = excess_mask | (rng.random(len(mass)) < 0.5)
    if weighting == "negative":
        weights = np.where(excess_mask & (rng.random(len(mass)) < 0.25), -1.0, 1.0)
    else:
        weights = np.where(excess_mask, 0.5, 1) * 10 ** (-5 * np.log(mass / 20) / np.log(450 / 20))
    model = converged_case.create_model(step_count=60)
    model.fit(scores[selected_mask], mass[selected_mask], weights[selected_mask])
    scores, mass = converged_case.make_jets(15_000, seed=3)
    assert compute_chi2_per_ndf(model.transform(scores, mass), mass, converged_case.rejections) < 2.8


def test_transform_returns_probabilities_with_input_shape(case):
    for label in (0, 1, 2):
        scores, mass = case.make_jets(2000, seed=1, label=label)
        flat = case.model.transform(scores, mass)
        assert flat.shape == scores.shape
        assert ((flat >= 0) & (flat <= 1)).all()
        assert case.one_score or np.allclose(flat.sum(axis=1), 1, atol=1e-6)
    assert case.model.transform(scores[:0], mass[:0]).shape == scores[:0].shape


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.one_score])
def test_transform_preserves_order_of_one_score(name):
    scores = expit(np.linspace(-16, 16, 4001))
    for mass in (20.5, 80.4, 173.0, 445.0):
        flat = CASES[name].model.transform(scores, np.full(len(scores), mass))
        assert (np.diff(flat) >= 0).all()
        assert (np.diff(flat[1200:2400]) > 0).all()


def test_transform_is_independent_of_other_rows(case):
    scores, mass = case.make_jets(40_000, seed=1)
    expected = case.model.transform(scores, mass)
    for rows in ([7], [39_999], slice(100, 400), np.random.default_rng(0).permutation(40_000)):
        actual = case.model.transform(scores[rows], mass[rows])
        np.testing.assert_allclose(actual, expected[rows], rtol=0, atol=1e-6)


def test_load_restores_saved_model(case, tmp_path):
    case.model.save(tmp_path / "model")
    loaded = unsculpt.load(tmp_path / "model")
    jets = case.make_jets(1000, seed=1)
    assert type(loaded) is type(case.model)
    assert loaded.report == case.model.report
    np.testing.assert_array_equal(loaded.transform(*jets), case.model.transform(*jets))


@pytest.mark.parametrize(
    "copy_model", [deepcopy, lambda model: pickle.loads(pickle.dumps(model))], ids=["deepcopy", "pickle"]
)
def test_copy_restores_fitted_model(case, copy_model, monkeypatch):
    monkeypatch.setitem(case.model.metadata, "campaign", "2024")
    copy = copy_model(case.model)
    jets = case.make_jets(1000, seed=1)
    assert copy.pipeline is not case.model.pipeline
    assert copy.options == case.model.options
    assert copy.report == case.model.report
    assert copy.metadata == {"campaign": "2024"}
    np.testing.assert_array_equal(copy.transform(*jets), case.model.transform(*jets))


def test_repeated_fit_gives_same_model_and_does_not_modify_inputs_or_random_state(case):
    arrays = case.make_small_sample()
    for array in arrays:
        array.flags.writeable = False
    expected = case.small_model.transform(*arrays[:2])
    # A fit that draws from the global generator must give another result.
    torch.rand(1)
    random_state = torch.get_rng_state()
    actual = case.create_model(step_count=10, seed=5).fit(*arrays).transform(*arrays[:2])
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_equal(arrays, case.make_small_sample())
    assert torch.equal(random_state, torch.get_rng_state())


def test_other_seed_gives_other_model_and_fit_reports_excluded_rows(case, caplog):
    scores, mass, weights = case.make_small_sample()
    model = case.create_model(step_count=10, seed=6).fit(scores, mass, weights)
    assert model.report.rows_left_out == {
        "invalid score": 30,
        "invalid condition": 20,
        "zero or non-finite weight": 3,
    }
    assert "30 for invalid score" in caplog.text
    expected = case.small_model.transform(scores, mass)
    assert not np.array_equal(model.transform(scores, mass), expected, equal_nan=True)


def test_transform_returns_nan_for_invalid_rows(case):
    scores, mass = case.make_jets(12, seed=1)
    scores.reshape(12, -1)[:5, -1] = [np.nan, np.inf, -10, -1, 1.5]
    mass[5:10] = [np.nan, -np.inf, -1, -999, 85_000]
    flat = case.model.transform(scores, mass)
    assert np.isnan(flat[:10]).all()
    assert np.isfinite(flat[10:]).all()
    assert case.one_score or np.isnan(case.model.transform(np.zeros((1, 3)), [80])).all()


def test_transform_returns_nan_beyond_supported_conditions(case):
    scores, _ = case.make_jets(4, seed=1)
    flat = case.model.transform(scores, [15, 19.5, 400, 600]).reshape(4, -1)
    assert np.isnan(flat).all(axis=1).tolist() == [True, False, False, True]


def to_logits(probabilities):
    """Return one logit, or class logits with an offset per row, which must have no effect."""
    if probabilities.ndim == 1:
        return logit(probabilities)
    return np.log(probabilities) + np.linspace(-3, 3, len(probabilities))[:, None]


def test_fit_of_logits_matches_fit_of_probabilities(case):
    probabilities, mass, weights = (array[INVALID_ROW_COUNT:] for array in case.make_small_sample())
    logits = to_logits(probabilities)
    expected = case.small_model.transform(probabilities, mass)
    model = case.create_model(step_count=10, seed=5, score_kind="logit").fit(logits, mass, weights)
    actual = model.transform(logits, mass)
    assert actual.shape == logits.shape
    assert np.isfinite(actual).all()
    if model.pipeline.decoder.kind == "logit":
        actual = expit(actual) if case.one_score else np.exp(actual)
    # The identity map would give 1. One logit is encoded without the offsets that a probability gets.
    relative_difference = np.abs(actual - expected).mean() / np.abs(probabilities - expected).mean()
    assert relative_difference < (0.25 if case.is_paper_recipe else 0.1)


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda scores, mass: (scores[:150], mass[:150]), "too few jets"),
        (lambda scores, mass: (np.full_like(scores, 1 / 3), mass), "score column 0 is constant"),
        (lambda scores, mass: (scores, np.full_like(mass, 80)), "condition column 0 is constant"),
        (lambda scores, mass: (scores, mass[:-1]), "1000 rows but conditions has 999"),
        (lambda scores, mass: (scores, mass, np.ones(5)), "sample_weight has 5"),
        (lambda scores, mass: (scores, mass, -np.ones(1000)), "sample_weight must have a positive sum"),
        (lambda scores, mass: (np.log(scores), mass), "score_kind='probability' requires scores in [0, 1]"),
        (lambda scores, mass: (scores.astype(str), mass), "real numbers"),
    ],
)
def test_fit_rejects_invalid_arrays(converged_case, corrupt, expected_message):
    with pytest.raises(InputError, match=re.escape(expected_message)):
        converged_case.create_model().fit(*corrupt(*converged_case.make_jets(1000)))


def test_transform_rejects_other_column_count(converged_case):
    scores, mass = converged_case.make_jets(1000)
    with pytest.raises(InputError, match="conditions has 2 columns"):
        converged_case.model.transform(scores, np.column_stack([mass, mass]))


def test_transform_requires_fit(converged_case):
    with pytest.raises(InputError, match="not fitted"):
        converged_case.create_model().transform(*converged_case.make_jets(10))


@pytest.mark.parametrize("method", METHODS)
def test_fit_of_200_jets_decorrelates_one_score(method):
    rng = np.random.default_rng(0)
    mass = rng.uniform(50, 250, 5200)
    noise = rng.normal(size=5200)
    scores = expit((mass - 150) / 30 + noise)
    model = METHODS[method].import_class()()
    with pytest.raises(InputError, match="at least 200 valid rows, got 199"):
        model.fit(scores[:199], mass[:199])
    flat = model.fit(scores[:200], mass[:200]).transform(scores, mass)
    assert np.isfinite(flat).all()
    assert spearmanr(scores[200:], mass[200:]).statistic > 0.85
    assert abs(spearmanr(flat[200:], mass[200:]).statistic) < 0.3
    assert spearmanr(flat[200:], noise[200:]).statistic > 0.9


def measure_numpy_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_torch_peak_bytes(function, device, trace_path):
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - initial_bytes
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run:
        function()
    run.export_chrome_trace(str(trace_path))
    events = [
        event for event in json.loads(trace_path.read_text())["traceEvents"] if event["name"] == "[memory]"
    ]
    events.sort(key=lambda event: event["ts"])
    return np.cumsum([event["args"]["Bytes"] for event in events]).max()


@pytest.fixture
def single_thread():
    """One thread, because the profiler does not record the allocations of worker threads."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.usefixtures("single_thread")
@pytest.mark.parametrize("name", ["quantile", "cnots"])
def test_transform_working_memory_is_independent_of_row_count(name, tmp_path):
    model = CASES[name].model
    chunk_size = model.pipeline.chunk_size
    scores, mass = CASES[name].make_jets(1024)

    def measure_working_bytes(chunk_count):
        """Return the peak memory of NumPy, without the output, and that of PyTorch."""
        row_indices = np.arange(chunk_count * chunk_size) % len(mass)
        # Converting a whole float32 input to float64 would also count as growth.
        jets = (scores.astype(np.float32)[row_indices], mass.astype(np.float32)[row_indices])
        output_bytes = 8 * jets[0].size
        numpy_bytes = measure_numpy_peak_bytes(lambda: model.transform(*jets)) - output_bytes
        trace_path = tmp_path / f"trace_{chunk_count}.json"
        torch_bytes = measure_torch_peak_bytes(lambda: model.transform(*jets), model.device, trace_path)
        return np.array([numpy_bytes, torch_bytes])

    small_input_bytes = measure_working_bytes(chunk_count=2)
    large_input_bytes = measure_working_bytes(chunk_count=12)
    assert (small_input_bytes >= 8 * chunk_size).all(), "the measurement must include one chunk"
    assert (large_input_bytes < 1.2 * small_input_bytes).all()
