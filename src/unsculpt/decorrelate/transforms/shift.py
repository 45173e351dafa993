"""The transform of `DDT`."""

from typing import ClassVar

from torch import Tensor

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.transforms.base import ConditionalTransform


class QuantileShift(ConditionalTransform):
    """The subtraction of one conditional quantile from a single coordinate."""

    stored_type = "Shift"
    is_separable: ClassVar[bool] = True

    cut: Tensor  # (nodes,)

    def forward(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        return coordinates - location.interpolate_table(self.cut)
