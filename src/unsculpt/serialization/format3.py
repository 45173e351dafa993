"""The keys of stored models in format 3: those of format 1, and those of the modules that it added.

Each table maps a stored key to a Python attribute. A rename changes only the right-hand side.
"""

from unsculpt.serialization import format1

# By the `stored_type` of a module: its constructor's fields. A module whose fields or output change gets a
# new type, since the types of format 1 must keep theirs.
ADDED_MODULE_KEYS: dict[str, dict[str, str]] = {
    "SeparatePipelines": {"pipelines": "pipelines"},
    "GridTieBreaker": {
        "grid": "grid",
        "starts": "starts",
        "stops": "stops",
        "tail_scales": "tail_scales",
        "is_probability": "is_probability",
        "uses_tie_key": "uses_tie_key",
    },
    "ShearedGrid": {
        "low": "low",
        "scale": "scale",
        "start": "start",
        "length": "length",
        "first_axis": "first_axis",
        "shear": "shear",
        "shape": "shape",
    },
    "RatioEncoder": {"kind": "kind", "probability_offsets": "probability_offsets"},
    "RatioDecoder": {"kind": "kind", "is_multiclass": "is_multiclass"},
    "QuantileTransform": {
        "mean": "mean",
        "std": "std",
        "tail_slope": "tail_slope",
        "table_size": "table_size",
        "source_knots": "source_knots",
        "quantiles": "quantiles",
        "levels": "levels",
        "target_knots": "target_knots",
        "is_warped": "is_warped",
        "node_shape": "node_shape",
    },
    "TransformSequence": {"steps": "steps"},
    "RotatedTransform": {
        "projection": "projection",
        "inverse_projection": "inverse_projection",
        "axis_map": "axis_map",
    },
    "SignalOddsTransform": {"odds_map": "odds_map"},
    "ClassOddsTransform": {"class_index": "class_index", "odds_map": "odds_map"},
    "RoundingGrid": {
        "min_step": "min_step",
        "relative_step": "relative_step",
        "offset": "offset",
        "tolerance": "tolerance",
    },
}

MODULE_KEYS = ADDED_MODULE_KEYS | format1.MODULE_KEYS
REPORT_KEYS = format1.REPORT_KEYS | {"sentinels": "sentinels", "tie_limit": "tie_limit", "p_value": "p_value"}
