"""The pull of the signal strength in pseudo-experiments that have twice as much data as simulation.

Each experiment draws a new simulation and fits a new map, since the map's error is what is tested.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from result_tables import define_column

import unsculpt
from unsculpt.search.analysis import Search
from unsculpt.search.cuts import Cut, find_cut
from unsculpt.search.limits import fit_signal_strength
from unsculpt.search.replicas import compute_replica_shifts
from unsculpt.search.score_histogram import ScoreHistogram
from unsculpt.search.templates import NOMINAL, SampleTemplates
from unsculpt.simulate.toy import toy_jets

DATA_FACTOR = 2
REJECTION = 0.9
EDGES = np.linspace(40, 200, 17)
# The toy tagger sculpts a peak at the first, which is near the W mass.
PEAK_MASSES = (85, 55, 120, 165)
PEAK_RELATIVE_WIDTH = 0.08
SIGNAL_EFFICIENCY = 0.5
# The injected signal at mu = 1, in units of the root of the number of data jets.
SIGNAL_SIZE = 2.5
FLAT, FLAT_WITHOUT_UNCERTAINTY, RAW = "flat", "flat, without the map's uncertainty", "raw"

# From jets and a replica index to the discriminant.
Scorer = Callable[[dict[str, np.ndarray], int | None], np.ndarray]


@dataclass(frozen=True)
class PullResult:
    simulation_count: int = define_column("simulated jets")
    score: str = define_column("score")
    injected_mu: int = define_column("injected mu")
    fit_count: int = define_column("fits")
    pull_mean: float = define_column("pull mean", format_spec=".2f")
    pull_width: float = define_column("pull width", format_spec=".2f")
    # Biases of opposite sign cancel in the mean over all masses.
    w_pull_mean: float = define_column("pull mean at the W mass", format_spec=".2f")


def _select_range(jets: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    mask = (EDGES[0] <= jets["mass"]) & (jets["mass"] < EDGES[-1])
    return {name: values[mask] for name, values in jets.items()}


def _fill_templates(
    jets: dict[str, np.ndarray], score_jets: Scorer, cut: Cut, replica_count: int
) -> SampleTemplates:
    templates = SampleTemplates.create_empty(0, replica_count, len(EDGES) - 1)
    bin_indices = np.digitize(jets["mass"], EDGES) - 1
    values, weights = score_jets(jets, None), np.ones(len(bin_indices))
    templates.fill_variation(NOMINAL, bin_indices, values, weights, cut)

    def compute_values(rows: np.ndarray, index: int) -> np.ndarray:
        return score_jets({name: jets[name][rows] for name in ("p_vb", "mass")}, index)

    shifts = templates.replica_shifts
    shifts[:] = compute_replica_shifts(compute_values, values, bin_indices, weights, [cut], shifts.shape)[0]
    return templates


def _build_signal(peak_mass: float, signal_count: float) -> SampleTemplates:
    centers = (EDGES[1:] + EDGES[:-1]) / 2
    shape = np.exp(-0.5 * ((centers / peak_mass - 1) / PEAK_RELATIVE_WIDTH) ** 2)
    signal = SampleTemplates.create_empty(0, 0, len(centers))
    signal.sums[NOMINAL] = np.outer([SIGNAL_EFFICIENCY, 1 - SIGNAL_EFFICIENCY], shape / shape.sum())
    return signal.scale_weights(signal_count)


def _run_experiment(
    seed: int, simulation_count: int, replica_count: int, scores: Sequence[str]
) -> Iterator[tuple[str, int, float]]:
    """Yield the score, the injected mu and the pull of each fit."""
    rng = np.random.default_rng(seed)
    simulation = toy_jets(simulation_count, seed=2 * seed)
    data = _select_range(toy_jets(DATA_FACTOR * simulation_count, seed=2 * seed + 1))
    if set(scores) != {RAW}:
        model = unsculpt.QuantileMap(replica_count=replica_count, seed=seed, device="cpu")
        model.fit(simulation["p_vb"], simulation["mass"])
    simulation = _select_range(simulation)

    for score in scores:

        def score_jets(jets: dict[str, np.ndarray], index: int | None, is_raw: bool = score == RAW):
            return (
                jets["p_vb"] if is_raw else model.transform(jets["p_vb"], jets["mass"], replica_index=index)
            )

        values = score_jets(simulation, None)
        cut = find_cut(ScoreHistogram().add_values(values, np.ones(len(values))), REJECTION)
        background = _fill_templates(simulation, score_jets, cut, replica_count if score == FLAT else 1)
        observed = _fill_templates(data, score_jets, cut, 0).sums[NOMINAL]
        for peak_mass in PEAK_MASSES:
            signal = _build_signal(peak_mass, SIGNAL_SIZE * np.sqrt(observed.sum()))
            for mu in (0, 1):
                counts = observed + rng.poisson(mu * signal.sums[NOMINAL])
                search = Search(background.scale_weights(DATA_FACTOR), {"signal": signal}, observed=counts)
                estimate = fit_signal_strength(search.build_workspace(), has_map_uncertainty=score == FLAT)
                yield score, mu, (estimate.value - mu) / estimate.error


def measure_pulls(
    experiment_count: int, simulation_count: int, replica_count: int, scores: Sequence[str]
) -> list[PullResult]:
    """Fit a signal at each of `PEAK_MASSES` in every experiment, with and without injecting it."""
    pulls = defaultdict(list)
    for seed in range(experiment_count):
        for score, mu, pull in _run_experiment(seed, simulation_count, replica_count, scores):
            pulls[score, mu].append(pull)
    return [
        PullResult(
            simulation_count,
            score,
            mu,
            len(values),
            np.mean(values),
            np.std(values, ddof=1),
            np.mean(values[:: len(PEAK_MASSES)]),
        )
        for (score, mu), values in pulls.items()
    ]


def benchmark_search_pulls() -> list[PullResult]:
    return [
        *measure_pulls(60, 100_000, 50, [FLAT, FLAT_WITHOUT_UNCERTAINTY]),
        *measure_pulls(5, 100_000, 0, [RAW]),
    ]
