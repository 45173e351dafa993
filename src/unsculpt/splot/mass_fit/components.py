"""Conversion of the user's components to shapes."""

from collections.abc import Mapping
from dataclasses import replace

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.background_shapes import Polynomial
from unsculpt.splot.mass_fit.custom_shape import CustomShape
from unsculpt.splot.mass_fit.model import MAX_COMPONENT_COUNT
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.peak_shapes import Peak
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.mass_fit.shape_names import SHAPE_CLASSES, parse_shape
from unsculpt.splot.mass_fit.shapes import Shape
from unsculpt.splot.mass_fit.template import Template

Component = str | Shape | Template | CustomShape | MassFit


def build_shapes(
    components: Mapping[str, Component], low: float, high: float, options: ParameterOptions
) -> tuple[tuple[Shape, ...], ParameterOptions]:
    """Return the shapes for a fit in [low, high], and `options` with the values that the shapes fix."""
    if not 1 <= len(components) <= MAX_COMPONENT_COUNT:
        raise InputError(f"components must have 1 to {MAX_COMPONENT_COUNT} entries, got {len(components)}")
    shapes = []
    fixed: dict[str, float] = {}
    for name, component in components.items():
        if isinstance(component, MassFit):
            shape, fixed_values = _copy_fitted_shape(name, component, low, high)
        else:
            source = parse_shape(component) if isinstance(component, str) else component
            if not isinstance(source, Shape | Template | CustomShape):
                raise InputError(
                    f"components[{name!r}] must be the name of a shape, a Template, a CustomShape "
                    f"or a MassFit, got {type(source).__name__}"
                )
            shape = source.bind_to_range(low, high)
            fixed_values = shape.get_fixed_values()
        shapes.append(shape)
        fixed |= {f"{name}.{key}": value for key, value in fixed_values.items()}
    specified_names = options.limits.keys() | options.constraints.keys() | options.ties.keys()
    fixed = {name: value for name, value in fixed.items() if name not in specified_names}
    return tuple(shapes), options.model_copy(update={"fixed": fixed | options.fixed})


def find_source_component(name: str, fit: MassFit) -> int:
    """Return the index of the component of `fit` that gives its shape to the new component `name`."""
    if len(fit.names) > 1 and name not in fit.names:
        raise InputError(
            f"the fit that gives the shape of {name} must have one component or one of that name, "
            f"got {', '.join(fit.names)}"
        )
    return fit.names.index(name) if name in fit.names else 0


def _copy_fitted_shape(name: str, fit: MassFit, low: float, high: float) -> tuple[Shape, dict[str, float]]:
    """Return the shape that `fit` has for `name`, and its values except for a peak's mean and sigma."""
    index = find_source_component(name, fit)
    shape = fit.model.shapes[index]
    values = {key: estimate.value for key, estimate in fit.parameters[fit.names[index]].items()}
    if shape.name not in SHAPE_CLASSES:
        raise InputError(
            f"the fit that gives the shape of {name} must use a built-in shape, got a {shape.name} shape; "
            "pass that shape itself"
        )
    if isinstance(shape, Polynomial) and (fit.low, fit.high) != (low, high):
        raise InputError(
            f"the polynomial of {name} is defined on [{fit.low:g}, {fit.high:g}], "
            f"but the fit range is [{low:g}, {high:g}]"
        )
    if isinstance(shape, Peak):
        shape = replace(shape, mass_hint=values.pop("mean"))
        del values["sigma"]
    return shape.bind_to_range(low, high), values
