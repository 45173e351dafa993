"""The entry point of the mass fit: input validation, minimization and checks of the result."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from unsculpt.core.chunked_stats import compute_quantiles
from unsculpt.core.weighted_stats import compute_effective_counts
from unsculpt.errors import InputError
from unsculpt.splot.chunks import Chunks, split_into_chunks
from unsculpt.splot.mass_fit.binning import (
    BIN_COUNT,
    Ranges,
    sum_weights_in_bins,
    to_unit_interval,
)
from unsculpt.splot.mass_fit.checks import (
    check_components_distinguishable,
    check_peaks_distinct_from_background,
    check_peaks_significant,
)
from unsculpt.splot.mass_fit.components import Component, build_shapes
from unsculpt.splot.mass_fit.likelihood import BinnedLikelihood, Minimum
from unsculpt.splot.mass_fit.minimizer import check_convergence, find_minimum
from unsculpt.splot.mass_fit.model import MIN_EXPECTATION, MassModel
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.parameters import Parameterization
from unsculpt.splot.mass_fit.quadrature import build_quadrature, count_distinct_masses, estimate_spacing
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.utils.options import Interval, OptionError, Options
from unsculpt.utils.validation import as_vector, as_weights

DEFAULT_COMPONENTS = {"signal": "gaussian", "background": "exponential"}
MIN_EFFECTIVE_SIZE = 20
NEWTON_STEP_COUNT = 2
# A smaller step, relative to the yields, is negligible.
MIN_NEWTON_STEP = 1e-8
# For more candidates, each Newton step evaluates the densities again.
MAX_CACHED_CANDIDATE_COUNT = 2**20


class _RangeOptions(Options):
    mass_range: Interval
    excluded_ranges: list[Interval]


def fit_mass(
    mass: ArrayLike,
    mass_range: tuple[float, float],
    components: Mapping[str, Component] | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    fixed: Mapping[str, float] | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
    constraints: Mapping[str, tuple[float, float]] | None = None,
    ties: Mapping[str, str] | None = None,
    excluded_ranges: Sequence[tuple[float, float]] = (),
) -> MassFit:
    """Fit a mass spectrum by extended maximum likelihood. No initial values are required.

    A parameter is named "component.parameter" or "component.yield", and its values are in the unit of
    `mass`. Yields can be negative, so that small ones are unbiased.

    Parameters
    ----------
    mass : array-like of shape (N,)
        Masses of the candidates, in any unit; they may be rounded. NaN and values outside `mass_range`
        are excluded.
    mass_range : tuple of float
        Lower and upper limit of the fit, both inclusive, in the unit of `mass`.
    components : mapping of str to str, Template, CustomShape or MassFit, optional
        Shapes of 1 to 8 components, by name. The peaks are "gaussian", "double_gaussian", "crystal_ball",
        "double_crystal_ball", "johnson_su" and "voigtian"; a colon adds the approximate mass
        ("gaussian:5280"). The other shapes are "exponential", "polynomial[:DEGREE]", "argus[:ENDPOINT]"
        and "threshold[:THRESHOLD]". A `MassFit`, usually of simulation, gives its only component or the
        one of the same name, with all parameters fixed except a peak's mean and sigma.
        The default is a Gaussian "signal" and an exponential "background".
    sample_weight : array-like of shape (N,), optional
        Event weights, which may be negative.
    fixed : mapping of str to float, optional
        Values of fixed parameters.
    limits : mapping of str to (float, float), optional
        Lower and upper limits, which replace the default ones. One of the two may be infinite.
    constraints : mapping of str to (float, float), optional
        Mean and standard deviation of Gaussian constraints.
    ties : mapping of str to str, optional
        Expressions of other parameters, as in {"y2.mean": "y1.mean + 0.563"}.
    excluded_ranges : sequence of (float, float), optional
        Mass ranges to omit, with inclusive limits. Their candidates get no weights, and the yields do not
        count them.

    Returns
    -------
    MassFit
        Yields, shape parameters and goodness of fit. A poor fit is reported in its `quality`.

    Raises
    ------
    InputError
        If an argument is invalid, or `mass_range` holds fewer than 20 effective candidates.
    FitError
        If the fit does not converge, a peak is too weak to determine its own mean or width, or the data
        cannot distinguish two components. The message names the parameters to fix or constrain.
    """
    specified = {"fixed": fixed, "limits": limits, "constraints": constraints, "ties": ties}
    options = ParameterOptions.from_mapping({key: value or {} for key, value in specified.items()})
    mass = as_vector(mass, "mass")
    chunks = split_into_chunks(mass, as_weights(sample_weight, len(mass), "mass"))
    components = DEFAULT_COMPONENTS if components is None else components
    return fit_mass_chunks(chunks, mass_range, components, options, excluded_ranges)


def fit_mass_chunks(
    chunks: Chunks,
    mass_range: tuple[float, float],
    components: Mapping[str, Component],
    options: ParameterOptions,
    excluded_ranges: Ranges,
) -> MassFit:
    """Do the work of `fit_mass`, in a few passes over `chunks` of masses and event weights."""
    ranges = _RangeOptions.from_mapping({"mass_range": mass_range, "excluded_ranges": excluded_ranges})
    low, high = ranges.mass_range
    excluded_ranges = _merge_ranges(ranges.excluded_ranges, low, high)
    shapes, options = build_shapes(components, low, high, options)
    weight_sums, squared_weight_sums, candidate_count = _bin_candidates(chunks, low, high, excluded_ranges)
    distinct = count_distinct_masses((mass for mass, _ in chunks()), low, high)

    model = MassModel(shapes, build_quadrature(distinct, low, high, excluded_ranges))
    total_weight = weight_sums.sum()
    parameterization = Parameterization(list(components), model, (low, high), total_weight, options)
    likelihood = BinnedLikelihood(
        model,
        parameterization,
        observed=weight_sums / total_weight,
        effective_size=float(compute_effective_counts(total_weight, squared_weight_sums.sum())),
        min_sigma=estimate_spacing(distinct, low, high, excluded_ranges),
    )
    minimum = find_minimum(likelihood)

    def iterate_densities() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for mass, weights in chunks():
            positions, weights = _select_candidates(mass, weights, low, high, excluded_ranges)
            for rows, densities in model.iterate_densities(positions, minimum.values):
                yield densities, weights[rows] / total_weight

    cached_densities = list(iterate_densities()) if candidate_count <= MAX_CACHED_CANDIDATE_COUNT else None
    values, overlap = _refine_yields(likelihood, minimum, lambda: cached_densities or iterate_densities())
    at_limit_mask = minimum.at_limit_mask & parameterization.free_mask
    at_limit_mask[: len(shapes)] = False  # a yield at its limit still has an error
    fit = MassFit(
        names=tuple(components),
        model=model,
        low=low,
        high=high,
        values=values,
        at_limit_mask=at_limit_mask,
        overlap=overlap,
        weight_sums=weight_sums,
        squared_weight_sums=squared_weight_sums,
        candidate_count=candidate_count,
        options=options,
        excluded_ranges=excluded_ranges,
    )
    # These checks come first, because they name the usual causes of a failure to converge.
    check_peaks_significant(fit, likelihood, minimum)
    check_components_distinguishable(fit)
    check_peaks_distinct_from_background(fit, likelihood)
    check_convergence(minimum)
    return fit


def _merge_ranges(excluded_ranges: Ranges, low: float, high: float) -> Ranges:
    """Return `excluded_ranges` as sorted, disjoint ranges."""
    merged: list[tuple[float, float]] = []
    for start, stop in sorted(excluded_ranges):
        if stop <= low or start >= high:
            raise OptionError(
                "excluded_ranges",
                f"a range must overlap the fit range [{low:g}, {high:g}], got [{start:g}, {stop:g}]",
            )
        if merged and start <= merged[-1][1]:
            start, previous_stop = merged.pop()
            stop = max(stop, previous_stop)
        merged.append((start, stop))
    return tuple(merged)


def _select_candidates(
    mass: np.ndarray, weights: np.ndarray, low: float, high: float, excluded_ranges: Ranges
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and the weights of the candidates in [low, high]."""
    positions = to_unit_interval(mass, low, high, excluded_ranges)
    in_range_mask = np.isfinite(positions)
    return (positions, weights) if in_range_mask.all() else (positions[in_range_mask], weights[in_range_mask])


