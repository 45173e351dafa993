"""Closure tests of the sWeights on pseudo-data that is built from the test split."""

import logging
from pathlib import Path

import numpy as np

from unsculpt.core.estimate import Estimate
from unsculpt.core.weighted_stats import compute_weighted_quantile
from unsculpt.datasets.columns import format_flat_name
from unsculpt.errors import InputError, UnsculptError
from unsculpt.io.hdf5_tables import Table, read_columns, read_table, take_rows, write_table
from unsculpt.io.json_files import write_json
from unsculpt.splot.efficiency import efficiency_from_fits
from unsculpt.splot.independence import mass_dependence
from unsculpt.splot.mass_fit.result import summarize_fit
from unsculpt.splot.mass_fit.storage import save_fit
from unsculpt.splot.mass_fit.template import Template
from unsculpt.splot.options import PseudoDataOptions
from unsculpt.splot.pseudo_data import PseudoData
from unsculpt.splot.results import (
    ClosureResult,
    ComponentHistogram,
    CutEfficiency,
    DependenceResult,
    FeatureDistribution,
    SWeightsResult,
    Variable,
)
from unsculpt.splot.sweights import SPlot
from unsculpt.utils.suggestions import format_name_suggestions

FEATURE_BIN_COUNT = 15
FEATURE_RANGE_QUANTILES = (0.001, 0.999)
WEIGHT_CURVE_POINT_COUNT = 200
REJECTIONS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)

logger = logging.getLogger(__name__)


def weight_pseudo_data(
    fit_split_path: Path,
    test_split_path: Path,
    weights_path: Path,
    mass_fit_path: Path,
    result_path: Path,
    unit: str | None,
    options: PseudoDataOptions,
    seed: int,
    mass_column: str = "mass",
) -> None:
    """Fit the pseudo-data, and write its rows with their sWeights, the fit, and an `SWeightsResult`."""
    test_table = read_table(test_split_path)
    if options.feature not in test_table:
        suggestions = format_name_suggestions(options.feature, test_table)
        raise InputError(
            f"sweights.feature: {test_split_path} has no column {options.feature!r}; {suggestions}"
        )
    pseudo_data = _build_pseudo_data(read_table(fit_split_path), test_table, mass_column, options, seed)
    table = take_rows(test_table, pseudo_data.row_indices)
    splot = SPlot(pseudo_data.fit_spectrum())
    variable = Variable(options.feature, unit if options.feature == "pt" else None)
    mass_grid = np.linspace(*options.mass_range, WEIGHT_CURVE_POINT_COUNT)
    result = SWeightsResult(
        **vars(summarize_fit(splot.fit, Variable("mass", unit))),
        weights={"mass": mass_grid} | splot.weights(mass_grid),
        feature=_measure_distribution(pseudo_data, splot, table[options.feature], variable),
    )
    for name, sweights in splot.weights(pseudo_data.mass, pseudo_data.weights).items():
        table[f"sweight_{name}"] = sweights
    write_table(weights_path, table)
    save_fit(splot.fit, mass_fit_path)
    write_json(result_path, result)


def measure_closure(
    fit_split_path: Path,
    test_split_path: Path,
    flat_path: Path,
    result_path: Path,
    score_name: str,
    options: PseudoDataOptions,
    seed: int,
    mass_column: str = "mass",
) -> None:
    """Write a `ClosureResult` for cuts on the column `score_name` and on its flat version in `flat_path`."""
    test_table = read_table(test_split_path)
    (flat_scores,) = read_columns(flat_path, format_flat_name(score_name))
    pseudo_data = _build_pseudo_data(read_table(fit_split_path), test_table, mass_column, options, seed)
    splot = SPlot(pseudo_data.fit_spectrum())

    def measure_cuts(scores: np.ndarray) -> list[CutEfficiency]:
        return [_measure_efficiency(pseudo_data, splot, scores, rejection) for rejection in REJECTIONS]

    result = ClosureResult(
        decorrelator=flat_path.stem,
        score=score_name,
        raw=measure_cuts(test_table[score_name]),
        flat=measure_cuts(flat_scores),
    )
    write_json(result_path, result)


def _build_pseudo_data(
    fit_table: Table, test_table: Table, mass_column: str, options: PseudoDataOptions, seed: int
) -> PseudoData:
    return PseudoData(
        test_mass=test_table[mass_column],
        test_labels=test_table["label"],
        test_weights=test_table.get("weight", np.ones(len(test_table[mass_column]))),
        background_template=Template(fit_table[mass_column], fit_table.get("weight")),
        options=options,
        seed=seed,
    )


def _measure_distribution(
    pseudo_data: PseudoData, splot: SPlot, feature: np.ndarray, variable: Variable
) -> FeatureDistribution:
    """Compare the sWeighted and the true histograms of `feature`, which has one value per pseudo-data jet."""
    try:
        dependence = mass_dependence(splot.fit, pseudo_data.mass, feature, pseudo_data.weights)
    except InputError as error:
        raise InputError(f"sweights.feature={variable.name!r}: {error}") from None
    finite_mask = np.isfinite(feature)
    low, high = np.quantile(feature[finite_mask], FEATURE_RANGE_QUANTILES)
    edges = np.linspace(low, high, FEATURE_BIN_COUNT + 1)
    components = {}
    for name, component_mask in (
        ("signal", pseudo_data.signal_mask),
        ("background", ~pseudo_data.signal_mask),
    ):
        histogram = splot.histogram(pseudo_data.mass, feature, edges, name, pseudo_data.weights)
        true_weights = component_mask * pseudo_data.weights
        true_counts, _ = np.histogram(feature[finite_mask], edges, weights=true_weights[finite_mask])
        components[name] = ComponentHistogram(
            histogram.counts, histogram.errors, truth=true_counts, true_yield=float(true_weights.sum())
        )
    return FeatureDistribution(
        variable.name, variable.unit, edges, DependenceResult(dependence.size, dependence.p_value), components
    )


def _measure_efficiency(
    pseudo_data: PseudoData, splot: SPlot, test_scores: np.ndarray, rejection: float
) -> CutEfficiency:
    """Measure the cut that rejects `rejection` of the background. Jets whose score is NaN are excluded."""
    scores = test_scores[pseudo_data.row_indices]
    weights = pseudo_data.weights
    scored_mask = ~np.isnan(scores)
    signal_mask = pseudo_data.signal_mask & scored_mask
    background_mask = ~pseudo_data.signal_mask & np.isfinite(scores)
    if not signal_mask.any() or not background_mask.any():
        raise InputError(
            "the closure test requires signal and background jets with a finite score, "
            f"got {signal_mask.sum()} signal and {background_mask.sum()} background jets"
        )
    threshold = compute_weighted_quantile(scores[background_mask], rejection, weights[background_mask])
    try:
        efficiency_from_two_fits = efficiency_from_fits(
            passing=pseudo_data.fit_spectrum(test_scores > threshold),
            failing=pseudo_data.fit_spectrum(test_scores <= threshold),
        )
    except UnsculptError as error:
        logger.info("the fit on one side of the cut at rejection %g failed: %s", rejection, error)
        efficiency_from_two_fits = Estimate(np.nan, np.nan)
    pass_mask = scores > threshold
    return CutEfficiency(
        rejection=rejection,
        truth=float(np.average(pass_mask[signal_mask], weights=weights[signal_mask])),
        sweights=splot.mean(
            pseudo_data.mass, np.where(scored_mask, pass_mask, np.nan), sample_weight=weights
        ),
        binned_fits=efficiency_from_two_fits,
    )
