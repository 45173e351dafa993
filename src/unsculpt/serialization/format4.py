"""The keys of stored models in format 4: those of format 3, and those that it added.

Each table maps a stored key to a Python attribute. A rename changes only the right-hand side.
"""

from unsculpt.serialization import format3

# By the `stored_type` of a module: its constructor's fields.
ADDED_MODULE_KEYS: dict[str, dict[str, str]] = {
    "PaperLogitInputs": {"per_class": "has_class_logits", "frame": "standardizer", "context": "context"},
    "PaperSigmoidTransport": {"inputs": "preprocessor", "network": "network", "target": "target"},
    "DisplacementMaps": {
        "knots": "knots",
        "moments": "moments",
        "tables": "tables",
        "node_shape": "node_shape",
    },
    "SourceDistribution": {"knots": "knots", "quantiles": "quantiles", "levels": "levels"},
    "GapValidator": {"directions": "directions", "limits": "limits"},
}
# Further fields of a module of an earlier format, which are null in a model of that format.
ADDED_FIELD_KEYS = {"Pipeline": {"source": "source", "replicas": "replicas", "gaps": "gap_validator"}}

MODULE_KEYS = ADDED_MODULE_KEYS | {
    stored_type: keys | ADDED_FIELD_KEYS.get(stored_type, {})
    for stored_type, keys in format3.MODULE_KEYS.items()
}
REPORT_KEYS = format3.REPORT_KEYS | {
    "max_rejection": "max_rejection",
    "condition_ranges": "condition_ranges",
    "gaps": "gaps",
}
