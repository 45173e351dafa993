"""The forward pass of nflows' autoregressive spline layer, in operations that a CUDA graph can record.

nflows branches on tensor values and indexes with masks, so it waits for a GPU several times per layer. Only
the training uses this module; a fitted map is evaluated by nflows.
"""

import torch
from nflows.transforms import MaskedPiecewiseRationalQuadraticAutoregressiveTransform as SplineLayer
from torch import Tensor
from torch.nn.functional import pad, softplus


def _compute_knots(logits: Tensor, min_bin_size: float) -> Tensor:
    """Return the bin edges from 0 to 1, shape (..., bins + 1), for `logits` of shape (..., bins)."""
    sizes = min_bin_size + (1 - min_bin_size * logits.shape[-1]) * logits.softmax(dim=-1)
    return pad(pad(sizes[..., :-1].cumsum(dim=-1), (1, 0)), (0, 1), value=1.0)


def evaluate_spline_layer(layer: SplineLayer, points: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
    """Return `layer(points, context)`, by equations 4 and 5 of Durkan et al. (arXiv:1906.04032)."""
    bin_count = layer.num_bins
    parameters = layer.autoregressive_net(points, context).view(*points.shape, -1)
    x_knots = _compute_knots(parameters[..., :bin_count], layer.min_bin_width)
    y_knots = _compute_knots(parameters[..., bin_count : 2 * bin_count], layer.min_bin_height)
    derivatives = layer.min_derivative + softplus(parameters[..., 2 * bin_count :])
    low, length = 0.0, 1.0
    if layer.tails:
        low, length = -layer.tail_bound, 2 * layer.tail_bound
        derivatives = pad(derivatives, (1, 1), value=1.0)

    unclamped = (points - low) / length
    x = unclamped.clamp(0, 1)
    bin_indices = (x[..., None] >= x_knots[..., 1:-1]).sum(dim=-1, keepdim=True)
    edge_indices = torch.cat([bin_indices, bin_indices + 1], dim=-1)
    (x0, x1), (y0, y1), (d0, d1) = (
        table.gather(-1, edge_indices).unbind(dim=-1) for table in (x_knots, y_knots, derivatives)
    )
    slope = (y1 - y0) / (x1 - x0)
    fraction = (x - x0) / (x1 - x0)
    product = fraction * (1 - fraction)
    denominator = slope + (d0 + d1 - 2 * slope) * product
    y = y0 + (y1 - y0) * (slope * fraction.square() + d0 * product) / denominator
    numerator = d1 * fraction.square() + 2 * slope * product + d0 * (1 - fraction).square()
    log_derivative = (numerator * (slope / denominator).square()).log()
    inside_mask = x == unclamped
    return (low + length * y).where(inside_mask, points), (log_derivative * inside_mask).sum(dim=1)
