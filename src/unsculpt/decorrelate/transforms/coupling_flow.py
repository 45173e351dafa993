"""The network of the fast `CFlow`: nflows' spline coupling layers, conditioned through the spline basis."""

import math
from functools import partial
from typing import ClassVar

import torch
from nflows.transforms import CompositeTransform, PiecewiseRationalQuadraticCouplingTransform
from nflows.transforms.splines.rational_quadratic import DEFAULT_MIN_DERIVATIVE
from torch import Tensor, nn

from unsculpt.decorrelate.transforms.base import InvertibleNetwork

# Part of the stored format: the outputs of stored models depend on this, so it must never change.
TAIL_BOUND = 5.0


class Conditioner(nn.Module):
    """The map from a layer's unchanged coordinates and the basis values to its spline parameters.

    The initial parameters make the layer the identity.
    """

    def __init__(
        self, input_count: int, output_count: int, basis_size: int, width: int, bin_count: int
    ) -> None:
        super().__init__()
        self.width = width if input_count else 0
        # nflows divides the logits of the bin sizes by the square root of this attribute.
        self.hidden_features = 1
        parameters_per_spline = 3 * bin_count - 1
        identity = torch.zeros(output_count // parameters_per_spline, parameters_per_spline)
        identity[:, 2 * bin_count :] = math.log(math.expm1(1 - DEFAULT_MIN_DERIVATIVE))
        # The basis functions sum to 1, so equal coefficients act as a bias.
        biases = torch.cat([torch.randn(self.width), identity.flatten()])
        self.coefficients = nn.Parameter(biases[:, None].repeat(1, basis_size))
        if self.width:
            self.input_weights = nn.Parameter(torch.randn(input_count, self.width) / input_count**0.5)
            self.output_weights = nn.Parameter(torch.zeros(self.width, output_count))

    def forward(self, inputs: Tensor, basis_values: Tensor) -> Tensor:
        output_biases = basis_values @ self.coefficients[self.width :].T
        if not self.width:
            return output_biases
        hidden = torch.addmm(basis_values @ self.coefficients[: self.width].T, inputs, self.input_weights)
        return torch.addmm(output_biases, hidden.sigmoid(), self.output_weights, alpha=self.width**-0.5)


class CouplingFlow(InvertibleNetwork):
    """A sequence of rational-quadratic spline coupling layers."""

    stored_type = "CouplingFlow"
    # nflows branches on tensor values, which a CUDA graph cannot record.
    is_capturable: ClassVar[bool] = False

    dimension_count: int
    basis_size: int
    layer_count: int
    width: int
    bin_count: int

    def __post_init__(self) -> None:
        create_conditioner = partial(
            Conditioner, basis_size=self.basis_size, width=self.width, bin_count=self.bin_count
        )
        self.flow = CompositeTransform(
            PiecewiseRationalQuadraticCouplingTransform(
                self._make_mask(layer_index),
                create_conditioner,
                num_bins=self.bin_count,
                tails="linear",
                tail_bound=TAIL_BOUND,
            )
            for layer_index in range(self.layer_count)
        )

    def _make_mask(self, layer_index: int) -> list[int]:
        """Return 1 for each transformed coordinate; each pair of layers splits by one bit of the index."""
        if self.dimension_count == 1:
            return [1]
        bit_index = layer_index // 2 % (self.dimension_count - 1).bit_length()
        return [((index >> bit_index) ^ layer_index) & 1 for index in range(self.dimension_count)]

    def forward(self, z: Tensor, basis_values: Tensor) -> Tensor:
        return self.transform_with_log_determinant(z, basis_values)[0].contiguous()

    def transform_with_log_determinant(self, z: Tensor, basis_values: Tensor) -> tuple[Tensor, Tensor]:
        transformed, log_determinant = self.flow(z.T, basis_values)
        return transformed.T, log_determinant

    def get_spline_coefficients(self) -> list[Tensor]:
        return [module.coefficients for module in self.modules() if isinstance(module, Conditioner)]
