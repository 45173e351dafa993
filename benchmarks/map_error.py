"""The true error of the default maps against that of the best-tuned smoothed table, on known populations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from map_sizes import FIT_JET_COUNT, TEST_JET_COUNT, create_parser
from map_truth import REJECTIONS, MapError, Task, TruthSample
from measurement import SEEDS, time_call
from populations import POPULATIONS
from result_tables import define_column, format_table
from smoothed_table import measure_best_table

import unsculpt


class Case(NamedTuple):
    """One row of the benchmark for each population."""

    class_name: str
    task: Task
    fit_jet_count: int = FIT_JET_COUNT


CASES = {
    "one_score": Case("Cnots", Task(is_multiclass=False)),
    "one_score_small": Case("Cnots", Task(is_multiclass=False), FIT_JET_COUNT // 10),
    "mass_pt": Case("Cnots", Task(is_multiclass=False, conditions=("mass", "pt"))),
    "rho_pt": Case("Cnots", Task(is_multiclass=False, conditions=("rho", "pt"))),
    "classes_cnots": Case("Cnots", Task(is_multiclass=True)),
    "classes_cflow": Case("CFlow", Task(is_multiclass=True)),
}


@dataclass(frozen=True)
class MapErrorResult:
    """One case on one population. An efficiency ratio is the lowest over the signals and rejections."""

    population: str = define_column("population")
    case: str = define_column("case")
    relative_variance: float = define_column("relative variance", format_spec=".2f")
    table_variance: float = define_column("table's", format_spec=".2f")
    gain: float = define_column("table / map", format_spec=".2f")
    efficiency_ratio: float = define_column("efficiency ratio", format_spec=".2f")
    background_efficiency_ratio: float | None = define_column("against QCD", format_spec=".2f")
    by_rejection: str = define_column(
        f"variance at {', '.join(f'{100 * level:g}' for level in REJECTIONS)} %"
    )
    unscored_fraction: float = define_column("unscored", format_spec=".4%")
    fit_seconds: float = define_column("fit [s]")


def compute_lowest_efficiency_ratio(errors: Sequence[MapError], kind: str) -> float | None:
    """Average `errors` over the seeds, and return the lowest ratio of the discriminants of `kind`."""
    ratios = [
        float(np.mean([error.efficiency_ratios[discriminant] for error in errors], axis=0).min())
        for discriminant in errors[0].efficiency_ratios
        if discriminant.kind == kind
    ]
    return min(ratios, default=None)


def _measure_population(
    population_name: str, cases: Sequence[str], scale: float, seed_count: int
) -> Iterator[MapErrorResult]:
    population = POPULATIONS[population_name]
    # The cases share samples and tables.
    get_truth = cache(partial(TruthSample, population, round(scale * TEST_JET_COUNT)))
    table_variances = {}
    for case_name in cases:
        class_name, task, fit_jet_count = CASES[case_name]
        fit_jet_count = round(scale * fit_jet_count)
        truth = get_truth(len(task.conditions))
        fit_samples = [population.sample_jets(fit_jet_count, 0, seed) for seed in range(seed_count)]
        table_key = (task.is_multiclass, truth.condition_count, fit_jet_count)
        if table_key not in table_variances:
            table_variances[table_key] = np.nanmean(
                measure_best_table(truth, fit_samples, task.discriminants)
            )

        errors = []
        fit_times = []
        for seed, jets in enumerate(fit_samples):
            model = getattr(unsculpt, class_name)(seed=seed, device="cpu")
            fit_times.append(time_call(model.fit, *task.select_inputs(jets))[1])
            errors.append(truth.measure_map(model, task, fit_jet_count))
        variances = np.mean([error.relative_variances for error in errors], axis=0)
        yield MapErrorResult(
            population=population_name,
            case=case_name,
            relative_variance=np.nanmean(variances),
            table_variance=table_variances[table_key],
            gain=table_variances[table_key] / np.nanmean(variances),
            efficiency_ratio=compute_lowest_efficiency_ratio(errors, "vs_rest"),
            background_efficiency_ratio=compute_lowest_efficiency_ratio(errors, "vs_background"),
            by_rejection=", ".join(f"{variance:.2f}" for variance in variances),
            unscored_fraction=np.mean([error.unscored_fraction for error in errors]),
            fit_seconds=np.median(fit_times),
        )


def benchmark_map_error(
    cases: Sequence[str] = tuple(CASES),
    populations: Sequence[str] = tuple(POPULATIONS),
    scale: float = 1,
    seed_count: int = len(SEEDS),
) -> list[MapErrorResult]:
    """Measure each of `cases` on each of `populations`; `scale` multiplies all sample sizes."""
    return [result for name in populations for result in _measure_population(name, cases, scale, seed_count)]


if __name__ == "__main__":
    print(format_table(benchmark_map_error(**vars(create_parser(__doc__, tuple(CASES)).parse_args()))))
