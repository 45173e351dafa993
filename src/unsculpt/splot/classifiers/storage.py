"""The model file of a classifier or a reweighter. The string literals here are stored, and never change."""

from pathlib import Path
from typing import get_args

import numpy as np

from unsculpt.serialization.container import open_model, read_model_kind, write_model
from unsculpt.serialization.header import Arrays, Header
from unsculpt.splot.classifiers.fold_model import FoldModel, ModelKind
from unsculpt.splot.classifiers.predictors import (
    CappedPredictor,
    FeatureScaler,
    NetworkPredictor,
    Predictor,
    SplineBasis,
    SplinePredictor,
    SumPredictor,
    TreePredictor,
)

# In the order of the fields of each class.
TREE_KEYS = ("feature_indices", "thresholds", "leaf_values", "logit_indices")
BASIS_KEYS = ("starts", "widths", "increments", "intercepts")


def is_fold_model(path: Path) -> bool:
    """Return whether `path` declares itself a classifier or a reweighter."""
    return path.is_file() and read_model_kind(path) in get_args(ModelKind)


def save_fold_model(path: Path, model: FoldModel, metadata: Header) -> None:
    """Write `model` and the JSON values `metadata`."""
    arrays: dict[str, np.ndarray] = {}
    folds = [
        _serialize_predictor(predictor, f"{index}.", arrays)
        for index, predictor in enumerate(model.predictors)
    ]
    write_model(
        path, model.kind, {"outputs": model.output_names, "folds": folds, "metadata": metadata}, arrays
    )


def load_fold_model(path: Path) -> tuple[FoldModel, Header]:
    """Read the model and the metadata that `save_fold_model` wrote."""
    kind: ModelKind = (
        "reweighter" if path.is_file() and read_model_kind(path) == "reweighter" else "classifier"
    )
    with open_model(path, kind) as (header, arrays):
        predictors = [
            _deserialize_predictor(node, f"{index}.", arrays) for index, node in enumerate(header["folds"])
        ]
        return FoldModel(kind, tuple(header["outputs"]), predictors), header["metadata"]


def _serialize_predictor(predictor: Predictor, prefix: str, arrays: dict[str, np.ndarray]) -> Header:
    """Add the arrays of `predictor` to `arrays`, and return its entry in the header."""
    predictor_arrays = {"offset": predictor.offset}
    node: Header
    match predictor:
        case NetworkPredictor(scaler=scaler, weights=weights, biases=biases):
            node = {"part": "network", "layers": len(weights)}
            predictor_arrays |= {"center": scaler.center, "scale": scaler.scale}
            predictor_arrays |= {f"weight{index}": weight for index, weight in enumerate(weights)}
            predictor_arrays |= {f"bias{index}": bias for index, bias in enumerate(biases)}
        case TreePredictor():
            node = {"part": "trees"}
            predictor_arrays |= {key: getattr(predictor, key) for key in TREE_KEYS}
        case SplinePredictor(basis=basis, coefficients=coefficients, pair_coefficients=pair_coefficients):
            node = {"part": "splines"}
            predictor_arrays |= {key: getattr(basis, key) for key in BASIS_KEYS}
            predictor_arrays |= {"coefficients": coefficients, "pair_coefficients": pair_coefficients}
        case SumPredictor(terms=terms):
            nodes = [
                _serialize_predictor(term, f"{prefix}{index}.", arrays) for index, term in enumerate(terms)
            ]
            node = {"part": "sum", "terms": nodes}
        case CappedPredictor(term=term, max_logits=max_logits):
            node = {"part": "cap", "term": _serialize_predictor(term, f"{prefix}term.", arrays)}
            predictor_arrays["max_logits"] = max_logits
    arrays |= {prefix + key: array for key, array in predictor_arrays.items()}
    return node


def _deserialize_predictor(node: Header, prefix: str, arrays: Arrays) -> Predictor:
    def get_arrays(*keys: str) -> list[np.ndarray]:
        return [arrays[prefix + key] for key in keys]

    offset = arrays[f"{prefix}offset"]
    match node["part"]:
        case "network":
            weights = get_arrays(*(f"weight{index}" for index in range(node["layers"])))
            biases = get_arrays(*(f"bias{index}" for index in range(node["layers"])))
            return NetworkPredictor(offset, FeatureScaler(*get_arrays("center", "scale")), weights, biases)
        case "trees":
            return TreePredictor(offset, *get_arrays(*TREE_KEYS))
        case "splines":
            basis = SplineBasis(*get_arrays(*BASIS_KEYS))
            return SplinePredictor(offset, basis, *get_arrays("coefficients", "pair_coefficients"))
        case "sum":
            terms = [
                _deserialize_predictor(term, f"{prefix}{index}.", arrays)
                for index, term in enumerate(node["terms"])
            ]
            return SumPredictor(offset, terms)
        case "cap":
            term = _deserialize_predictor(node["term"], f"{prefix}term.", arrays)
            return CappedPredictor(offset, term, *get_arrays("max_logits"))
    raise ValueError(f"unknown part {node['part']!r}")