def _bin_candidates(
    chunks: Chunks, low: float, high: float, excluded_ranges: Ranges
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the sums of the weights and of their squares in the fine bins, and the number of candidates."""
    sums = np.zeros((2, BIN_COUNT))
    candidate_count = invalid_count = 0
    extreme_positions = []
    for mass, weights in chunks():
        positions, weights = _select_candidates(mass, weights, low, high, excluded_ranges)
        candidate_count += len(positions)
        invalid_count += int(np.count_nonzero(~np.isfinite(weights)))
        if len(positions) and not invalid_count:
            sums += sum_weights_in_bins(positions, weights)
            extreme_positions += [positions.min(), positions.max()]

    range_description = f"the mass range [{low:g}, {high:g}]"
    if excluded_ranges:
        range_description += " without its excluded ranges"
    if not candidate_count:
        smallest, largest = compute_quantiles(
            lambda: (mass[np.isfinite(mass)] for mass, _ in chunks()), (0, 1)
        )
        if np.isnan(smallest):
            raise InputError(f"{range_description} is empty: mass has no finite value")
        raise InputError(f"{range_description} is empty: mass has values from {smallest:g} to {largest:g}")
    if invalid_count:
        raise InputError(
            f"sample_weight must be finite in {range_description}, got {invalid_count} NaN or infinite values"
        )
    total_weight, total_squared_weight = sums.sum(axis=1)
    if total_weight <= 0:
        raise InputError(
            f"sample_weight must have a positive sum in {range_description}, got {total_weight:g}"
        )
    effective_size = compute_effective_counts(total_weight, total_squared_weight)
    if effective_size < MIN_EFFECTIVE_SIZE:
        raise InputError(
            f"too few candidates in {range_description}: a fit requires an effective number of "
            f"{MIN_EFFECTIVE_SIZE}, got {effective_size:.0f}"
        )
    if np.ptp(extreme_positions) == 0:
        only_mass = low + (high - low) * extreme_positions[0]
        raise InputError(f"mass must have distinct values in {range_description}, got only {only_mass:g}")
    return sums[0], sums[1], candidate_count


def _refine_yields(
    likelihood: BinnedLikelihood,
    minimum: Minimum,
    iterate_densities: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values with the unbinned optimum of the yields, and the overlap matrix there.

    At that optimum the sWeights sum to the yields. `iterate_densities` yields the densities (K, N) of some
    candidates with their weights, which sum to 1 over all. Newton's method stops before a step that passes
    a limit or changes the density by more than half, and is skipped unless all yields are free.
    """
    model = likelihood.model
    parameterization = likelihood.parameterization
    values = minimum.values.copy()
    fractions = model.get_fractions(values)
    low, high = model.get_fractions(minimum.limits).T
    independent_mask = parameterization.free_mask & ~parameterization.constrained_mask
    independent_mask &= parameterization.dependency_matrix.sum(axis=0) == 1
    step_count = NEWTON_STEP_COUNT if model.get_fractions(independent_mask).all() else 0
    probabilities = model.compute_bin_probabilities(values)
    for step_index in range(step_count + 1):
        overlap = np.zeros((len(fractions), len(fractions)))
        gradient = -np.ones(len(fractions))
        for densities, weights in iterate_densities():
            ratios = densities * (1 / np.maximum(fractions @ densities, MIN_EXPECTATION))
            overlap += (ratios * weights) @ ratios.T
            gradient += ratios @ weights
        step = np.linalg.lstsq(overlap, gradient)[0]
        is_inside = ((fractions + step > low) & (fractions + step < high)).all()
        is_small = np.abs(step @ probabilities) <= (fractions @ probabilities) / 2
        is_negligible = np.abs(step) <= MIN_NEWTON_STEP * np.abs(fractions)
        if step_index == step_count or is_negligible.all() or not (is_inside and is_small.all()):
            break
        fractions += step
    return values, overlap
