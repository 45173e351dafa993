import pytest
import torch

from unsculpt.decorrelate.paper.flow import PaperFlow
from unsculpt.decorrelate.paper.spline import evaluate_spline_layer


@pytest.mark.parametrize("dimension_count", [1, 3])
def test_values_and_gradients_match_nflows(dimension_count):
    torch.manual_seed(0)
    flow = PaperFlow(dimension_count, 2).double()
    # With three dimensions a quarter of the values lie in the linear tails.
    points = 3 * torch.randn(200, dimension_count, dtype=torch.float64)
    context = torch.randn(200, 2, dtype=torch.float64)

    def compute_outputs(*evaluate_layer):
        base_points, log_likelihood = flow.transform_to_base(points, context, *evaluate_layer)
        return (
            base_points,
            log_likelihood,
            torch.autograd.grad(log_likelihood.mean(), list(flow.parameters())),
        )

    torch.testing.assert_close(compute_outputs(evaluate_spline_layer), compute_outputs())


@pytest.mark.parametrize("dimension_count", [1, 3])
def test_training_pass_reads_no_tensor_value(dimension_count):
    """A CUDA graph cannot record such a read. Meta tensors have no values, so it raises an error."""
    flow = PaperFlow(dimension_count, 1).to("meta")
    inputs = torch.empty(8, dimension_count, device="meta"), torch.empty(8, 1, device="meta")
    flow.transform_to_base(*inputs, evaluate_spline_layer)[1].mean().backward()
    assert all(parameter.grad is not None for parameter in flow.parameters())
    with pytest.raises(RuntimeError):
        flow.transform_to_base(*inputs)
