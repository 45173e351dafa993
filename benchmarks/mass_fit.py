"""A mass fit and sWeights for a million candidates, against unbinned iminuit with sweights or hepstats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sweights
from hepstats.splot import compute_sweights
from hepstats_adapter import Density, build_hepstats_model
from iminuit import Minuit
from iminuit.cost import ExtendedUnbinnedNLL
from measurement import SEEDS, time_call
from result_tables import average_results, define_column
from scipy.special import ndtr

import unsculpt
from unsculpt.splot.toy import BACKGROUND_SLOPE, MASS_RANGE, SIGNAL_MEAN, SIGNAL_SIGMA, toy_candidates

CANDIDATE_COUNT = 1_000_000
# Three overlapping peaks, spaced like the Upsilon states, on the toy's background.
PEAK_NAMES = ("y1", "y2", "y3")
PEAK_FRACTIONS = np.array([0.15, 0.05, 0.03])
PEAK_OFFSETS = np.array([0, 0.188, 0.298])
PEAK_WIDTH_RATIOS = np.array([1, 1.06, 1.09])
FIRST_PEAK_MEAN = 0.32
FIRST_PEAK_SIGMA = 0.04


@dataclass(frozen=True)
class MassFitResult:
    """The measurements of one method, relative to unsculpt."""

    spectrum: str = define_column("spectrum")
    method: str = define_column("method")
    seconds: float = define_column("time [s]")
    ratio: float = define_column("ratio")
    yield_pull: float = define_column("yield difference / error")
    seed_count: int = define_column("seeds", 1)


@dataclass(frozen=True)
class UnbinnedFit:
    """The fitted densities and yields of signal and background, and the error of the signal yield."""

    densities: list[Density]
    yields: list[float]
    signal_error: float


@dataclass(frozen=True)
class SignalYield:
    """The sum of the signal sWeights, and the error of the fitted signal yield."""

    weight_sum: float
    error: float


def _evaluate_gaussian(mass: np.ndarray, mean: float, sigma: float) -> np.ndarray:
    """Evaluate a Gaussian density that is normalized on [0, 1]."""
    integral = sigma * np.sqrt(2 * np.pi) * (ndtr((1 - mean) / sigma) - ndtr(-mean / sigma))
    return np.exp(-0.5 * ((mass - mean) / sigma) ** 2) / integral


def _evaluate_exponential(mass: np.ndarray, slope: float) -> np.ndarray:
    """Evaluate an exponential density that is normalized on [0, 1]."""
    return slope * np.exp(-slope * mass) / -np.expm1(-slope)


def _evaluate_extended_density(
    mass: np.ndarray, signal: float, background: float, mean: float, sigma: float, slope: float
) -> tuple[float, np.ndarray]:
    """Return the total yield and the density scaled to it, as `ExtendedUnbinnedNLL` requires."""
    density = signal * _evaluate_gaussian(mass, mean, sigma) + background * _evaluate_exponential(mass, slope)
    return signal + background, density


def _fit_unbinned(mass: np.ndarray) -> UnbinnedFit:
    """Fit with iminuit, from initial values within 10 % of the true ones."""
    minuit = Minuit(
        ExtendedUnbinnedNLL(mass, _evaluate_extended_density),
        signal=0.33 * len(mass),
        background=0.67 * len(mass),
        mean=1.02 * SIGNAL_MEAN,
        sigma=1.1 * SIGNAL_SIGMA,
        slope=0.9 * BACKGROUND_SLOPE,
    )
    signal, background, mean, sigma, slope = minuit.migrad().hesse().values
    densities = [lambda x: _evaluate_gaussian(x, mean, sigma), lambda x: _evaluate_exponential(x, slope)]
    return UnbinnedFit(densities, [signal, background], minuit.errors["signal"])


def _run_sweights(mass: np.ndarray) -> SignalYield:
    fit = _fit_unbinned(mass)
    weighter = sweights.SWeight(mass, fit.densities, fit.yields, [MASS_RANGE], checks=False)
    return SignalYield(weighter.get_weight(0, mass).sum(), fit.signal_error)


def _run_hepstats(mass: np.ndarray) -> SignalYield:
    fit = _fit_unbinned(mass)
    signal_weights, _ = compute_sweights(build_hepstats_model(fit.densities, fit.yields), mass).values()
    return SignalYield(signal_weights.sum(), fit.signal_error)


def _run_unsculpt(mass: np.ndarray) -> SignalYield:
    fit = unsculpt.fit_mass(mass, MASS_RANGE)
    return SignalYield(unsculpt.SPlot(fit).weights(mass)["signal"].sum(), fit.yields["signal"].error)


def _sample_one_peak(seed: int) -> np.ndarray:
    return toy_candidates(CANDIDATE_COUNT, seed=400 + seed).mass


def _sample_three_peaks(seed: int) -> np.ndarray:
    counts = np.rint(CANDIDATE_COUNT * PEAK_FRACTIONS).astype(int)
    peaks = np.random.default_rng(seed).normal(
        (FIRST_PEAK_MEAN + PEAK_OFFSETS).repeat(counts), (FIRST_PEAK_SIGMA * PEAK_WIDTH_RATIOS).repeat(counts)
    )
    background = toy_candidates(CANDIDATE_COUNT - len(peaks), signal_share=0, seed=400 + seed).mass
    return np.concatenate([peaks, background])


def _evaluate_three_peaks(mass: np.ndarray, *values: float) -> tuple[float, np.ndarray]:
    """Return the total yield and the scaled density, for four yields, a mean, a sigma and a slope."""
    *peak_yields, background, mean, sigma, slope = values
    density = background * _evaluate_exponential(mass, slope)
    for peak_yield, offset, ratio in zip(peak_yields, PEAK_OFFSETS, PEAK_WIDTH_RATIOS, strict=True):
        density += peak_yield * _evaluate_gaussian(mass, mean + offset, sigma * ratio)
    return sum(peak_yields) + background, density


def _run_iminuit_on_three_peaks(mass: np.ndarray) -> SignalYield:
    """Fit without weights, from initial values within 10 % of the true ones; report the weakest peak."""
    names = (*PEAK_NAMES, "background", "mean", "sigma", "slope")
    yields = len(mass) * np.append(1.1 * PEAK_FRACTIONS, 1 - 1.1 * PEAK_FRACTIONS.sum())
    shape_values = 1.02 * FIRST_PEAK_MEAN, 1.1 * FIRST_PEAK_SIGMA, 0.9 * BACKGROUND_SLOPE
    minuit = Minuit(ExtendedUnbinnedNLL(mass, _evaluate_three_peaks, name=names), *yields, *shape_values)
    minuit.migrad().hesse()
    return SignalYield(minuit.values["y3"], minuit.errors["y3"])


def _run_unsculpt_on_three_peaks(mass: np.ndarray) -> SignalYield:
    components = dict.fromkeys(PEAK_NAMES, "gaussian") | {"y1": f"gaussian:{FIRST_PEAK_MEAN}"}
    ties = {}
    for name, offset, ratio in zip(PEAK_NAMES[1:], PEAK_OFFSETS[1:], PEAK_WIDTH_RATIOS[1:], strict=True):
        ties |= {f"{name}.mean": f"y1.mean + {offset}", f"{name}.sigma": f"{ratio} * y1.sigma"}
    fit = unsculpt.fit_mass(mass, MASS_RANGE, components | {"background": "exponential"}, ties=ties)
    return SignalYield(*fit.yields["y3"])


def _compare_methods(
    spectrum: str,
    sample_masses: Callable[[int], np.ndarray],
    methods: dict[str, Callable[[np.ndarray], SignalYield]],
) -> list[MassFitResult]:
    results_by_method: dict[str, list[MassFitResult]] = {name: [] for name in methods}
    for seed in SEEDS:
        mass = sample_masses(seed)
        timings = {name: time_call(method, mass) for name, method in methods.items()}
        baseline_yield, baseline_seconds = timings["unsculpt"]
        for name, (signal_yield, seconds) in timings.items():
            pull = abs(signal_yield.weight_sum - baseline_yield.weight_sum) / signal_yield.error
            result = MassFitResult(spectrum, name, seconds, seconds / baseline_seconds, pull)
            results_by_method[name].append(result)
    return [average_results(results) for results in results_by_method.values()]


def benchmark_mass_fit() -> list[MassFitResult]:
    """Measure the time and the signal yield of each method."""
    # A warm-up fit keeps the imports out of the timings.
    _run_unsculpt(toy_candidates(1000).mass)
    one_peak_methods = {
        "unsculpt": _run_unsculpt,
        "iminuit and sweights": _run_sweights,
        "iminuit and hepstats": _run_hepstats,
    }
    three_peak_methods = {"unsculpt": _run_unsculpt_on_three_peaks, "iminuit": _run_iminuit_on_three_peaks}
    return [
        *_compare_methods("one peak", _sample_one_peak, one_peak_methods),
        *_compare_methods("three tied peaks", _sample_three_peaks, three_peak_methods),
    ]
