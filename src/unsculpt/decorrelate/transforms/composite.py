"""The transforms of the fast recipes, which combine a network with closed-form maps."""

from typing import ClassVar

from torch import Tensor

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.transforms.base import ConditionalTransform, InvertibleNetwork
from unsculpt.decorrelate.transforms.gaussian import GaussianMap, Standardizer, multiply_matrices_by_vectors
from unsculpt.decorrelate.transforms.monotone import MonotoneMap
from unsculpt.decorrelate.transforms.quantile import QuantileTransform
from unsculpt.decorrelate.transforms.sequence import (
    ClassOddsTransform,
    RotatedTransform,
    SignalOddsTransform,
    TransformSequence,
)
from unsculpt.decorrelate.transforms.tabulated import TabulatedMap


class WhitenedNetworkTransform(ConditionalTransform):
    """A network between the whitening and the coloring step of a `GaussianMap`."""

    stored_type = "CorrectedGaussianMap"
    chunk_size: ClassVar[int] = 2**14

    gaussian: GaussianMap
    basis: Tensor  # (nodes, basis size)
    network: InvertibleNetwork

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        z, coloring = self.gaussian.whiten_coordinates(coordinates, location)
        transformed = self.network(z, location.interpolate_table(self.basis))
        standardized = multiply_matrices_by_vectors(coloring, transformed)
        return self.gaussian.target.inverse_transform(standardized.double())


class CalibratedTransform(ConditionalTransform):
    """A network for the joint distribution, followed by an increasing map of each coordinate."""

    stored_type = "CalibratedTransport"
    chunk_size: ClassVar[int] = WhitenedNetworkTransform.chunk_size

    joint: WhitenedNetworkTransform
    marginal: TabulatedMap

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        return self.marginal(self.joint(coordinates, location), location)

    def invert(self, flat_coordinates: Tensor, location: GridLocation) -> Tensor:
        return self.joint.invert(self.marginal.invert(flat_coordinates, location), location)


# For `Decorrelator.transform_classes`: every class that these transforms contain, except the network's.
COMPOSITE_TRANSFORM_CLASSES = (
    CalibratedTransform,
    WhitenedNetworkTransform,
    GaussianMap,
    Standardizer,
    MonotoneMap,
    QuantileTransform,
    TransformSequence,
    RotatedTransform,
    ClassOddsTransform,
    SignalOddsTransform,
)
