"""Convert a model of the workflow's score tables to one that reads the user's files."""

from pathlib import Path

from unsculpt.datasets.input_schema import METADATA_KEY, InputSchema
from unsculpt.decorrelate.loading import load
from unsculpt.io.expressions import split_name
from unsculpt.io.json_files import read_result


def write_user_model(
    split_model_path: Path, schema_path: Path, output_path: Path, blind_on: str | None
) -> None:
    """Copy a model, with the expressions, sentinels and units of the schema that `merge_groups` wrote."""
    decorrelator = load(split_model_path, "cpu")
    fitted = InputSchema.from_mapping(decorrelator.metadata[METADATA_KEY])
    schema = read_result(InputSchema, schema_path)
    entry_by_name = dict(zip(schema.columns.score_names, schema.columns.scores, strict=True))
    condition_count = len(fitted.columns.conditions)
    columns = {
        "scores": tuple(entry_by_name[name] for name in fitted.columns.scores),
        "conditions": schema.columns.conditions[:condition_count],
        "tie_key": schema.columns.tie_key if fitted.columns.tie_key else None,
    }
    fields = {
        "columns": schema.columns.model_copy(update=columns),
        "blind_on": split_name(blind_on)[1] if blind_on else None,
        "typical_conditions": fitted.typical_conditions,
        "units": schema.units[:condition_count],
    }
    decorrelator.metadata.update(schema.model_copy(update=fields).to_metadata())
    decorrelator.save(output_path)
