"""Conversion of a fitted pipeline and its report to and from the header and arrays of a model file."""

from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.decorrelate.diagnostics import FitReport
from unsculpt.decorrelate.preprocessing.encoding import RatioDecoder, RatioEncoder, ScoreDecoder, ScoreEncoder
from unsculpt.decorrelate.preprocessing.format1_tie_breaking import Format1TieBreaker
from unsculpt.decorrelate.preprocessing.gaps import GapValidator
from unsculpt.decorrelate.preprocessing.input_validation import InputValidator
from unsculpt.decorrelate.preprocessing.rounding import RoundingGrid
from unsculpt.decorrelate.preprocessing.tie_breaking import TieBreaker
from unsculpt.decorrelate.regression.grid import ConditionGrid
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.transforms.displacement import DisplacementMaps
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.separate import FittedMap, SeparatePipelines
from unsculpt.decorrelate.transforms.sequence import TransformSequence
from unsculpt.decorrelate.transforms.source import SourceDistribution
from unsculpt.serialization import format1, format3, format4
from unsculpt.serialization.format1 import NETWORK_KEYS, to_attribute_name, to_stored_name
from unsculpt.serialization.format4 import ADDED_FIELD_KEYS, MODULE_KEYS, REPORT_KEYS
from unsculpt.serialization.header import Arrays, Header

MODEL_KIND = "decorrelator"
TYPE_KEY = "part"
PIPELINE_CLASSES: tuple[type[StoredModule], ...] = (
    Pipeline,
    InputValidator,
    SeparatePipelines,
    TieBreaker,
    RoundingGrid,
    Format1TieBreaker,
    ScoreEncoder,
    ConditionGrid,
    ScoreDecoder,
    RatioEncoder,
    RatioDecoder,
    SourceDistribution,
    DisplacementMaps,
    GapValidator,
    TransformSequence,  # of a fit with a base model
)
KEYS_BY_VERSION = {1: format1, 2: format1, 3: format3, 4: format4}


def serialize_module(module: StoredModule, prefix: str = "") -> tuple[Header, dict[str, np.ndarray]]:
    """Return the JSON tree of `module`, and its tensors by their path in that tree after `prefix`."""
    tree: Header = {TYPE_KEY: module.stored_type}
    arrays = {}
    for key, attribute in MODULE_KEYS[module.stored_type].items():
        value = getattr(module, attribute)
        if isinstance(value, StoredModule):
            tree[key], child_arrays = serialize_module(value, f"{prefix}{key}.")
            arrays.update(child_arrays)
        elif isinstance(value, nn.ModuleList):
            tree[key] = []
            for index, child in enumerate(value):
                child_tree, child_arrays = serialize_module(
                    cast(StoredModule, child), f"{prefix}{key}.{index}."
                )
                tree[key].append(child_tree)
                arrays.update(child_arrays)
        elif isinstance(value, Tensor):
            arrays[prefix + key] = value.numpy(force=True)
        else:
            tree[key] = value
    if module.stored_type in NETWORK_KEYS:
        for name, tensor in module.state_dict().items():
            arrays[prefix + to_stored_name(module.stored_type, name)] = tensor.numpy(force=True)
    return tree, arrays


def deserialize_module(
    tree: Header, arrays: Arrays, classes: dict[str, Callable[..., StoredModule]], prefix: str = ""
) -> Any:
    """Invert `serialize_module`; `classes` maps each `stored_type` that may occur to its class."""
    stored_type = tree[TYPE_KEY]
    tree = dict.fromkeys(ADDED_FIELD_KEYS.get(stored_type, ())) | tree
    fields: dict[str, Any] = {}
    for key, attribute in MODULE_KEYS[stored_type].items():
        if key not in tree:
            fields[attribute] = torch.from_numpy(arrays[prefix + key])
        elif isinstance(tree[key], dict):
            fields[attribute] = deserialize_module(tree[key], arrays, classes, f"{prefix}{key}.")
        elif isinstance(tree[key], list) and any(isinstance(item, dict) for item in tree[key]):
            fields[attribute] = nn.ModuleList(
                deserialize_module(child, arrays, classes, f"{prefix}{key}.{index}.")
                for index, child in enumerate(tree[key])
            )
        else:
            fields[attribute] = tree[key]
    module = classes[stored_type](**fields)
    if stored_type in NETWORK_KEYS:
        state = {
            to_attribute_name(stored_type, name.removeprefix(prefix)): torch.from_numpy(array)
            for name, array in arrays.items()
            if name.startswith(prefix)
        }
        module.load_state_dict(state, assign=True)  # keeps the stored precision
    return module


def deserialize_pipeline(
    header: Header, arrays: Arrays, transform_classes: Iterable[type[StoredModule]]
) -> FittedMap:
    """Rebuild the map of a file, whose transforms consist of `transform_classes`, on the CPU."""
    stored_types = KEYS_BY_VERSION[header["format_version"]].MODULE_KEYS
    classes: dict[str, Callable[..., StoredModule]] = {
        cls.stored_type: cls
        for cls in (*PIPELINE_CLASSES, *transform_classes)
        if cls.stored_type in stored_types
    }
    classes["ConditionGrid"] = ConditionGrid.from_format1
    # Networks draw initial weights when built, which must not change the caller's random state.
    with torch.random.fork_rng(devices=[]):
        pipeline: FittedMap = deserialize_module(header["map"], arrays, classes)
    return pipeline.eval()


def serialize_report(report: FitReport) -> Header:
    """Return the JSON values of `report`, by their stored keys."""
    return {key: getattr(report, attribute) for key, attribute in REPORT_KEYS.items()}


def deserialize_report(header: Header) -> FitReport:
    """Rebuild the report of a file; the attributes that its format lacks get their defaults."""
    keys = KEYS_BY_VERSION[header["format_version"]].REPORT_KEYS
    return FitReport(**{attribute: header["report"][key] for key, attribute in keys.items()})
