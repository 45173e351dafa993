"""Loading of a stored decorrelator of any registered method."""

from os import PathLike
from pathlib import Path
from typing import Any

from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.registry import METHODS
from unsculpt.decorrelate.storage import MODEL_KIND, deserialize_pipeline, deserialize_report
from unsculpt.errors import InputError
from unsculpt.serialization.container import open_model
from unsculpt.serialization.format1_validation import validate_decorrelator
from unsculpt.utils.options import Device


def load(path: str | PathLike[str], device: Device = "auto") -> Decorrelator[Any]:
    """Read a model that `Decorrelator.save` wrote.

    Parameters
    ----------
    path : str or path-like
        The model file.
    device : {"auto", "cpu", "cuda"}, default "auto"
        The device that applies the map, whichever device it was fitted on.

    Returns
    -------
    Decorrelator
        The fitted model, with its options, report and metadata.

    Raises
    ------
    InputError
        If the file is missing or corrupted, is not a decorrelator, or requires a newer release.
    """
    with open_model(Path(path), MODEL_KIND) as (header, arrays):
        if header["format_version"] == 1:
            validate_decorrelator(header, arrays)
        method = header["method"]
        if method not in METHODS:
            raise InputError(f"{path} has method {method!r}, expected one of {', '.join(METHODS)}")
        model = METHODS[method].import_class()(**header["options"], device=device)
        pipeline = deserialize_pipeline(header, arrays, model.transform_classes)
        model._set_fitted(pipeline, deserialize_report(header))
        model.metadata = header["metadata"]
    return model
