"""The published conditional flow, with the settings of appendix B."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from nflows.transforms import MaskedPiecewiseRationalQuadraticAutoregressiveTransform as SplineLayer
from torch import Tensor, nn

from unsculpt.decorrelate.paper.schedule import CosineTrainer, TrainingRun
from unsculpt.decorrelate.paper.spline import evaluate_spline_layer
from unsculpt.decorrelate.paper.transport import PaperTransform, fit_feature_scaler, prepare_network_inputs
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.training.loop import iterate_batches
from unsculpt.decorrelate.transforms.gaussian import Standardizer

EPOCH_COUNT = 300
BATCH_SIZE = 512
INITIAL_LEARNING_RATE = 5e-4

# Part of the stored format: the outputs of stored models depend on these, so they must never change.
BOUNDED_LAYER_COUNT = 5
UNBOUNDED_LAYER_COUNT = 6
BIN_COUNT = 12
TAIL_BOUND = 3.5
HIDDEN_WIDTH = 64  # the paper does not state it, and nflows has no default
LOGIT_EPSILON = 1e-15


class PaperFlow(StoredModule):
    """Autoregressive splines: on [0, 1] to a uniform base for one score, else to a normal base."""

    stored_type = "PaperFlow"

    dimension_count: int
    condition_count: int

    def __post_init__(self) -> None:
        self.is_bounded = self.dimension_count == 1
        tail_options = {} if self.is_bounded else {"tails": "linear", "tail_bound": TAIL_BOUND}
        self.layers = nn.ModuleList(
            SplineLayer(self.dimension_count, HIDDEN_WIDTH, self.condition_count, BIN_COUNT, **tail_options)
            for _ in range(BOUNDED_LAYER_COUNT if self.is_bounded else UNBOUNDED_LAYER_COUNT)
        )

    def transform_to_base(
        self,
        points: Tensor,
        context: Tensor,
        evaluate_layer: Callable[[SplineLayer, Tensor, Tensor], tuple[Tensor, Tensor]] = SplineLayer.forward,
    ) -> tuple[Tensor, Tensor]:
        """Return the points in the base distribution, and their log-likelihood up to a constant."""
        log_likelihood = points.new_zeros(len(points))
        if self.is_bounded:
            points = points.sigmoid()
        for layer in self.layers:
            points, log_determinant = evaluate_layer(layer, points, context)
            log_likelihood = log_likelihood + log_determinant
            # nflows raises an error for a value that rounding has put outside [0, 1].
            points = points.clamp(0, 1) if self.is_bounded else points.flip(1)
        if not self.is_bounded:
            log_likelihood = log_likelihood - points.square().sum(dim=1) / 2
        return points, log_likelihood

    def forward(self, points: Tensor, context: Tensor) -> Tensor:
        base_points, _ = self.transform_to_base(points, context)
        return base_points.logit(eps=LOGIT_EPSILON) if self.is_bounded else base_points


def count_published_steps(data: FitData) -> int:
    return EPOCH_COUNT * math.ceil(len(data.weights) / BATCH_SIZE)


def _fit_range_scaler(values: np.ndarray) -> Standardizer:
    """Return the map of each row of `values` onto the range of the splines, +-`TAIL_BOUND`."""
    low, high = torch.from_numpy(values).aminmax(dim=1, keepdim=True)
    return Standardizer((low + high) / 2, (high - low) / (2 * TAIL_BOUND))


def fit_paper_flow(data: FitData, run: TrainingRun) -> PaperTransform:
    """Train a `PaperFlow` by maximum likelihood."""
    fit_scaler = fit_feature_scaler if data.dimension_count == 1 else _fit_range_scaler
    preprocessor, points, context = prepare_network_inputs(data, fit_scaler, fit_scaler, run.device)
    flow = PaperFlow(points.shape[1], context.shape[1]).to(run.device)
    learning_rate = torch.tensor(INITIAL_LEARNING_RATE, device=run.device)
    optimizer = torch.optim.Adam(
        flow.parameters(), learning_rate, fused=True, capturable=run.device.type == "cuda"
    )

    def run_step(row_indices: Tensor) -> Tensor:
        _, log_likelihood = flow.transform_to_base(
            points[row_indices], context[row_indices], evaluate_spline_layer
        )
        loss = -log_likelihood.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    draw_batches = partial(iterate_batches, data.weights, BATCH_SIZE, device=run.device)
    CosineTrainer("CFlow", flow, optimizer, final_learning_rate=0).train_networks(
        run, data.rng, draw_batches, run_step, [points, context, torch.from_numpy(data.weights)]
    )
    scale = preprocessor.standardizer.scale
    identity = Standardizer(torch.zeros_like(scale), torch.ones_like(scale))
    return PaperTransform(preprocessor, flow, identity)
