"""The partially input-convex network of the paper's equations 3 to 6; tensors are (rows, features)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, softplus

from unsculpt.decorrelate.stored_module import StoredModule

INVERSE_SOFTPLUS_OF_ONE = math.log(math.e - 1)


class _LayerOutput(NamedTuple):
    preactivation: Tensor
    hidden_gate: Tensor
    point_gate: Tensor


class _NetworkOutput(NamedTuple):
    convex_term: Tensor  # the last convex unit
    convex_weight: Tensor  # the two weights of equation 5
    quadratic_weight: Tensor
    layer_outputs: list[_LayerOutput]


class ConvexLayer(nn.Module):
    """Equation 4 before its activation."""

    def __init__(self, dimension_count: int, input_width: int, output_width: int, context_width: int) -> None:
        super().__init__()
        self.split_sizes = [input_width, dimension_count, output_width]
        self.from_context = nn.Linear(context_width, sum(self.split_sizes))
        self.from_points = nn.Linear(dimension_count, output_width, bias=False)
        # After the softplus these start near 1 / input_width, which preserves the scale of the activations.
        self.raw_weights = nn.Parameter(
            0.5 * torch.randn(input_width, output_width) - math.log(max(input_width, 1))
        )

    def forward(self, hidden: Tensor, points: Tensor, context: Tensor) -> _LayerOutput:
        hidden_gate, point_gate, bias = self.from_context(context).split(self.split_sizes, dim=1)
        hidden_gate = softplus(hidden_gate)
        point_gate = 1 + point_gate
        linear = (hidden * hidden_gate) @ softplus(self.raw_weights) + self.from_points(points * point_gate)
        return _LayerOutput(linear + bias, hidden_gate, point_gate)


class PICNN(StoredModule):
    """A potential that is convex in the points, with appendix C's defaults. Calling it gives its gradient."""

    stored_type = "PICNN"

    dimension_count: int
    condition_count: int
    depth: int = 4
    convex_width: int = 64
    context_width: int = 8

    def __post_init__(self) -> None:
        convex_widths = [0, *[self.convex_width] * (self.depth - 1), 1]
        context_widths = [self.condition_count, *[self.context_width] * self.depth]
        self.convex_layers = nn.ModuleList(
            ConvexLayer(
                self.dimension_count, convex_widths[index], convex_widths[index + 1], context_widths[index]
            )
            for index in range(self.depth)
        )
        self.context_layers = nn.ModuleList(
            nn.Linear(context_widths[index], context_widths[index + 1]) for index in range(self.depth)
        )
        self.mixing_layer = nn.Linear(self.context_width, 2)

    def compute_potential(self, points: Tensor, context: Tensor) -> Tensor:
        """Return the potential, shape (rows,)."""
        output = self._evaluate_layers(points, context)
        quadratic_term = output.quadratic_weight * points.square().sum(dim=1, keepdim=True) / 2
        return (quadratic_term + output.convex_weight * output.convex_term)[:, 0]

    def forward(self, points: Tensor, context: Tensor) -> Tensor:
        """Return the gradient by explicit backpropagation, so that applying the map needs no autograd."""
        output = self._evaluate_layers(points, context)
        gradient = output.quadratic_weight * points
        upstream = output.convex_weight
        for index in reversed(range(self.depth)):
            layer = self.convex_layers[index]
            preactivation, hidden_gate, point_gate = output.layer_outputs[index]
            upstream = upstream * preactivation.sigmoid()
            gradient = gradient + upstream @ layer.get_parameter("from_points.weight") * point_gate
            upstream = upstream @ softplus(layer.get_parameter("raw_weights")).T * hidden_gate
        return gradient

    def _evaluate_layers(self, points: Tensor, context: Tensor) -> _NetworkOutput:
        hidden = points[:, :0]
        layer_outputs = []
        for convex_layer, context_layer in zip(self.convex_layers, self.context_layers, strict=True):
            layer_output = convex_layer(hidden, points, context)
            layer_outputs.append(layer_output)
            hidden = softplus(layer_output.preactivation) - math.log(2)
            context = elu(context_layer(context))
        weights = softplus(self.mixing_layer(context) + INVERSE_SOFTPLUS_OF_ONE)
        quadratic_weight, convex_weight = weights.split(1, dim=1)
        return _NetworkOutput(hidden, convex_weight, quadratic_weight, layer_outputs)
