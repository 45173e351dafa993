"""Whether the replicas' spread is the true error of a map, on known populations.

The pull is the deviation of a bin's true pass rate from the mean rate, over the replicas' standard deviation.
Its width is the root mean square over bins, discriminants and fit samples, less the test sample's noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from map_sizes import TEST_JET_COUNT, create_parser
from map_truth import TEST_SEED, Task, compute_bin_indices, compute_cut_variable
from measurement import SEEDS, time_call
from populations import POPULATIONS, Jets, Population
from result_tables import define_column, format_table
from scipy.special import expit

import unsculpt
from unsculpt.core.weighted_stats import compute_equal_population_edges

REJECTIONS = (0.9, 0.99, 0.999)
REPLICA_COUNT = 20
FIT_JET_COUNT = 200_000
BIN_COUNTS = {1: (20, 1), 2: (10, 2)}  # in (mass, pT), by the number of conditions
# Replicas are applied only to the jets that pass the loosest cut at this multiple of its rate.
CANDIDATE_FACTOR = 1.6
NEGATIVE_WEIGHT_FRACTION = 0.1


class Case(NamedTuple):
    """One row of the benchmark for each population."""

    class_name: str
    task: Task = Task(is_multiclass=False)
    is_weighted: bool = False


CASES = {
    "quantile": Case("QuantileMap"),
    "quantile_weighted": Case("QuantileMap", is_weighted=True),
    "cnots": Case("Cnots"),
    "cflow": Case("CFlow"),
    "ddt": Case("DDT"),
    "mass_pt": Case("Cnots", Task(is_multiclass=False, conditions=("mass", "pt"))),
    "classes_cnots": Case("Cnots", Task(is_multiclass=True)),
    "classes_weighted": Case("Cnots", Task(is_multiclass=True), is_weighted=True),
    "classes_cflow": Case("CFlow", Task(is_multiclass=True)),
}


@dataclass(frozen=True)
class CoverageResult:
    """One case on one population."""

    population: str = define_column("population")
    case: str = define_column("case")
    pull_widths: dict[str, float]  # by rejection
    time_ratio: float = define_column("fit time with / without", format_spec=".2f")


def sample_weighted_jets(population: Population, jet_count: int, seed: int) -> tuple[Jets, np.ndarray]:
    """Sample jets whose weights scatter, have both signs, and depend on the mass and on the score."""
    jets = population.sample_jets(2 * jet_count, 0, seed)
    rng = np.random.default_rng([seed, jet_count])
    log_odds = np.log(jets["scores"][:, 2] / jets["scores"][:, 0])
    acceptance = 0.2 + 0.6 * expit(np.log(jets["mass"] / 90) + (log_odds - np.median(log_odds)) / 2)
    mask = rng.random(len(acceptance)) < acceptance
    signs = np.where(rng.random(mask.sum()) < NEGATIVE_WEIGHT_FRACTION, -1, 1)
    weights = signs * rng.lognormal(0, 0.5, mask.sum()) / acceptance[mask]
    return {name: column[mask] for name, column in jets.items()}, weights


def compute_squared_pulls(model: Any, task: Task, jets: Jets) -> np.ndarray:
    """Return the mean squared pull of `model` on the test `jets`, shape (discriminants, rejections)."""
    mass_count, pt_count = BIN_COUNTS[len(task.conditions)]
    binning = tuple(map(compute_equal_population_edges, (jets["mass"], jets["pt"]), (mass_count, pt_count)))
    bin_indices = compute_bin_indices(jets, binning)
    count_jets = partial(np.bincount, minlength=mass_count * pt_count)
    rates = 1 - np.array([model.only_flat_rejection] if model.only_flat_rejection else REJECTIONS)
    scores, conditions = task.select_inputs(jets)
    flat_scores = model.transform(scores, conditions)
    values = np.array([compute_cut_variable(flat_scores, item) for item in task.discriminants])
    cuts = np.quantile(values, 1 - rates, axis=1, method="lower").T
    loosest_cuts = np.quantile(values, 1 - CANDIDATE_FACTOR * rates.max(), axis=1, method="lower")
    rows = np.flatnonzero((values > loosest_cuts[:, None]).any(axis=0))

    def count_passing(replica_index: int | None) -> np.ndarray:
        flat = model.transform(scores[rows], conditions[rows], replica_index=replica_index)
        return np.array(
            [
                [count_jets(bin_indices[rows][variable > cut]) for cut in item_cuts]
                for item, item_cuts in zip(task.discriminants, cuts, strict=True)
                for variable in [compute_cut_variable(flat, item)]
            ]
        )

    nominal = count_passing(None)
    replicas = np.array([count_passing(index) for index in range(model.replica_count)])
    expected = rates[:, None] * count_jets(bin_indices)
    # The jets that a replica moves across the cut are a Poisson count too.
    variances = replicas.var(axis=0, ddof=1) - np.abs(replicas - nominal).mean(axis=0)
    return np.mean(((nominal - expected) ** 2 - expected * (1 - rates[:, None])) / variances, axis=2)


def _measure_population(
    population_name: str, cases: Sequence[str], scale: float, seed_count: int
) -> Iterator[CoverageResult]:
    population = POPULATIONS[population_name]
    test_jets = population.sample_jets(round(scale * TEST_JET_COUNT / 2), 0, TEST_SEED)
    jet_count = round(scale * FIT_JET_COUNT)
    for case_name in cases:
        class_name, task, is_weighted = CASES[case_name]
        create_model = partial(getattr(unsculpt, class_name), device="cpu")
        squared_pulls = []
        for seed in range(seed_count):
            jets, weights = (
                sample_weighted_jets(population, jet_count, seed)
                if is_weighted
                else (population.sample_jets(jet_count, 0, seed), None)
            )
            model = create_model(seed=seed, replica_count=REPLICA_COUNT)
            _, seconds = time_call(model.fit, *task.select_inputs(jets), weights)
            squared_pulls.append(compute_squared_pulls(model, task, test_jets))
        _, nominal_seconds = time_call(create_model(seed=seed).fit, *task.select_inputs(jets), weights)
        rejections = [model.only_flat_rejection] if model.only_flat_rejection else REJECTIONS
        widths = np.sqrt(np.mean(squared_pulls, axis=(0, 1))).tolist()
        by_rejection = {f"{100 * level:g} %": width for level, width in zip(rejections, widths, strict=True)}
        yield CoverageResult(population_name, case_name, by_rejection, seconds / nominal_seconds)


def benchmark_replica_coverage(
    cases: Sequence[str] = tuple(CASES),
    populations: Sequence[str] = tuple(POPULATIONS),
    scale: float = 1,
    seed_count: int = len(SEEDS),
) -> list[CoverageResult]:
    """Measure each of `cases` on each of `populations`; `scale` multiplies all sample sizes."""
    return [result for name in populations for result in _measure_population(name, cases, scale, seed_count)]


if __name__ == "__main__":
    arguments = create_parser(__doc__, tuple(CASES)).parse_args()
    print(format_table(benchmark_replica_coverage(**vars(arguments))))
