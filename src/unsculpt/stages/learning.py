"""Train a classifier or a reweighter on sWeighted tables, and write it with its figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unsculpt.datasets.feature_schema import FeatureSchema
from unsculpt.datasets.feature_table import FeatureTable, Query, TablePart, load_features
from unsculpt.datasets.inputs import select_samples
from unsculpt.errors import InputError
from unsculpt.figures.options import FigureOptions
from unsculpt.io import outputs
from unsculpt.io.expressions import split_name
from unsculpt.io.sources import Source, to_table_source
from unsculpt.serialization.container import read_model_kind
from unsculpt.splot.classifiers.components import build_component_set, find_weighted_rows, sum_sweights
from unsculpt.splot.classifiers.cross_fitting import train_fold_classifier, train_fold_reweighter
from unsculpt.splot.classifiers.fold_model import FoldModel, ModelKind
from unsculpt.splot.classifiers.options import ReweightOptions, TableOptions, TrainOptions
from unsculpt.splot.classifiers.predictors import iterate_chunks
from unsculpt.splot.classifiers.results import ClassifierResult, ReweightingResult
from unsculpt.splot.classifiers.storage import save_fold_model
from unsculpt.splot.independence import Dependence, mass_dependence
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.mass_fit.storage import load_fit
from unsculpt.splot.sweights import SPlot
from unsculpt.stages.reporting import save_figure
from unsculpt.utils.options import OptionError

# By kind of model: the name of each figure in the registry, and the end of its file's name.
FIGURE_SUFFIXES: dict[ModelKind, dict[str, str]] = {
    "classifier": {"classifier_losses": "learning_curves", "classifier_roc": "roc"},
    "reweighter": {"reweighted_features": "features"},
}
# Relative tolerance of the sum of a row's sWeights, for rounded values and for other fitters' precision.
SUM_TOLERANCE = 0.05
SPECTRUM_BIN_COUNT = 4096
SPECTRUM_PART_COUNT = 16
MAX_MISSING_COUNT = 30
# The Kolmogorov distance beyond the statistical one; an imperfect shape stays well below it.
MAX_SPECTRUM_DISTANCE = 0.03
DEPENDENCE_SAMPLE_SIZE = 2**17


@dataclass(frozen=True)
class RowCounts:
    read_count: int
    excluded_counts: dict[str, int]  # by reason


@dataclass(frozen=True)
class TrainSummary:
    counts: RowCounts
    dependences: dict[str, Dependence]  # of the features that depend on the mass
    result: ClassifierResult
    output_paths: list[Path]


@dataclass(frozen=True)
class ReweightSummary:
    simulation_counts: RowCounts
    target_counts: RowCounts
    result: ReweightingResult
    output_paths: list[Path]


def train_classifier(
    sources: Sequence[Source],
    model_path: Path,
    options: TrainOptions,
    force: bool = False,
    draw_figures: bool = True,
) -> TrainSummary:
    """Train a classifier of the components, from sWeight columns or from a stored mass fit."""
    input_paths = [*sources, *filter(None, [options.fit_path])]
    figure_paths = _check_outputs("classifier", model_path, options.figure_format, input_paths, force)
    figure_paths = figure_paths if draw_figures else {}
    fit = load_fit(options.fit_path) if options.fit_path else None
    names = _check_component_names(list(fit.names) if fit else _infer_component_names(options.sweights))
    variables = [options.mass] if options.mass else [split_name(entry)[1] for entry in options.sweights]
    query = Query(select_samples(sources), options.where, options.tree, options.weight, variables=variables)
    table = _load_table([query], options)
    (part,) = table.parts
    loss = options.loss or ("likelihood" if fit else "constrained_mse")
    if fit:
        sweights, densities = _evaluate_fit(fit, part)
        _check_mass_spectrum(fit, part, sweights)
        event_weights = part.weights
    else:
        sweights, densities = part.variables, None
        event_weights = _resolve_event_weights(part, options)
    has_weight_mask = find_weighted_rows(sweights, event_weights)
    row_mask, counts = _select_rows(
        table.features, part, has_weight_mask, options.learner.model == "catboost"
    )
    dependences = _find_dependences(fit, table) if fit else {}
    rows = build_component_set(table.features, sweights, event_weights, row_mask, loss, densities, len(names))
    del densities
    model, result = train_fold_classifier(
        rows, sweights, event_weights, names, part.fold_indices, options.folds, loss, options.learner
    )
    stored_options = options.learner.model_dump(mode="json", exclude={"device"}) | {"loss": loss}
    _write_outputs(model_path, model, table.schema, stored_options, figure_paths, result)
    return TrainSummary(counts, dependences, result, [model_path, *figure_paths.values()])


def train_reweighter(
    sources: Sequence[Source],
    target_sources: Sequence[Source],
    model_path: Path,
    options: ReweightOptions,
    force: bool = False,
) -> ReweightSummary:
    """Learn the factor that makes the simulation in `sources` match the sWeighted `target_sources`."""
    input_paths = [*sources, *target_sources]
    figure_paths = _check_outputs("reweighter", model_path, options.figure_format, input_paths, force)
    # The sWeights describe one component, which a dataset's background samples do not simulate.
    simulation_query = Query(select_samples(sources, ["signal"]), options.where, options.tree, options.weight)
    target_query = Query(
        select_samples(target_sources),
        options.target_where or options.where,
        options.target_tree or options.tree,
        variables=[options.sweights],
        has_folds=False,
    )
    table = _load_table([simulation_query, target_query], options)
    simulation, target = table.parts
    weights = np.concatenate([simulation.weights, target.variables[:, 0]])
    features, target_features = np.split(table.features, [len(simulation.weights)])
    weight_mask, target_weight_mask = np.split(np.isfinite(weights) & (weights != 0), [len(features)])
    simulation_mask, simulation_counts = _select_rows(features, simulation, weight_mask)
    target_mask, target_counts = _select_rows(target_features, target, target_weight_mask)
    model, result = train_fold_reweighter(
        table.features,
        table.schema.names,
        weights,
        np.concatenate([simulation_mask, target_mask]),
        simulation.fold_indices,
        options.folds,
        options.seed,
    )
    _write_outputs(model_path, model, table.schema, {"seed": options.seed}, figure_paths, result)
    return ReweightSummary(simulation_counts, target_counts, result, [model_path, *figure_paths.values()])


def _check_outputs(
    kind: ModelKind, model_path: Path, figure_format: str, input_paths: Sequence[Source], force: bool
) -> dict[str, Path]:
    """Check the paths of the model and of its figures, and return the latter by figure name."""
    model_kind = outputs.OutputKind(f"a {kind} model", (), lambda path: read_model_kind(path) == kind)
    outputs.check_output(model_path, model_kind, input_paths, force)
    figure_paths = {
        name: model_path.with_name(f"{model_path.name.removesuffix('.safetensors')}_{suffix}.{figure_format}")
        for name, suffix in FIGURE_SUFFIXES[kind].items()
    }
    for path in figure_paths.values():
        outputs.check_output(path, outputs.FIGURE, input_paths, force)
    return figure_paths


def _load_table(queries: Sequence[Query], options: TableOptions) -> FeatureTable:
    tree = to_table_source(queries[0].sources[0]).select_tree(options.tree)
    schema = FeatureSchema(
        features=options.features, fold_by=options.fold_by, folds=options.folds, fitted_tree=tree
    )
    for expression in (variable for query in queries for variable in query.variables):
        if expression in schema.expressions:
            raise OptionError(
                "features", f"must be independent of the mass, so they cannot include {expression!r}"
            )
    return load_features(queries, schema)


def _write_outputs(
    model_path: Path,
    model: FoldModel,
    schema: FeatureSchema,
    options: dict[str, Any],
    figure_paths: dict[str, Path],
    result: ClassifierResult | ReweightingResult,
) -> None:
    metadata = {"inputs": schema.model_dump(mode="json", by_alias=True), "options": options}
    save_fold_model(model_path, model, metadata)
    for name, path in figure_paths.items():
        save_figure(name, result, [path], FigureOptions())


def _infer_component_names(entries: Sequence[str]) -> list[str]:
    """Return the NAME of each `NAME=EXPR` or `sweight_NAME`; one column implies a second component."""
    names = [split_name(entry)[0].removeprefix("sweight_") for entry in entries]
    if len(entries) > 1:
        return names
    is_named = re.fullmatch(r"\w+", names[0]) and names[0] != split_name(entries[0])[1]
    name = names[0] if is_named else "signal"
    return [name, "signal" if name == "background" else "background"]


def _check_component_names(names: list[str]) -> list[str]:
    if len(names) < 2:
        raise InputError(f"a classifier requires at least 2 components, got {names}")
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w.]+", name) for name in names):
        raise InputError(
            f"the components need distinct names of letters and digits, got {names}; "
            "in --sweights, use NAME=EXPR"
        )
    return names


def _evaluate_fit(fit: MassFit, part: TablePart) -> tuple[np.ndarray, np.ndarray]:
    """Return the sWeights and the densities, each of shape (N, K)."""
    splot = SPlot(fit)
    sweights, densities = (np.empty((len(part.weights), len(fit.names)), np.float32) for _ in range(2))
    for chunk in iterate_chunks(len(part.weights)):
        mass = part.variables[chunk, 0]
        sweights[chunk] = np.column_stack(list(splot.weights(mass, part.weights[chunk]).values()))
        densities[chunk] = fit.densities(mass)
    if np.isnan(densities[:, 0]).all():
        raise InputError(f"no selected row lies in the fit's range, {fit.low:g} to {fit.high:g}")
    return sweights, densities


def _check_mass_spectrum(fit: MassFit, part: TablePart, sweights: np.ndarray) -> None:
    """Raise `InputError` unless the masses follow the fit's shapes, with any yields."""
    edges = np.linspace(fit.low, fit.high, SPECTRUM_BIN_COUNT + 1)
    shapes = np.nan_to_num(fit.densities((edges[:-1] + edges[1:]) / 2))
    row_mask = find_weighted_rows(sweights, part.weights)
    weights = part.weights[row_mask]
    observed = np.histogram(part.variables[row_mask, 0], edges, weights=weights)[0]
    expected = shapes / shapes.sum(axis=0) @ sweights.sum(axis=0, where=row_mask[:, None], dtype=float)
    distance = np.abs(np.cumsum(observed - expected)).max()
    # Other yields can imitate a mass window, except that they leave no part of the range empty.
    observed_parts, expected_parts = np.reshape([observed, expected], (2, SPECTRUM_PART_COUNT, -1)).sum(
        axis=2
    )
    missing_count = expected_parts[observed_parts == 0].sum() * weights.sum() / np.square(weights).sum()
    is_distant = distance > MAX_SPECTRUM_DISTANCE * abs(observed.sum()) + 2 * np.linalg.norm(weights)
    if is_distant or missing_count > MAX_MISSING_COUNT:
        raise InputError(
            "the masses of the selected rows do not follow the shapes of --fit; "
            "apply no cut on the mass beyond that of the fit, or fit these rows"
        )


