"""The cost of the default maps, as ratios to references that are measured in the same run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from decorrelators import TRANSFORM_REPEAT_COUNT, BinnedQuantiles
from map_sizes import FIT_JET_COUNT, TEST_JET_COUNT, create_parser
from map_truth import Task, TruthSample
from measurement import SEEDS, time_call
from populations import POPULATIONS, sample_many_classes
from result_tables import define_column, format_table
from tuned_flow import TunedFlow

import unsculpt

CASES = ("tuned_flow", "numpy_table", "ten_classes")
FLOW_TIME_FACTOR = 2
CALIBRATION_STEP_COUNTS = (10, 60)

create_cnots = partial(unsculpt.Cnots, device="cpu")
# The values of unsculpt and of the reference for one seed, by quantity.
Measurements = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class SpeedRatio:
    """One quantity, averaged over the seeds; lower is better."""

    comparison: str = define_column("comparison")
    population: str = define_column("population")
    quantity: str = define_column("quantity")
    value: float = define_column("unsculpt")
    reference: float = define_column("reference")
    ratio: float = define_column("unsculpt / reference")


def _fit_flow_within(seconds: float, inputs: tuple[np.ndarray, np.ndarray], seed: int) -> tuple[Any, float]:
    """Fit the tuned flow with the step count that takes `seconds`; return it and its actual fit time."""
    times = [time_call(TunedFlow(seed, step_count).fit, *inputs)[1] for step_count in CALIBRATION_STEP_COUNTS]
    seconds_per_step, setup_seconds = np.polyfit(CALIBRATION_STEP_COUNTS, times, 1)
    step_count = max(round((seconds - setup_seconds) / seconds_per_step), CALIBRATION_STEP_COUNTS[0])
    return time_call(TunedFlow(seed, step_count).fit, *inputs)


def _compare_with_flow(population_name: str, truth: TruthSample, jet_count: int, seed: int) -> Measurements:
    task = Task(is_multiclass=True)
    inputs = task.select_inputs(POPULATIONS[population_name].sample_jets(jet_count, 0, seed))
    cnots, cnots_seconds = time_call(create_cnots(seed=seed).fit, *inputs)
    flow, flow_seconds = _fit_flow_within(FLOW_TIME_FACTOR * cnots_seconds, inputs, seed)

    def measure_variance(model: Any) -> float:
        return float(np.nanmean(truth.measure_map(model, task, jet_count).relative_variances))

    def time_transform(model: Any) -> float:
        return min(time_call(model.transform, *inputs)[1] for _ in range(TRANSFORM_REPEAT_COUNT))

    return {
        "fit [s]": (cnots_seconds, flow_seconds),
        "relative variance": (measure_variance(cnots), measure_variance(flow)),
        "apply [s]": (time_transform(cnots), time_transform(flow)),
    }


def _compare_with_table(population_name: str, jet_count: int, seed: int) -> Measurements:
    inputs = Task(is_multiclass=False).select_inputs(
        POPULATIONS[population_name].sample_jets(jet_count, 0, seed)
    )
    cnots_seconds = time_call(create_cnots(seed=seed).fit, *inputs)[1]
    return {"fit [s]": (cnots_seconds, time_call(BinnedQuantiles().fit, *inputs)[1])}


def _compare_class_counts(jet_count: int, seed: int) -> Measurements:
    def time_fit(class_count: int) -> float:
        jets = sample_many_classes(jet_count, class_count, seed)
        return time_call(create_cnots(seed=seed).fit, jets["scores"], jets["mass"])[1]

    return {"fit [s]": (time_fit(10), time_fit(3))}


def benchmark_speed_ratios(
    cases: Sequence[str] = CASES,
    populations: Sequence[str] = tuple(POPULATIONS),
    scale: float = 1,
    seed_count: int = len(SEEDS),
) -> list[SpeedRatio]:
    """Run the comparisons of `cases`; `scale` multiplies all sample sizes."""
    jet_count = round(scale * FIT_JET_COUNT)
    results = []

    def add_results(comparison: str, population_name: str, measure: Callable[[int], Measurements]) -> None:
        by_seed = [measure(seed) for seed in range(seed_count)]
        for quantity in by_seed[0]:
            value, reference = map(fmean, zip(*(values[quantity] for values in by_seed), strict=True))
            results.append(
                SpeedRatio(comparison, population_name, quantity, value, reference, value / reference)
            )

    # Warm-up fits keep the imports out of the timings.
    jets = sample_many_classes(2000, 3, seed=0)
    for model in (create_cnots(steps=2), TunedFlow(step_count=CALIBRATION_STEP_COUNTS[0])):
        model.fit(jets["scores"], jets["mass"])

    for name in populations:
        if "tuned_flow" in cases:
            truth = TruthSample(POPULATIONS[name], round(scale * TEST_JET_COUNT), condition_count=1)
            add_results(
                "three classes / tuned flow", name, partial(_compare_with_flow, name, truth, jet_count)
            )
        if "numpy_table" in cases:
            add_results("one score / NumPy table", name, partial(_compare_with_table, name, jet_count))
    if "ten_classes" in cases:
        add_results("ten classes / three", "many classes", partial(_compare_class_counts, jet_count))
    return sorted(results, key=lambda result: result.comparison)


if __name__ == "__main__":
    print(format_table(benchmark_speed_ratios(**vars(create_parser(__doc__, CASES).parse_args()))))
