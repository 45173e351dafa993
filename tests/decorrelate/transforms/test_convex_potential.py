from functools import partial

import pytest
import torch
from torch.autograd.functional import hessian, jacobian
from torch.nn.functional import softplus

from unsculpt.decorrelate.transforms.convex_potential import ConvexPotential

BASIS_SIZE = 4
GROUP_COUNT = 3
PLANE_COUNT = 5
ROW_COUNT = 6


def compute_reference_potential(potential, basis_values, point):
    """Evaluate the definition of h at one point."""
    outputs = potential.coefficients @ basis_values
    offsets, gates, curvatures, shifts = outputs.split(
        [GROUP_COUNT * PLANE_COUNT, GROUP_COUNT, len(point), len(point)]
    )
    smooth_maxima = (point @ potential.slopes + offsets.view(GROUP_COUNT, PLANE_COUNT)).logsumexp(1)
    quadratic_term = (softplus(curvatures) + 0.01) @ point**2 / 2
    return shifts @ point + quadratic_term + softplus(gates) @ smooth_maxima / GROUP_COUNT


@pytest.mark.parametrize("dimension_count", [2, 5])
def test_derivatives_match_autograd(dimension_count):
    torch.manual_seed(0)
    potential = ConvexPotential.create_near_identity(dimension_count, BASIS_SIZE, GROUP_COUNT, PLANE_COUNT)
    potential.coefficients.data += torch.randn_like(potential.coefficients)
    z = torch.randn(dimension_count, ROW_COUNT)
    basis_values = torch.rand(ROW_COUNT, BASIS_SIZE).softmax(1)
    gradients, hessians = potential.compute_derivatives(z, basis_values)
    _, log_determinants = potential.transform_with_log_determinant(z, basis_values)
    for index in range(ROW_COUNT):
        reference = partial(compute_reference_potential, potential, basis_values[index])
        expected_hessian = hessian(reference, z[:, index])
        torch.testing.assert_close(gradients[:, index], jacobian(reference, z[:, index]))
        torch.testing.assert_close(hessians[..., index], expected_hessian, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(log_determinants[index], expected_hessian.logdet(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(potential(z, basis_values), gradients)
