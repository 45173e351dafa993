import torch

from unsculpt.decorrelate.paper.picnn import PICNN


def test_gradient_matches_autograd():
    torch.manual_seed(0)
    network = PICNN(dimension_count=3, condition_count=2)
    points = torch.randn(8, 3, requires_grad=True)
    context = torch.randn(8, 2)
    (expected,) = torch.autograd.grad(network.compute_potential(points, context).sum(), points)
    torch.testing.assert_close(network(points, context), expected)
