"""Export a decorrelator to ONNX or correctionlib."""

import gzip
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from unsculpt.datasets.columns import Columns, format_flat_name
from unsculpt.datasets.input_schema import METADATA_KEY, InputSchema
from unsculpt.datasets.untagged_values import find_untagged_values
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.export.correctionlib import ScoreMap, export_correctionlib
from unsculpt.decorrelate.export.input_codes import InputCodes
from unsculpt.decorrelate.export.onnx import export_onnx
from unsculpt.decorrelate.export.thresholds import list_working_points
from unsculpt.decorrelate.loading import load
from unsculpt.decorrelate.transforms.separate import list_pipelines
from unsculpt.errors import InputError
from unsculpt.io import outputs
from unsculpt.utils.atomic_write import write_atomically
from unsculpt.utils.validation import as_numbers

GZIP_LEVEL = 6


def export_model(
    model: Decorrelator[Any] | str | PathLike[str],
    path: str | PathLike[str],
    *,
    working_points: ArrayLike | None = None,
    force: bool = False,
) -> str:
    """Write the nominal map of a decorrelator for another runtime, after comparing it with `transform` there.

    Parameters
    ----------
    model : Decorrelator, str or path-like
        A fitted decorrelator, or its file.
    path : str or path-like
        The output: a name that ends in .onnx, or for correctionlib in .json or .json.gz.
    working_points : float or array_like of shape (W,), optional
        Background rejections between 0 and 1. The correctionlib file then holds the cut on the raw score
        at each, as a function of the conditions, instead of the map.
    force : bool, default False
        Whether to replace an existing file that is not such an export.

    Returns
    -------
    str
        Lines that describe the file's inputs, and its agreement with `transform`.

    Raises
    ------
    InputError
        If the format cannot hold the model, or `path` or `working_points` is invalid.
    UnsculptError
        If the export differs from `transform` in a value or a pass count; no file is written then.
    """
    path = Path(path)
    is_onnx = path.suffix.lower() == ".onnx"
    rejections = [] if working_points is None else _convert_rejections(working_points)
    outputs.check_output(
        path, outputs.EXPORT, [] if isinstance(model, Decorrelator) else [Path(model)], force
    )
    if rejections and is_onnx:
        raise InputError(f"working_points requires a correctionlib file, .json or .json.gz, got {path}")
    decorrelator = model if isinstance(model, Decorrelator) else load(model, "cpu")
    schema = _get_export_schema(decorrelator)
    interface = _describe_inputs(decorrelator, schema)
    codes = _find_input_codes(schema)
    if not is_onnx:
        content, lines = export_correctionlib(
            _list_score_maps(decorrelator, schema.columns, codes, rejections)
        )
    elif decorrelator.options.is_published_recipe:
        raise InputError("ONNX export requires recipe='fast', but the model has recipe='paper'")
    else:
        fitted_map = codes.add_sentinels(decorrelator.pipeline, are_scores_isolated=False)
        content, summary = export_onnx(fitted_map, interface, codes.untagged_values)
        lines = [summary]
    max_rejection = decorrelator.report.max_rejection
    if rejections and max_rejection is not None and max(rejections) > max_rejection:
        lines.append(f"the fit sample supports working points only up to {max_rejection:.6g}")
    if path.suffix.lower() == ".gz":
        content = gzip.compress(content, GZIP_LEVEL, mtime=0)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return "\n".join([*(f"{key}: {value}" for key, value in interface.items()), *lines])


def _convert_rejections(working_points: ArrayLike) -> list[float]:
    # By way of text, so that a float32 0.99 keeps its key.
    rejections = [float(str(value)) for value in as_numbers(working_points, "working_points").ravel()]
    if not rejections or not all(0 < value < 1 for value in rejections):
        raise InputError(f"working_points must be rejections between 0 and 1, such as 0.99, got {rejections}")
    return sorted(set(rejections))


def _get_export_schema(decorrelator: Decorrelator[Any]) -> InputSchema:
    """Return the model's schema, or generic names if it was fitted on arrays."""
    if METADATA_KEY in decorrelator.metadata:
        return InputSchema.from_metadata(decorrelator.metadata, {})
    score_count = decorrelator.pipeline.score_count
    scores = ("score",) if score_count == 1 else tuple(f"score{index}" for index in range(score_count))
    conditions = ("mass", "pt")[: decorrelator.pipeline.condition_count]
    return InputSchema(columns=Columns(scores=scores, conditions=conditions))


def _describe_inputs(decorrelator: Decorrelator[Any], schema: InputSchema) -> dict[str, str]:
    columns = schema.columns
    units = dict(zip(columns.conditions, schema.units, strict=False))
    conditions = [f"{entry} [{units[entry]}]" if units.get(entry) else entry for entry in columns.conditions]
    interface = {"scores": "; ".join(columns.scores), "conditions": "; ".join(conditions)}
    if decorrelator.pipeline.uses_tie_key:
        interface["tie_key"] = columns.tie_key or "tie_key"
    return interface


def _find_input_codes(schema: InputSchema) -> InputCodes:
    """Return the codes of the inputs that are plain columns; a formula hides those of its columns."""
    sentinels_by_key = {key.casefold(): codes for key, codes in schema.sentinels.items()}
    expressions = schema.columns.inputs
    sentinels = [sentinels_by_key.get(source.replace("`", "").casefold(), []) for source in expressions]
    score_count = len(schema.columns.scores)
    untagged_values = find_untagged_values(expressions[:score_count])
    return InputCodes(sentinels[:score_count], sentinels[score_count:], untagged_values)


def _list_score_maps(
    decorrelator: Decorrelator[Any], columns: Columns, codes: InputCodes, rejections: Sequence[float]
) -> list[ScoreMap]:
    score_count = decorrelator.pipeline.score_count
    pipelines = list_pipelines(codes.add_sentinels(decorrelator.pipeline, are_scores_isolated=True))
    if len(pipelines) < score_count:
        raise InputError(
            f"a correction has one output, but the model has {score_count}; export it as .onnx, or fit one "
            "map per score with joint=False (--separate)"
        )
    directions = decorrelator.directions(score_count).tolist()
    return [
        ScoreMap(
            pipeline,
            format_flat_name(entry).removesuffix("_flat"),
            name,
            columns.condition_names,
            list_working_points(pipeline, rejections, direction, decorrelator.only_flat_rejection)
            if rejections
            else [],
        )
        for pipeline, entry, name, direction in zip(
            pipelines, columns.scores, columns.score_names, directions, strict=True
        )
    ]
