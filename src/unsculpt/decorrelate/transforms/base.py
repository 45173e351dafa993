"""The interfaces of fitted transforms, and of the networks inside them."""

from typing import ClassVar

from torch import Tensor

from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.transforms.inversion import invert_by_newton, invert_increasing


class ConditionalTransform(StoredModule):
    """A map from coordinates, shape (dimensions, rows), and their `GridLocation` to flat coordinates."""

    # Rows per call on a CPU: enough to amortize the overhead, and few enough to fit in the cache.
    chunk_size: ClassVar[int] = 2**16
    is_separable: ClassVar[bool] = False  # whether each output is an increasing function of its own input

    def invert(self, flat_coordinates: Tensor, location: GridLocation) -> Tensor:
        """Return the coordinates that give `flat_coordinates`, in float64; NaN where none are found."""
        is_increasing = self.is_separable or len(flat_coordinates) == 1
        return (invert_increasing if is_increasing else invert_by_newton)(self, flat_coordinates, location)


class InvertibleNetwork(StoredModule):
    """A network, initially near the identity, from whitened coordinates to whitened flat coordinates.

    Its inputs are `z`, shape (dimensions, rows), and `basis_values`, shape (rows, basis size).
    """

    is_capturable: ClassVar[bool] = True  # whether a CUDA graph can record a training step

    def transform_with_log_determinant(self, z: Tensor, basis_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output, and the log-determinant of its Jacobian, shape (rows,)."""
        raise NotImplementedError

    def get_spline_coefficients(self) -> list[Tensor]:
        """Return the parameters that multiply `basis_values`, each of shape (outputs, basis size)."""
        raise NotImplementedError
