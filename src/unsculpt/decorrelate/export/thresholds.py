"""The cut on a raw score as a function of the conditions, for some working points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import ndtri

from unsculpt.decorrelate.export.correction_map import NODE_TOLERANCE, MapBuilder
from unsculpt.decorrelate.export.correction_nodes import (
    Node,
    Rewrite,
    apply_rewrites,
    build_category,
    build_correction,
    build_formula,
)
from unsculpt.decorrelate.export.flat_distribution import estimate_marginals, get_target_marginals
from unsculpt.decorrelate.export.lookup_table import compute_hazards
from unsculpt.decorrelate.regression.grid import GridLocation
from unsculpt.decorrelate.transforms.inversion import invert_increasing
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.errors import InputError

SYSTEMATIC_NAME = "systematic"
WORKING_POINT_NAME = "working_point"
# By the number of conditions: the relative change of the pass rate that the removal of nodes may cause.
TOLERANCES = {1: 1e-3, 2: 6e-3}
DERIVATIVE_STEP_SIGMAS = 0.05
# The inverse of `ScoreEncoder` for one probability.
PROBABILITY_FORMULA = "min(max((1+[0]+[1])/(1+exp(-x))-[1],0),1)"


@dataclass(frozen=True)
class WorkingPoint:
    """A cut on the flat score of one pipeline."""

    rejection: float
    direction: int  # 1 if the signal lies above the cut, and -1 if below
    flat_coordinate: float
    flat_score: float

    @property
    def key(self) -> str:
        """The value of the correction's input `WORKING_POINT_NAME`."""
        return np.format_float_positional(self.rejection)


def list_working_points(
    pipeline: Pipeline, rejections: Sequence[float], direction: int, only_flat_rejection: float | None
) -> list[WorkingPoint]:
    """Return the flat cuts that reject the fractions `rejections` of the fitted background."""
    if only_flat_rejection is not None:
        if set(rejections) != {only_flat_rejection}:
            raise InputError(
                f"working_points must be the model's only flat cut, {only_flat_rejection:g}, "
                f"got {list(rejections)}"
            )
        coordinates = np.zeros(1)
    elif marginals := get_target_marginals(pipeline.transform):
        coordinates = marginals[0].inverse_transform(direction * ndtri(rejections))
    else:
        raise InputError(
            "working_points requires the quantiles of the flat score, which a model of recipe='paper' or of "
            "release 0.2 or earlier does not store; refit it with the default recipe"
        )
    scores = pipeline.decoder(torch.from_numpy(coordinates)).tolist()
    return [
        WorkingPoint(rejection, direction, coordinate, score)
        for rejection, coordinate, score in zip(rejections, coordinates.tolist(), scores, strict=True)
    ]


def build_threshold_correction(
    builder: MapBuilder, name: str, working_points: Sequence[WorkingPoint]
) -> Node:
    """Return the correction of the raw cuts, with "up" and "down" if the pipeline has several replicas."""
    tables: dict[str, dict[str, Node]] = {}
    for working_point in working_points:
        cuts, max_errors = _compute_cuts(builder.pipeline, working_point)
        for systematic, values in cuts.items():
            tables.setdefault(systematic, {})[working_point.key] = builder.build_node_table(
                values, max_errors
            )
    lookup = build_category(
        SYSTEMATIC_NAME, {key: build_category(WORKING_POINT_NAME, nodes) for key, nodes in tables.items()}
    )
    # A NaN position makes the interpolation NaN.
    result_name = builder.axis_names[0]
    offsets = builder.pipeline.encoder.probability_offsets[:, 0].tolist()
    output = build_formula(PROBABILITY_FORMULA, result_name, parameters=offsets) if offsets else None
    data = apply_rewrites(
        [*builder.build_positions(result_name), Rewrite(result_name, lookup)],
        output or build_formula("x", result_name),
    )
    side = "above" if working_points[0].direction > 0 else "below"
    value = "dithered score (see that correction)" if builder.has_ties else "score"
    description = (
        f"Jets pass if their {value} is {side} this; NaN where the conditions are not supported. "
        f"{WORKING_POINT_NAME} is the background rejection."
    )
    input_types = {SYSTEMATIC_NAME: "string", WORKING_POINT_NAME: "string"}
    input_types |= dict.fromkeys(builder.condition_names, "real")
    return build_correction(name, description, input_types, builder.formulas, data)


@torch.inference_mode()
def _compute_cuts(
    pipeline: Pipeline, working_point: WorkingPoint
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the cut's coordinate at the grid's nodes for each systematic, and the error that it may have.

    `inverse_transform` would give NaN at the unsupported corners of cells that are partly supported.
    """
    grid = pipeline.grid
    location = GridLocation(grid.compute_node_positions(), tuple(grid.shape))

    def invert_flat_coordinate(value: float) -> torch.Tensor:
        return pipeline.transform.invert(
            torch.full((1, grid.node_count), value, dtype=torch.float64), location
        )

    nominal = invert_flat_coordinate(working_point.flat_coordinate)
    cuts = {"nominal": nominal}
    if pipeline.replicas is not None and len(pipeline.replicas.tables) > 1:
        replicas = [
            invert_increasing(partial(pipeline.replicas, map_index=index), nominal, location)
            for index in range(len(pipeline.replicas.tables))
        ]
        spread = torch.stack(replicas).std(dim=0)
        cuts |= {"up": nominal + spread, "down": nominal - spread}

    (marginal,) = estimate_marginals(pipeline, pipeline.transform)
    normal_score = marginal.transform(np.array(working_point.flat_coordinate))
    shifted = invert_flat_coordinate(float(marginal.inverse_transform(normal_score + DERIVATIVE_STEP_SIGMAS)))
    widths = (shifted - nominal).reshape(grid.shape).numpy() / DERIVATIVE_STEP_SIGMAS
    # Without a target, as for a shift, the widths are only a guess.
    has_target = get_target_marginals(pipeline.transform) is not None
    tolerance = TOLERANCES[len(grid.shape)] / compute_hazards(normal_score) if has_target else NODE_TOLERANCE
    return {key: values.reshape(grid.shape).numpy() for key, values in cuts.items()}, tolerance * widths
