"""The pass rate of data inside a blinded window, for data whose score is mismodeled by the simulation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from map_sizes import FIT_JET_COUNT, TEST_JET_COUNT, create_parser
from map_truth import ONE_SCORE_LABEL, TEST_SEED
from measurement import SEEDS
from populations import POPULATIONS, Population
from result_tables import define_column, format_table
from scipy.special import logit

import unsculpt

WINDOW = (70.0, 100.0)
WINDOW_BIN_COUNT = 6
REJECTION = 0.99
REPLICA_COUNT = 20
DATA_SEED_OFFSET = 100

# (log-odds, log(mass / 100 GeV)) -> the log-odds in data
Distortion = Callable[[np.ndarray, np.ndarray], np.ndarray]
CASES: dict[str, Distortion] = {
    "none": lambda log_odds, log_mass: log_odds,
    "shift_stretch": lambda log_odds, log_mass: (1.1 + 0.05 * log_mass) * log_odds + 0.6 * np.cos(log_mass),
    "tail": lambda log_odds, log_mass: log_odds + (0.15 - 0.05 * log_mass) * np.logaddexp(0, log_odds + 2),
}


@dataclass(frozen=True)
class BlindFitResult:
    """One distortion on one population. A deviation is the largest over the bins, averaged over the seeds."""

    population: str = define_column("population")
    case: str = define_column("case")
    simulation_deviation: float = define_column("deviation, simulation's map", format_spec=".1%")
    blind_deviation: float = define_column("blind fit", format_spec=".1%")
    worst_deviation: float = define_column("worst seed", format_spec=".1%")
    uncertainty: float = define_column("uncertainty", format_spec=".1%")
    pull_width: float = define_column("pull width", format_spec=".2f")


def sample_data(
    population: Population, distort: Distortion, jet_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-odds and the masses of background jets."""
    jets = population.sample_jets(jet_count, 0, seed)
    log_odds = logit(jets["scores"][:, ONE_SCORE_LABEL].astype(float).clip(1e-30, 1 - 1e-7))
    return distort(log_odds, np.log(jets["mass"] / 100)), jets["mass"]


def compute_window_rates(
    model: unsculpt.QuantileMap, scores: np.ndarray, mass: np.ndarray, replica_index: int | None = None
) -> np.ndarray:
    """Return the pass rate in each bin of `WINDOW`, as a multiple of the nominal one."""
    pass_mask = model.transform(scores, mass, replica_index=replica_index) > REJECTION
    passing, total = (np.histogram(values, WINDOW_BIN_COUNT, WINDOW)[0] for values in (mass[pass_mask], mass))
    return passing / total / (1 - REJECTION)


def _measure_population(
    population_name: str, cases: Sequence[str], scale: float, seed_count: int
) -> Iterator[BlindFitResult]:
    sample_jets = partial(sample_data, POPULATIONS[population_name])
    create_model = partial(
        unsculpt.QuantileMap, score_kind="logit", replica_count=REPLICA_COUNT, device="cpu"
    )
    jet_count = round(scale * FIT_JET_COUNT)
    bases = [create_model().fit(*sample_jets(CASES["none"], jet_count, seed)) for seed in range(seed_count)]
    for case_name in cases:
        scores, mass = sample_jets(CASES[case_name], round(scale * TEST_JET_COUNT), TEST_SEED)
        window_mask = (mass >= WINDOW[0]) & (mass <= WINDOW[1])
        test_jets = scores[window_mask], mass[window_mask]
        rows = []
        for seed, base in enumerate(bases):
            data = sample_jets(CASES[case_name], jet_count, DATA_SEED_OFFSET + seed)
            model = create_model(blind_range=WINDOW).fit(*data, base_model=base)
            replicas = [compute_window_rates(model, *test_jets, index) for index in range(REPLICA_COUNT)]
            deviations = [compute_window_rates(item, *test_jets) - 1 for item in (base, model)]
            rows.append([*deviations, np.std(replicas, axis=0, ddof=1)])
        simulated, blind, spreads = np.swapaxes(rows, 0, 1)
        test_variances = 1 / np.histogram(mass, WINDOW_BIN_COUNT, WINDOW)[0] / (1 - REJECTION)
        yield BlindFitResult(
            population_name,
            case_name,
            simulation_deviation=np.abs(simulated).max(axis=1).mean(),
            blind_deviation=np.abs(blind).max(axis=1).mean(),
            worst_deviation=np.abs(blind).max(),
            uncertainty=spreads.mean(),
            pull_width=np.sqrt(np.mean(blind**2 / (spreads**2 + test_variances))),
        )


def benchmark_blind_fit(
    cases: Sequence[str] = tuple(CASES),
    populations: Sequence[str] = tuple(POPULATIONS),
    scale: float = 1,
    seed_count: int = len(SEEDS),
) -> list[BlindFitResult]:
    """Measure each of `cases` on each of `populations`; `scale` multiplies all sample sizes."""
    return [result for name in populations for result in _measure_population(name, cases, scale, seed_count)]


if __name__ == "__main__":
    print(format_table(benchmark_blind_fit(**vars(create_parser(__doc__, tuple(CASES)).parse_args()))))
