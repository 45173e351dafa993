"""Read score tables for an evaluation, without the rows that a blinded model hides. This imports PyTorch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unsculpt.datasets.blinding import Blinding
from unsculpt.datasets.columns import Columns, parse_check_column
from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.datasets.inputs import SIMULATED_ROLES, get_sample, select_samples
from unsculpt.datasets.loader import ScoreTable
from unsculpt.datasets.score_stream import ScoreStream
from unsculpt.decorrelate.loading import load
from unsculpt.evaluation.inputs import EvaluationInputs, InputStream
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import BlindWindow, EvaluationResult
from unsculpt.evaluation.sample import DEFAULT_RANGE_QUANTILES
from unsculpt.evaluation.scores import evaluate_scores
from unsculpt.io.expressions import split_name
from unsculpt.io.sources import Source
from unsculpt.metrics.options import MetricsOptions
from unsculpt.utils.options import OptionError


def evaluate_sources(
    sources: Sequence[Source],
    model_path: Path | None,
    column_fields: dict[str, Any],
    options: MetricsOptions,
    settings: EvaluationSettings,
    seed: int,
    has_merged_signal: bool = False,
) -> EvaluationResult:
    """Evaluate the tables `sources` in bounded memory; `column_fields` holds fields of `Columns`.

    With `has_merged_signal`, rows with a signal's label are never blinded, even in a table of data.
    """
    decorrelator = load(model_path, "cpu") if model_path else None
    schema = InputSchema.from_metadata(decorrelator.metadata, column_fields) if decorrelator else None
    columns = schema.columns if schema else Columns.from_mapping(column_fields)
    blind_range = decorrelator.options.blind_range if decorrelator else None
    if settings.blind_on and not blind_range:
        raise OptionError(
            "blind_on", f"requires a model that was fitted with --blind, got {settings.blind_on!r}"
        )
    sources = select_samples(sources, _select_roles(sources, is_blinded=blind_range is not None))

    against = list(options.against)
    blinding = None
    if schema and blind_range:
        # The blinded variable is the one that is searched in, so the cuts must be flat in it too.
        against.append(settings.blind_on or schema.blind_on or columns.conditions[0])
        if not options.unblind:
            expression = split_name(against[-1])[1]
            blinding = Blinding.from_sources(
                sources, expression, blind_range, columns, schema.fitted_tree, has_merged_signal
            )
    stream = ScoreStream(sources, columns, schema, against, blinding)
    subsample = stream.subsample
    condition_names = list(settings.condition_names or columns.condition_names)[: len(columns.conditions)]
    window = None
    if blinding:
        name, values = _find_variable(blinding.expression, subsample, condition_names, against)
        window = BlindWindow(name, blinding.low, blinding.high)
        if column_fields.get("conditions") and not settings.blind_on:
            _check_window_in_range(window, values)

    def iterate_chunks() -> Iterator[EvaluationInputs]:
        return (_convert_table(table, condition_names, window) for table in stream.iterate_tables())

    defaults = {
        "unit": settings.unit or next(iter(subsample.schema.units), None),
        "class_names": settings.class_names or subsample.class_names,
    }
    return evaluate_scores(
        _convert_table(subsample, condition_names, window),
        decorrelator,
        options,
        settings.model_copy(update=defaults),
        seed,
        None if stream.is_complete else InputStream(iterate_chunks, stream.row_counts),
    )


def _select_roles(sources: Sequence[Source], is_blinded: bool) -> tuple[Role, ...]:
    """Return the roles to read; a blinded model was fitted on data, so those are its background."""
    has_data = any(sample and sample.role == "data" for sample in map(get_sample, sources))
    return ("data", "signal") if is_blinded and has_data else SIMULATED_ROLES


def _find_variable(
    expression: str, table: ScoreTable, condition_names: list[str], against: list[str]
) -> tuple[str, np.ndarray]:
    """Return the name and the values of the condition or the check variable that evaluates `expression`."""
    condition_expressions = table.schema.columns.condition_expressions
    if expression in condition_expressions:
        index = condition_expressions.index(expression)
        return condition_names[index], table.conditions[:, index]
    # The mass that the conditions imply is named after its column.
    names = [*(name for name, source in map(split_name, against) if source == expression), expression]
    name = next(name for name in names if name in table.check_variables)
    return parse_check_column(name), table.check_variables[name].values


def _check_window_in_range(window: BlindWindow, values: np.ndarray) -> None:
    """Raise `OptionError` if `window` would blind nothing, as for another variable or another unit."""
    if not np.isfinite(values).any():
        return
    low, high = np.nanquantile(values, DEFAULT_RANGE_QUANTILES)
    if window.high < low or window.low > high:
        raise OptionError(
            "blind_on",
            f"must name the variable of the model's window, {window.low:g} to {window.high:g}, "
            f"because {window.variable!r} extends from {low:.4g} to {high:.4g}",
        )


def _convert_table(
    table: ScoreTable, condition_names: list[str], window: BlindWindow | None
) -> EvaluationInputs:
    variables = {parse_check_column(name): item for name, item in table.check_variables.items()}
    units = dict(zip(condition_names, table.schema.units, strict=False))
    units |= {name: variable.unit for name, variable in variables.items()}
    return EvaluationInputs(
        scores=table.scores,
        score_names=table.schema.columns.score_names,
        conditions=table.conditions,
        condition_names=condition_names,
        weights=table.weights,
        labels=table.labels,
        read_row_count=table.read_count,
        tie_keys=table.tie_keys,
        other_variables={name: variable.values for name, variable in variables.items()},
        units={name: unit for name, unit in units.items() if unit},
        blind_window=window,
    )