def _resolve_event_weights(part: TablePart, options: TrainOptions) -> np.ndarray:
    """Return the event weights; the sWeights of all components sum to them, which the last one relies on."""
    if len(options.sweights) == 1:
        return part.weights
    sums = sum_sweights(part.variables)
    if options.weight or (part.weights != 1).any():
        invalid_mask = np.abs(sums - part.weights) > SUM_TOLERANCE * np.abs(part.weights)
        requirement = "the event weight"
    else:
        # Without one component, the sum is negative where that component's sWeight exceeds 1.
        invalid_mask = sums < 0
        requirement = "a positive event weight, unless --weight is given"
    if invalid_mask.any():
        raise OptionError(
            "sweights",
            f"needs a column for every component: they must sum to {requirement}, "
            f"but do not in {np.count_nonzero(invalid_mask)} rows",
        )
    return sums


def _select_rows(
    features: np.ndarray, part: TablePart, has_weight_mask: np.ndarray, accepts_nan: bool = False
) -> tuple[np.ndarray, RowCounts]:
    """Return the mask of the rows to train on, and the counts of the others."""
    masks = {"a missing or zero weight": has_weight_mask, "a missing --fold-by": part.fold_indices >= 0}
    if not accepts_nan:
        masks["a sentinel or non-finite feature"] = np.concatenate(
            [np.isfinite(features[chunk]).all(axis=1) for chunk in iterate_chunks(len(features))]
        )
    row_mask = np.ones(len(features), bool)
    excluded_counts = {"failing the selection": part.read_count - len(features)}
    for reason, mask in masks.items():
        excluded_counts[reason] = int(np.count_nonzero(row_mask & ~mask))
        row_mask &= mask
    if not row_mask.any():
        reasons = ", ".join(f"{count} for {reason}" for reason, count in excluded_counts.items() if count)
        raise InputError(f"all {part.read_count} rows are excluded: {reasons}")
    return row_mask, RowCounts(part.read_count, excluded_counts)


def _find_dependences(fit: MassFit, table: FeatureTable) -> dict[str, Dependence]:
    (part,) = table.parts
    rows = np.s_[:: 1 + len(part.weights) // DEPENDENCE_SAMPLE_SIZE]
    dependences = {}
    for name, values in zip(table.schema.names, table.features[rows].T, strict=True):
        try:
            dependence = mass_dependence(fit, part.variables[rows, 0], values, part.weights[rows])
        except InputError as error:
            raise InputError(f"feature {name!r}: {error}") from None
        if dependence.matters:
            dependences[name] = dependence
    return dependences
