"""A potential that is convex in z, with its gradient and Hessian in closed form.

    h(z, c) = b(c) . z + sum_i a_i(c) z_i^2 / 2 + sum_m g_m(c) log sum_j exp(s_mj . z + t_mj(c))

The curvatures a and the gates g are positive; b are the shifts, s the slopes and t the offsets. Each group m
is a smoothed maximum of planes j. Under the softmax of those planes, the mean of the slopes is its gradient
and their covariance is its Hessian.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from unsculpt.decorrelate.transforms.base import InvertibleNetwork

INITIAL_CURVATURE = 0.1
INITIAL_SLOPE_STD = 1.5

# Part of the stored format: the outputs of stored models depend on these, so they must never change.
MIN_CURVATURE = 0.01
MIN_RELATIVE_LOGIT = -30.0  # lower planes would only add denormal numbers, which are slow


class _Terms(NamedTuple):
    averages: Tensor  # (groups, features, rows)
    gates: Tensor  # (groups, 1, rows)
    curvatures: Tensor  # (dimensions, rows)
    shifts: Tensor  # (dimensions, rows)


class ConvexPotential(InvertibleNetwork):
    """The network of the fast `Cnots`. Calling it gives the gradient of h."""

    stored_type = "ConvexPotential"

    slopes: Tensor  # (groups, dimensions, planes)
    coefficients: Tensor  # (outputs, basis size); the outputs are t, g, a and b

    @classmethod
    def create_near_identity(
        cls, dimension_count: int, basis_size: int, group_count: int, plane_count: int
    ) -> Self:
        """Draw random planes, each tangent to a paraboloid, and scale them so that grad h(z) is about z."""
        slopes = INITIAL_SLOPE_STD * torch.randn(group_count, dimension_count, plane_count)
        slopes -= slopes.mean(dim=2, keepdim=True)
        offsets = -slopes.square().sum(dim=1) / (2 * INITIAL_SLOPE_STD**2)
        z = torch.randn(dimension_count, 2048)
        mean_slopes = slopes @ (slopes.mT @ z + offsets[..., None]).softmax(dim=1)
        gates = (1 - INITIAL_CURVATURE) / (mean_slopes * z).mean(dim=(1, 2))
        positive_values = torch.cat([gates, torch.full((dimension_count,), INITIAL_CURVATURE)])
        shifts = -(gates[:, None] * mean_slopes.mean(dim=2)).mean(dim=0)
        initial_values = torch.cat([offsets.flatten(), positive_values.expm1().log(), shifts])
        return cls(nn.Parameter(slopes), nn.Parameter(initial_values[:, None].repeat(1, basis_size)))

    def forward(self, z: Tensor, basis_values: Tensor) -> Tensor:
        mean_slopes, gates, curvatures, shifts = self._compute_terms(z, basis_values, self.slopes)
        return shifts.addcmul(curvatures, z) + (gates * mean_slopes).sum(dim=0)

    def compute_derivatives(self, z: Tensor, basis_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient, shape (dimensions, rows), and the Hessian, (dimensions, dimensions, rows)."""
        dimension_count = len(z)
        products = (self.slopes[:, :, None] * self.slopes[:, None]).flatten(1, 2)
        features = torch.cat([self.slopes, products], dim=1)
        averages, gates, curvatures, shifts = self._compute_terms(z, basis_values, features)
        mean_slopes, mean_products = averages.split([dimension_count, dimension_count**2], dim=1)
        gated_slopes = gates * mean_slopes
        gated_products = (gates * mean_products).unflatten(1, (dimension_count, dimension_count))
        covariance = (gated_products - gated_slopes[:, :, None] * mean_slopes[:, None]).sum(dim=0)
        identity = torch.eye(dimension_count, device=z.device)[..., None]
        gradient = shifts.addcmul(curvatures, z) + gated_slopes.sum(dim=0)
        return gradient, covariance.addcmul(identity, curvatures)

    def transform_with_log_determinant(self, z: Tensor, basis_values: Tensor) -> tuple[Tensor, Tensor]:
        gradient, hessian = self.compute_derivatives(z, basis_values)
        return gradient, _compute_log_determinant(hessian)

    def get_spline_coefficients(self) -> list[Tensor]:
        return [self.coefficients]

    def _compute_terms(self, z: Tensor, basis_values: Tensor, features: Tensor) -> _Terms:
        """Return the softmax averages of `features`, shape (groups, features, planes), and g, a and b."""
        group_count, dimension_count, plane_count = self.slopes.shape
        offset_coefficients, other_coefficients = self.coefficients.split(
            [group_count * plane_count, group_count + 2 * dimension_count]
        )
        weights = torch.cat([self.slopes.transpose(1, 2).flatten(0, 1), offset_coefficients], dim=1)
        logits = weights @ torch.cat([z.T, basis_values], dim=1).T
        grouped_logits = logits.detach().unflatten(0, (group_count, plane_count))
        grouped_logits.sub_(grouped_logits.amax(dim=1, keepdim=True)).clamp_(min=MIN_RELATIVE_LOGIT)
        # Both views have the same memory; autograd needs the first, and the ONNX tracer the second.
        if logits.requires_grad:
            exponentials = logits.exp_().unflatten(0, (group_count, plane_count))
        else:
            exponentials = grouped_logits.exp_()
        # The softmax is normalized after averaging, which saves passes over the largest tensor.
        sums = pad(features, (0, 0, 1, 0), value=1.0) @ exponentials
        normalizers, feature_sums = sums.split([1, features.shape[1]], dim=1)
        outputs = other_coefficients @ basis_values.T
        unconstrained, shifts = outputs.split([group_count + dimension_count, dimension_count])
        gates, curvatures = softplus(unconstrained).split([group_count, dimension_count])
        return _Terms(
            averages=feature_sums * normalizers.reciprocal(),
            gates=gates[:, None] / group_count,
            curvatures=curvatures + MIN_CURVATURE,
            shifts=shifts,
        )


def _compute_log_determinant(matrices: Tensor) -> Tensor:
    """Return the log-determinants of positive definite `matrices` (n, n, rows), by Gaussian elimination."""
    pivots = []
    while len(matrices) > 1:
        first_row, other_rows = matrices.split([1, len(matrices) - 1])
        pivot, off_diagonal = first_row[0].split([1, len(other_rows)])
        pivots.append(pivot)
        matrices = other_rows[:, 1:] - (off_diagonal / pivot)[:, None] * off_diagonal
    # Rounding can make a pivot of a nearly singular matrix negative.
    return torch.cat([*pivots, matrices[0]]).clamp(min=MIN_CURVATURE / 10).log().sum(dim=0)
