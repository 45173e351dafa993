"""The methods of a zfit model that hepstats calls, so that a comparison does not need TensorFlow."""

from collections.abc import Callable, Sequence

import numpy as np

Density = Callable[[np.ndarray], np.ndarray]


class ExtendedModel:
    """A normalized density with a yield. hepstats defines the names of the methods."""

    is_extended = True

    def __init__(self, pdf: Density, total_yield: float, components: Sequence["ExtendedModel"] = ()) -> None:
        self.pdf = pdf
        self.total_yield = total_yield
        self.components = components

    def get_yield(self) -> float:
        return self.total_yield

    def get_models(self) -> Sequence["ExtendedModel"]:
        return self.components

    def ext_pdf(self, mass: np.ndarray) -> np.ndarray:
        return self.total_yield * self.pdf(mass)

    def get_params(self) -> list[float]:
        return []

    # hepstats only checks that these exist.
    integrate = sample = space = get_params


def build_hepstats_model(densities: Sequence[Density], yields: Sequence[float]) -> ExtendedModel:
    """Build the sum of the components with normalized `densities` and `yields`."""
    components = list(map(ExtendedModel, densities, yields))
    total_yield = sum(yields)

    def evaluate_density(mass: np.ndarray) -> np.ndarray:
        return np.sum([component.ext_pdf(mass) for component in components], axis=0) / total_yield

    return ExtendedModel(evaluate_density, total_yield, components)
