"""The built-in shapes by name."""

from typing import Any

import numpy as np

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.background_shapes import Argus, Exponential, Polynomial, Threshold
from unsculpt.splot.mass_fit.peak_shapes import (
    CrystalBall,
    DoubleCrystalBall,
    DoubleGaussian,
    Gaussian,
    JohnsonSU,
    Voigtian,
)
from unsculpt.splot.mass_fit.shapes import Shape

SHAPE_CLASSES: dict[str, Any] = {
    shape_class.name: shape_class
    for shape_class in (
        *(Gaussian, DoubleGaussian, CrystalBall, DoubleCrystalBall, JohnsonSU, Voigtian),
        *(Exponential, Polynomial, Argus, Threshold),
    )
}


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def parse_shape(specification: str) -> Shape:
    """Parse "name" or "name:number", where the number is the first field of the shape's class."""
    name, colon, argument = specification.strip().partition(":")
    classes_by_name = {_normalize_name(key): shape_class for key, shape_class in SHAPE_CLASSES.items()}
    shape_class = classes_by_name.get(_normalize_name(name))
    if shape_class is None:
        raise InputError(f"unknown shape {name!r}; expected {', '.join(SHAPE_CLASSES)} or a template")
    try:
        return shape_class(np.asarray_chkfinite(argument, float).item()) if colon else shape_class()
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"invalid shape {specification!r}: the value after a colon must be the degree of a polynomial, "
            "the approximate mass of a peak, or the kinematic limit of an argus or a threshold"
        ) from None
