"""A mass fit as a JSON file. The stored keys are literals here, so a rename cannot change the format."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

from unsculpt.errors import InputError
from unsculpt.serialization.header import (
    Header,
    check_checksum,
    check_header,
    compute_checksum,
    encode_header,
)
from unsculpt.splot.mass_fit.binning import BIN_COUNT
from unsculpt.splot.mass_fit.custom_shape import CallableShape, TabulatedShape
from unsculpt.splot.mass_fit.model import MassModel
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.quadrature import Quadrature, build_continuous_quadrature
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.mass_fit.shape_names import SHAPE_CLASSES
from unsculpt.splot.mass_fit.shapes import Shape
from unsculpt.splot.mass_fit.template import BinnedTemplate, MorphedTemplate
from unsculpt.utils.atomic_write import write_atomically

FORMAT_VERSION = 3
KIND = "mass fit"
# By shape name: {stored key: attribute}.
SHAPE_KEYS: dict[str, dict[str, str]] = {
    "gaussian": {"near": "mass_hint"},
    "double_gaussian": {"near": "mass_hint"},
    "crystal_ball": {"near": "mass_hint"},
    "double_crystal_ball": {"near": "mass_hint"},
    "johnson_su": {"near": "mass_hint"},
    "voigtian": {"near": "mass_hint"},
    "exponential": {},
    "polynomial": {"degree": "degree"},
    "argus": {"origin": "origin"},
    "threshold": {},
    "template": {"edges": "edges", "contents": "weight_sums", "squares": "squared_weight_sums"},
    "morphed_template": {"edges": "edges", "contents": "weight_sums", "squares": "squared_weight_sums"},
    "custom": {
        "units": "units",
        "reference": "reference_values",
        "densities": "densities",
        "derivatives": "derivatives",
    },
}
_STORED_CLASSES = SHAPE_CLASSES | {
    shape_class.name: shape_class for shape_class in (BinnedTemplate, MorphedTemplate, TabulatedShape)
}


def _serialize_shape(shape: Shape, values: np.ndarray) -> Header:
    if isinstance(shape, CallableShape):
        shape = shape.tabulate_density(values)
    fields = {key: getattr(shape, attribute) for key, attribute in SHAPE_KEYS[shape.name].items()}
    return {"shape": shape.name} | fields


def _deserialize_shape(stored: Header) -> Shape:
    name = stored["shape"]
    return _STORED_CLASSES[name](**{attribute: stored[key] for key, attribute in SHAPE_KEYS[name].items()})


def save_fit(fit: MassFit, path: str | PathLike[str]) -> None:
    """Write a mass fit to a JSON file, which every later release can read.

    Parameters
    ----------
    fit : MassFit
        Result of `fit_mass`.
    path : str or path-like
        Output file. An existing file is replaced.
    """
    shapes = map(_serialize_shape, fit.model.shapes, fit.model.split_parameters(fit.values))
    components = dict(zip(fit.names, shapes, strict=True))
    values = {
        "range": [fit.low, fit.high],
        "components": components,
        "candidates": fit.candidate_count,
        "values": fit.values.tolist(),
        "at_limit": fit.at_limit_mask.tolist(),
        "overlap": fit.overlap.tolist(),
        "counts": fit.weight_sums.tolist(),
        "squares": fit.squared_weight_sums.tolist(),
    }
    quadrature = fit.model.quadrature
    lattice = {"nodes": quadrature.nodes[0].tolist(), "widths": quadrature.widths.tolist()}
    optional_values = {
        "fixed": fit.options.fixed,
        "constraints": fit.options.constraints,
        "ties": fit.options.ties,
        "excluded": fit.excluded_ranges,
        "lattice": lattice if quadrature.is_lattice else None,
    }
    values |= {key: value for key, value in optional_values.items() if value}
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_text(encode_header(KIND, FORMAT_VERSION, values, {}))


def load_fit(path: str | PathLike[str]) -> MassFit:
    """Read a mass fit that `save_fit` or `unsculpt sweights --save-fit` wrote.

    Parameters
    ----------
    path : str or path-like
        JSON file.

    Returns
    -------
    MassFit
        The fit, with the same yields, errors and weights as when it was saved.

    Raises
    ------
    InputError
        If the file is missing, corrupted, of another kind, or from a newer release.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        stored = json.loads(path.read_bytes())
        check_header(path, stored, KIND, FORMAT_VERSION)
        check_checksum(path, stored, None if stored["format_version"] == 1 else compute_checksum(stored, {}))
        low, high = stored["range"]
        excluded_ranges = tuple((float(start), float(stop)) for start, stop in stored.get("excluded", ()))
        if "lattice" in stored:
            nodes = np.array(stored["lattice"]["nodes"], float).reshape(1, BIN_COUNT)
            quadrature = Quadrature(nodes, np.array(stored["lattice"]["widths"], float).reshape(BIN_COUNT))
        else:
            quadrature = build_continuous_quadrature(low, high, excluded_ranges)
        model = MassModel(tuple(map(_deserialize_shape, stored["components"].values())), quadrature)
        component_count = len(model.shapes)
        value_count = model.parameter_slices[-1].stop
        return MassFit(
            names=tuple(stored["components"]),
            model=model,
            low=float(low),
            high=float(high),
            values=np.array(stored["values"], float).reshape(value_count),
            at_limit_mask=np.array(stored["at_limit"], bool).reshape(value_count),
            overlap=np.array(stored["overlap"], float).reshape(component_count, component_count),
            weight_sums=np.array(stored["counts"], float).reshape(BIN_COUNT),
            squared_weight_sums=np.array(stored["squares"], float).reshape(BIN_COUNT),
            candidate_count=int(stored["candidates"]),
            options=ParameterOptions(
                fixed=stored.get("fixed", {}),
                constraints=stored.get("constraints", {}),
                ties=stored.get("ties", {}),
            ),
            excluded_ranges=excluded_ranges,
        )
    except InputError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is corrupted or is not an unsculpt mass fit: {error}") from error
