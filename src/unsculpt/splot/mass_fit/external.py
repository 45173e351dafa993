"""The result of another fitter as a `MassFit`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unsculpt.errors import InputError
from unsculpt.splot.mass_fit.components import build_shapes
from unsculpt.splot.mass_fit.custom_shape import CustomShape
from unsculpt.splot.mass_fit.model import MassModel
from unsculpt.splot.mass_fit.options import ParameterOptions
from unsculpt.splot.mass_fit.quadrature import build_continuous_quadrature
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.utils.options import Interval, Options

# Above this condition number of the overlap matrix, the weights are dominated by rounding errors.
MAX_CONDITION_NUMBER = 1e12


class _ExternalFitOptions(Options):
    yields: dict[str, float]
    mass_range: Interval


def build_external_fit(
    pdfs: Mapping[str, Callable[..., Any]],
    yields: Mapping[str, float] | Sequence[float],
    mass_range: tuple[float, float],
) -> MassFit:
    """Return a fit with the fixed shapes `pdfs`, whose data are the expected counts of `yields`."""
    if not isinstance(yields, Mapping):
        if len(yields) != len(pdfs):
            raise InputError(
                f"yields must have one entry for each of the {len(pdfs)} pdfs, got {len(yields)}"
            )
        yields = dict(zip(pdfs, yields, strict=True))
    if yields.keys() != pdfs.keys():
        raise InputError(f"yields must have the keys of pdfs, {list(pdfs)}, got {list(yields)}")
    options = _ExternalFitOptions.from_mapping({"yields": yields, "mass_range": mass_range})
    low, high = options.mass_range
    total_yield = sum(options.yields.values())
    if total_yield <= 0:
        raise InputError(f"yields must have a positive sum, got {total_yield:g}")
    components = {}
    for name, pdf in pdfs.items():
        try:
            components[name] = CustomShape(pdf).bind_to_range(low, high)
        except InputError as error:
            raise InputError(f"pdfs[{name!r}]: {error}") from None
    model = MassModel(
        build_shapes(components, low, high, ParameterOptions())[0], build_continuous_quadrature()
    )

    fractions = np.array([options.yields[name] for name in pdfs]) / total_yield
    probabilities = model.compute_bin_probabilities(fractions)
    expectation = fractions @ probabilities
    if expectation.min() <= 0:
        raise InputError(f"yields must give a positive total density in the mass range, got {options.yields}")
    overlap = (probabilities / expectation) @ probabilities.T
    if np.linalg.cond(overlap / np.sqrt(np.outer(*[overlap.diagonal()] * 2))) > MAX_CONDITION_NUMBER:
        raise InputError(f"pdfs must be linearly independent in the mass range [{low:g}, {high:g}]")
    return MassFit(
        names=tuple(pdfs),
        model=model,
        low=low,
        high=high,
        values=fractions,
        at_limit_mask=np.zeros(len(pdfs), bool),
        overlap=overlap,
        weight_sums=total_yield * expectation,
        squared_weight_sums=total_yield * expectation,
        candidate_count=max(round(total_yield), 1),
    )
