"""The keys of stored models, as format 1 defined them and later formats keep them.

Each table maps a stored key to a Python attribute. A rename changes only the right-hand side.
"""

from collections.abc import Mapping

# By the `stored_type` of a module: its constructor's fields.
MODULE_KEYS: dict[str, dict[str, str]] = {
    "Pipeline": {
        "score_columns": "score_count",
        "score_screen": "score_validator",
        "condition_screen": "condition_validator",
        "ties": "tie_breaker",
        "encoder": "encoder",
        "grid": "grid",
        "transport": "transform",
        "decoder": "decoder",
    },
    "Screen": {"low": "low", "high": "high", "sentinels": "sentinels"},
    "TieBreaker": {"starts": "starts", "stops": "stops"},
    "Encoder": {"kind": "kind", "floors": "probability_offsets"},
    "Decoder": {"kind": "kind", "classes": "is_multiclass", "softmax": "has_class_logits"},
    "ConditionGrid": {"low": "low", "scale": "scale", "length": "length", "size": "nodes_per_axis"},
    "Shift": {"cut": "cut"},
    "MonotoneMap": {
        "mean": "mean",
        "spread": "std",
        "quantiles": "quantiles",
        "outputs": "outputs",
        "tail_slope": "tail_slope",
        "points": "table_size",
    },
    "CalibratedTransport": {"joint": "joint", "marginal": "marginal"},
    "CorrectedGaussianMap": {"gaussian": "gaussian", "basis": "basis", "correction": "network"},
    "GaussianMap": {"source": "source", "target": "target", "table": "table"},
    "Frame": {"centre": "mean", "unit": "scale"},
    "ConvexPotential": {"slopes": "slopes", "coefficients": "coefficients"},
    "CouplingFlow": {
        "dimensions": "dimension_count",
        "functions": "basis_size",
        "layers": "layer_count",
        "width": "width",
        "bins": "bin_count",
    },
    "PaperTransport": {"inputs": "preprocessor", "network": "network", "target": "target"},
    "PaperInputs": {"per_class": "has_class_logits", "frame": "standardizer", "context": "context"},
    "PaperFlow": {"dimensions": "dimension_count", "conditions": "condition_count"},
    "PICNN": {
        "dimensions": "dimension_count",
        "conditions": "condition_count",
        "depth": "depth",
        "convex_width": "convex_width",
        "context_width": "context_width",
    },
}

# By the `stored_type` of a network: the components of its `state_dict()` names, including those of nflows.
NETWORK_KEYS: dict[str, dict[str, str]] = {
    "CouplingFlow": {
        "flow": "flow",
        "_transforms": "_transforms",
        "identity_features": "identity_features",
        "transform_features": "transform_features",
        "transform_net": "transform_net",
        "coefficients": "coefficients",
        "first": "input_weights",
        "second": "output_weights",
    },
    "PaperFlow": {
        "layers": "layers",
        "autoregressive_net": "autoregressive_net",
        "blocks": "blocks",
        "context_layer": "context_layer",
        "initial_layer": "initial_layer",
        "linear_layers": "linear_layers",
        "final_layer": "final_layer",
        "degrees": "degrees",
        "mask": "mask",
    },
    "PICNN": {
        "convex": "convex_layers",
        "from_context": "from_context",
        "from_points": "from_points",
        "raw_weights": "raw_weights",
        "plain": "context_layers",
        "mixing": "mixing_layer",
    },
    "ParticleTransformer": {
        "embed_nodes": "node_embedding",
        "embed_pairs": "pair_embedding",
        "self_attention": "self_attention",
        "class_attention": "class_attention",
        "class_token": "class_token",
        "classify": "classifier",
        "query": "query",
        "key_value": "key_value",
        "merge": "output_projection",
        "norm": "norm",
        "update": "feed_forward",
        "context": "context_layer",
        "first": "input_layer",
        "rest": "output_layers",
        "last": "output_layer",
    },
}

REPORT_KEYS = {
    "rows_fitted": "rows_fitted",
    "rows_held_out": "rows_held_out",
    "rows_left_out": "rows_left_out",
    "schedule_share": "schedule_share",
    "chi2_before": "chi2_before",
    "chi2_after": "chi2_after",
    "chi2_floor": "chi2_floor",
    "chi2_scatter": "chi2_scatter",
}

# By the number of conditions. No tensor's shape implies a `MonotoneMap`'s "points", and the checksum of
# format 1 does not cover it, so it is compared with the only values that format 1 was written with.
TABLE_SIZES = {1: 512, 2: 256}


def _translate_name(name: str, keys: Mapping[str, str]) -> str:
    """Translate each component of a dotted name; one that `keys` lacks raises `KeyError`."""
    return ".".join(
        component if component.isdigit() or component in ("weight", "bias") else keys[component]
        for component in name.split(".")
    )


def to_stored_name(stored_type: str, name: str) -> str:
    """Return the stored name of a tensor in the `state_dict()` of a network."""
    return _translate_name(name, {attribute: key for key, attribute in NETWORK_KEYS[stored_type].items()})


def to_attribute_name(stored_type: str, name: str) -> str:
    """Return the `state_dict()` name of a stored tensor of a network."""
    return _translate_name(name, NETWORK_KEYS[stored_type])
