"""The checks that a fitted model can be the base of a fit on data."""

from copy import deepcopy

from unsculpt.decorrelate.arguments import check_column_counts
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.decorrelate.preprocessing.preparation import InputArrays
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.separate import FittedMap, list_pipelines
from unsculpt.errors import InputError


def copy_base_pipelines(
    base_map: FittedMap, base_options: DecorrelatorOptions, options: DecorrelatorOptions, inputs: InputArrays
) -> list[Pipeline]:
    """Return CPU copies of the pipelines of `base_map`; raise `InputError` if they do not suit the fit."""
    for key, base_value in base_options.get_map_options().items():
        if getattr(options, key) != base_value:
            raise InputError(
                f"{key}={getattr(options, key)!r} differs from {key}={base_value!r} of base_model, "
                "whose map is kept; use the same value"
            )
    check_column_counts(
        inputs.scores, inputs.conditions, base_map.score_count, base_map.condition_count, "base_model"
    )
    if base_options.replica_count < options.replica_count:
        raise InputError(
            f"replica_count={options.replica_count} requires as many replicas in base_model, for its "
            f"uncertainty, got {base_options.replica_count}; refit it with replica_count (--replicas)"
        )
    pipelines = list_pipelines(base_map)
    if any(pipeline.source is None for pipeline in pipelines):
        raise InputError(
            "base_model was fitted before release 0.4 and lacks its jets' distribution; refit it"
        )
    return [deepcopy(pipeline).cpu() for pipeline in pipelines]
