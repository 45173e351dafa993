"""Learning from sWeights: the classifiers' AUC and memory, and reweighting against hep_ml's GBReweighter."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from measurement import SEEDS, measure_python_process
from result_tables import average_results, define_column
from sklearn.ensemble import HistGradientBoostingClassifier

import unsculpt
from unsculpt.io.hdf5_tables import write_table
from unsculpt.splot.classifiers.cross_fitting import train_fold_reweighter
from unsculpt.splot.toy import FEATURE_COUNT, MASS_RANGE, toy_candidates

CANDIDATE_COUNT = 100_000
# Rows of the simulation, of the data's signal, of its background, and of each test sample.
REWEIGHTING_ROW_COUNT = 50_000
TEST_ROW_COUNT = 100_000
MEMORY_ROW_COUNTS = (1_000_000, 10_000_000)

Reweighter = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ClassifierResult:
    model: str = define_column("model")
    loss: str = define_column("loss")
    auc_gap: float = define_column("best AUC minus AUC", format_spec=".4f")
    seconds: float = define_column("CPU time [s]")
    seed_count: int = define_column("seeds", 1)


@dataclass(frozen=True)
class ReweightingResult:
    feature_count: int = define_column("features")
    method: str = define_column("method")
    discrepancy: float = define_column("AUC minus 0.5", format_spec=".4f")
    seconds: float = define_column("CPU time [s]")
    seed_count: int = define_column("seeds", 1)


@dataclass(frozen=True)
class MemoryResult:
    row_count: int = define_column("rows", format_spec=",")
    matrix_gigabytes: float = define_column("float32 features [GB]")
    peak_gigabytes: float = define_column("peak memory [GB]")


class _Samples(NamedTuple):
    simulation: np.ndarray
    data: np.ndarray
    sweights: np.ndarray


def _compute_sweights(mass: np.ndarray) -> np.ndarray:
    return unsculpt.SPlot(unsculpt.fit_mass(mass, MASS_RANGE)).weights(mass)["signal"]


def benchmark_classifiers() -> list[ClassifierResult]:
    """Train each model with each loss and default options, and compare it with the true probability."""
    test = toy_candidates(TEST_ROW_COUNT, seed=500)
    best_auc = unsculpt.weighted_auc(test.label, test.signal_probability).value

    def measure_training(model: str, loss: str, seed: int) -> ClassifierResult:
        toy = toy_candidates(CANDIDATE_COUNT, seed=501 + seed)
        sweights = _compute_sweights(toy.mass)
        start_time = time.process_time()
        classifier = unsculpt.SWeightClassifier(model, loss).fit(toy.features, sweights)
        seconds = time.process_time() - start_time
        auc = unsculpt.weighted_auc(test.label, classifier.decision_function(test.features)).value
        return ClassifierResult(model, loss, best_auc - auc, seconds)

    return [
        average_results([measure_training(model, loss, seed) for seed in SEEDS])
        for model, loss in product(("network", "catboost"), ("constrained_mse", "likelihood"))
    ]


def _sample_features(kind: str, row_count: int, feature_count: int, rng: np.random.Generator) -> np.ndarray:
    """The signal differs from its simulation in means, widths, correlations and one curved dependence."""
    features = rng.normal(size=(row_count, feature_count))
    if kind == "background":
        features = 1.2 * features - 0.7
    elif kind == "signal":
        features[:, 1:] = 0.9 * features[:, 1:] + 0.25 * features[:, :-1]
        features[:, 1] += 0.3 * np.sin(2 * features[:, 0])
        features += np.resize([0.3, -0.2], feature_count)
    features[:, 1::3] = np.exp(0.6 * features[:, 1::3])
    return features


def _fit_unsculpt(samples: _Samples) -> Reweighter:
    features = np.concatenate([samples.simulation, samples.data])
    weights = np.append(np.ones(len(samples.simulation)), samples.sweights)
    names = [""] * features.shape[1]
    fold_indices = np.zeros(len(samples.simulation), int)
    model, _ = train_fold_reweighter(
        features, names, weights, weights != 0, fold_indices, fold_count=1, seed=0
    )
    return lambda simulation: model.predict(simulation, np.zeros(len(simulation), int))[:, 0]


def _fit_hep_ml(samples: _Samples) -> Reweighter:
    from hep_ml.reweight import GBReweighter

    return (
        GBReweighter().fit(samples.simulation, samples.data, target_weight=samples.sweights).predict_weights
    )


def _measure_discrepancy(reweighter: Reweighter, feature_count: int, seed: int) -> float:
    """Train a classifier of new reweighted simulation against new pure signal, and test it on other rows."""
    rng = np.random.default_rng([seed, 1])

    def draw_rows() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        simulation, signal = (
            _sample_features(kind, TEST_ROW_COUNT, feature_count, rng) for kind in ("simulation", "signal")
        )
        ratios = reweighter(simulation)
        weights = np.append(ratios / ratios.mean(), np.ones(TEST_ROW_COUNT))
        return np.concatenate([simulation, signal]), np.repeat([0, 1], TEST_ROW_COUNT), weights

    classifier = HistGradientBoostingClassifier(random_state=0).fit(*draw_rows())
    features, labels, weights = draw_rows()
    return unsculpt.weighted_auc(labels, classifier.decision_function(features), weights).value - 0.5


def benchmark_reweighting() -> list[ReweightingResult]:
    """Fit each method, with its default options, to the same simulation and sWeighted data."""
    methods: dict[str, Callable[[_Samples], Reweighter]] = {
        "none": lambda _: lambda simulation: np.ones(len(simulation)),
        "GBReweighter": _fit_hep_ml,
        "unsculpt": _fit_unsculpt,
    }

    def measure_method(feature_count: int, name: str, seed: int) -> ReweightingResult:
        rng = np.random.default_rng([seed, 0])
        simulation, signal, background = (
            _sample_features(kind, REWEIGHTING_ROW_COUNT, feature_count, rng)
            for kind in ("simulation", "signal", "background")
        )
        mass = np.append(rng.normal(0.5, 0.04, len(signal)), rng.uniform(*MASS_RANGE, len(background)))
        samples = _Samples(simulation, np.concatenate([signal, background]), _compute_sweights(mass))
        start_time = time.process_time()
        reweighter = methods[name](samples)
        seconds = time.process_time() - start_time
        return ReweightingResult(
            feature_count, name, _measure_discrepancy(reweighter, feature_count, seed), seconds
        )

    return [
        average_results([measure_method(feature_count, name, seed) for seed in SEEDS])
        for feature_count, name in product((2, 10), methods)
    ]


def benchmark_training_memory() -> list[MemoryResult]:
    """Run `unsculpt train` on double-precision columns; one epoch reaches the peak."""
    names = [f"x{index}" for index in range(FEATURE_COUNT)]
    toy = toy_candidates(CANDIDATE_COUNT)
    columns = dict(zip(names, toy.features.T, strict=True)) | {"sweight": _compute_sweights(toy.mass)}
    command = (
        f"train data.h5 --features {' '.join(names)} --sweights sweight --epochs 1 --batch-size 4096 -o model"
    )
    results = []
    with TemporaryDirectory() as directory:
        for row_count in MEMORY_ROW_COUNTS:
            table = {name: np.resize(values, row_count) for name, values in columns.items()}
            write_table(Path(directory) / "data.h5", table)
            cost = measure_python_process(Path(directory), "-m", "unsculpt", *command.split())
            results.append(MemoryResult(row_count, 4e-9 * FEATURE_COUNT * row_count, cost.peak_gigabytes))
    return results
