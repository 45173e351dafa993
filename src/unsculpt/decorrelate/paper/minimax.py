"""The published Cnots solver: equation 2's minimax problem of two PICNNs, with the settings of appendix C."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.decorrelate.paper.picnn import PICNN
from unsculpt.decorrelate.paper.schedule import CosineTrainer, TrainingRun
from unsculpt.decorrelate.paper.transport import (
    PaperTransform,
    SigmoidPaperTransform,
    compute_training_points,
    fit_feature_scaler,
    has_class_logits,
    prepare_network_inputs,
    to_network_rows,
)
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.targets import DRAW_COUNT, Target
from unsculpt.decorrelate.training.loop import iterate_batches
from unsculpt.decorrelate.transforms.gaussian import Standardizer

PUBLISHED_STEP_COUNT = 150 * 512
F_UPDATE_COUNT = 4
G_UPDATE_COUNT = 10
BATCH_SIZE = 1024
INITIAL_LEARNING_RATE = 1e-3
FINAL_LEARNING_RATE = 5e-5
BETAS = (0.0, 0.9)
MAX_GRADIENT_NORM = 5.0


def fit_by_minimax(data: FitData, target: Target, target_name: str, run: TrainingRun) -> PaperTransform:
    """Train the potentials f and g alternately, and return the gradient of g as the transform."""
    device = run.device
    fit_scaler = partial(Standardizer.fit, rescale_features=data.encoder.kind == "real")
    preprocessor, points, context = prepare_network_inputs(data, fit_scaler, fit_feature_scaler, device)
    if has_class_logits(data) and target_name == "normal":
        # Like the flow's base, this has one more dimension than the scores, which the softmax removes.
        target_points = torch.from_numpy(data.rng.standard_normal((points.shape[1], DRAW_COUNT)))
        transform_class = PaperTransform
    else:
        target_points = compute_training_points(data, target.coordinates)
        transform_class = SigmoidPaperTransform if has_class_logits(data) else PaperTransform
    target_scaler = fit_scaler(target_points.numpy())
    target_points = to_network_rows(target_points, target_scaler, device)
    f = PICNN(points.shape[1], context.shape[1])
    g = PICNN(points.shape[1], context.shape[1])
    networks = nn.ModuleList([f, g]).to(device)
    learning_rate = torch.tensor(INITIAL_LEARNING_RATE, device=device)
    # It skips the parameters that have no gradient, so it acts as one optimizer for each network.
    optimizer = torch.optim.AdamW(
        networks.parameters(), learning_rate, BETAS, fused=True, capturable=device.type == "cuda"
    )

    def update_network(network: PICNN, loss: Tensor) -> None:
        parameters = list(network.parameters())
        optimizer.zero_grad()
        loss.backward(inputs=parameters)
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
        optimizer.step()

    def draw_batches(rng: np.random.Generator) -> Iterator[Tensor]:
        """Yield the indices of one step: a batch of jets for each update, and then f's batches of targets."""
        jets = iterate_batches(data.weights, (G_UPDATE_COUNT + F_UPDATE_COUNT) * BATCH_SIZE, rng, device)
        # Drawing the targets independently of the conditions is what decorrelates the output.
        targets = iterate_batches(np.ones(len(target_points)), F_UPDATE_COUNT * BATCH_SIZE, rng, device)
        return map(torch.cat, zip(jets, targets, strict=True))

    def run_minimax_step(indices: Tensor) -> Tensor:
        g_batches, f_batches, target_batches = indices.view(-1, BATCH_SIZE).split(
            [G_UPDATE_COUNT, F_UPDATE_COUNT, F_UPDATE_COUNT]
        )
        for batch in g_batches:
            x = points[batch]
            c = context[batch]
            transformed = g(x, c)
            update_network(g, (f.compute_potential(transformed, c) - (x * transformed).sum(dim=1)).mean())
        for batch, target_batch in zip(f_batches, target_batches, strict=True):
            c = context[batch]
            with torch.no_grad():
                transformed = g(points[batch], c)
            y = target_points[target_batch]
            loss = (f.compute_potential(y, c) - f.compute_potential(transformed, c)).mean()
            update_network(f, loss)
        return loss.detach()

    inputs = [points, context, target_points, torch.from_numpy(data.weights)]
    CosineTrainer("Cnots", networks, optimizer, FINAL_LEARNING_RATE).train_networks(
        run, data.rng, draw_batches, run_minimax_step, inputs
    )
    return transform_class(preprocessor, g, target_scaler)
