"""Fit time, flatness and throughput of the decorrelators and of reference implementations, on toy jets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from measurement import SEEDS, time_call
from result_tables import average_results, define_column
from tuned_flow import TunedFlow

import unsculpt
from unsculpt.core.jets import SCORE_COLUMNS
from unsculpt.metrics.flatness import compute_pass_rate_chi2
from unsculpt.simulate.toy import toy_jets

# The constructors of estimators, by method name.
Methods = dict[str, Callable[..., Any]]
FIT_JET_COUNT = 500_000
TEST_JET_COUNT = 400_000
MASS_EDGES = np.linspace(20, 450, 51)
REJECTIONS = (0.5, 0.9, 0.95, 0.99)
TRANSFORM_REPEAT_COUNT = 3


@dataclass(frozen=True)
class DecorrelatorResult:
    """The measurements of one method. A ratio is the speedup of the first method over this one."""

    method: str = define_column("method")
    chi2_per_ndf: float = define_column("chi2/ndf")
    fit_seconds: float = define_column("fit [s]")
    million_jets_per_second: float = define_column("applied [M/s]")
    seed_count: int = define_column("seeds", 1)
    fit_ratio: float | None = define_column("fit ratio", None)
    apply_ratio: float | None = define_column("apply ratio", None)
    # Both are None unless the method ran only a fraction of its training schedule.
    schedule_fraction: float | None = define_column("schedule run", None, ".1%")
    extrapolated_fit_seconds: float | None = define_column("full fit, extrapolated [s]", None)


class BinnedQuantiles:
    """The conventional method: a table of score quantiles in each mass bin."""

    BIN_COUNT = 100
    LEVELS = np.linspace(0, 1, 201)

    def __init__(self, seed: int = 0) -> None:
        """Ignore `seed`, which the benchmark passes to every method."""

    def fit(self, scores: np.ndarray, mass: np.ndarray) -> Self:
        self._edges = np.quantile(mass, np.linspace(0, 1, self.BIN_COUNT + 1)[1:-1])
        bin_indices = np.digitize(mass, self._edges)
        self._tables = [
            np.quantile(scores[bin_indices == index], self.LEVELS) for index in range(self.BIN_COUNT)
        ]
        return self

    def transform(self, scores: np.ndarray, mass: np.ndarray) -> np.ndarray:
        bin_indices = np.digitize(mass, self._edges).astype(np.uint8)
        bin_stops = np.cumsum(np.bincount(bin_indices, minlength=self.BIN_COUNT))
        indices_by_bin = np.split(np.argsort(bin_indices, kind="stable"), bin_stops[:-1])
        transformed = np.empty(len(scores))
        for row_indices, table in zip(indices_by_bin, self._tables, strict=True):
            transformed[row_indices] = np.interp(scores[row_indices], table, self.LEVELS)
        return transformed


def generate_jets(jet_count: int, seed: int, is_multiclass: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores, (N, 3) or (N,), and the mass, (N,), of toy background jets."""
    jets = toy_jets(jet_count, seed=seed)
    scores = np.column_stack([jets[name] for name in SCORE_COLUMNS]) if is_multiclass else jets["p_vb"]
    return scores, jets["mass"]


def compute_mean_chi2_per_ndf(scores: np.ndarray, mass: np.ndarray) -> float:
    """Return the chi2/ndf of the pass rate against the mass, averaged over the scores and `REJECTIONS`."""
    columns = list(scores.reshape(len(scores), -1).T)
    if len(columns) > 1:
        # Signal lies below a cut on the background's probability.
        columns[0] = -columns[0]
    bin_indices = np.digitize(mass, MASS_EDGES[1:-1])
    values = []
    for column in columns:
        for rejection in REJECTIONS:
            chi2, ndf = compute_pass_rate_chi2(column > np.quantile(column, rejection), bin_indices)
            values.append(np.divide(chi2, ndf))
    return float(np.mean(values))


def _measure_method(
    name: str, constructor: Callable[..., Any], seed: int, is_multiclass: bool
) -> DecorrelatorResult:
    fit_scores, fit_mass = generate_jets(FIT_JET_COUNT, 100 + seed, is_multiclass)
    test_scores, test_mass = generate_jets(TEST_JET_COUNT, 200 + seed, is_multiclass)
    model, fit_seconds = time_call(constructor(seed=seed).fit, fit_scores, fit_mass)
    timings = [time_call(model.transform, test_scores, test_mass) for _ in range(TRANSFORM_REPEAT_COUNT)]
    transformed, apply_seconds = min(timings, key=lambda timing: timing[1])
    result = DecorrelatorResult(
        method=name,
        chi2_per_ndf=compute_mean_chi2_per_ndf(transformed, test_mass),
        fit_seconds=fit_seconds,
        million_jets_per_second=TEST_JET_COUNT / apply_seconds / 1e6,
    )
    fraction = model.report.schedule_share if hasattr(model, "report") else 1
    if fraction < 1:
        return replace(result, schedule_fraction=fraction, extrapolated_fit_seconds=fit_seconds / fraction)
    return result


def _add_ratios(result: DecorrelatorResult, baseline: DecorrelatorResult) -> DecorrelatorResult:
    return replace(
        result,
        fit_ratio=(result.extrapolated_fit_seconds or result.fit_seconds) / baseline.fit_seconds,
        apply_ratio=baseline.million_jets_per_second / result.million_jets_per_second,
    )


def compare_methods(
    estimators: Methods, references: Methods, paper_recipes: Methods, is_multiclass: bool
) -> list[DecorrelatorResult]:
    """Measure each method against the first of `estimators`; the slow `paper_recipes` get only one seed."""
    methods = {name: partial(estimator, device="cpu") for name, estimator in estimators.items()} | references
    if torch.cuda.is_available():
        methods |= {
            f"{name}, GPU": partial(estimator, device="cuda") for name, estimator in estimators.items()
        }
    # A warm-up fit keeps the imports out of the timings.
    next(iter(methods.values()))().fit(*generate_jets(1000, 0, is_multiclass))
    results_by_method: dict[str, list[DecorrelatorResult]] = {name: [] for name in methods}
    for seed in SEEDS:
        for name, constructor in methods.items():
            results_by_method[name].append(_measure_method(name, constructor, seed, is_multiclass))
    results = [average_results(seed_results) for seed_results in results_by_method.values()]
    for name, estimator in paper_recipes.items():
        constructor = partial(estimator, recipe="paper", device="cpu")
        results.append(_measure_method(name, constructor, 0, is_multiclass))
    return [_add_ratios(result, results[0]) for result in results]


def benchmark_three_classes() -> list[DecorrelatorResult]:
    """Compare the methods that decorrelate three class probabilities jointly."""
    return compare_methods(
        estimators={"Cnots": unsculpt.Cnots, "CFlow": unsculpt.CFlow},
        references={
            "tuned nflows flow": TunedFlow,
            "tuned nflows flow, half the steps": partial(TunedFlow, step_count=500),
        },
        paper_recipes={
            "published Cnots": partial(unsculpt.Cnots, steps=400),
            "published flow": partial(unsculpt.CFlow, steps=1400),
        },
        is_multiclass=True,
    )


def benchmark_one_score() -> list[DecorrelatorResult]:
    """Compare the methods that decorrelate one score."""
    return compare_methods(
        estimators={"QuantileMap": unsculpt.QuantileMap, "Cnots": unsculpt.Cnots},
        references={"NumPy table of 100 bins": BinnedQuantiles},
        paper_recipes={"published flow": partial(unsculpt.CFlow, steps=2800)},
        is_multiclass=False,
    )
