"""One-score maps, or their thresholds, as a correctionlib file that is verified in that runtime."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unsculpt.decorrelate.export.correction_map import TIE_KEY_NAME, MapBuilder
from unsculpt.decorrelate.export.correction_nodes import Node
from unsculpt.decorrelate.export.thresholds import (
    SYSTEMATIC_NAME,
    WORKING_POINT_NAME,
    WorkingPoint,
    build_threshold_correction,
)
from unsculpt.decorrelate.export.verification import (
    check_nan_positions,
    compare_flat_scores,
    compare_pass_counts,
)
from unsculpt.decorrelate.export.verification_sample import generate_sample
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.errors import InputError
from unsculpt.serialization.exports import CORRECTION_SET_DESCRIPTION
from unsculpt.utils.optional_imports import import_optional

TOLERANCE = 0.05


@dataclass(frozen=True)
class ScoreMap:
    """The pipeline of one score, with the names of its corrections and inputs."""

    pipeline: Pipeline
    prefix: str  # of the corrections' names
    score_name: str
    condition_names: Sequence[str]
    working_points: Sequence[WorkingPoint]  # if there are any, their thresholds replace the map

    def __post_init__(self) -> None:
        names = [*self._create_builder().input_names]
        names += [SYSTEMATIC_NAME, WORKING_POINT_NAME] if self.working_points else []
        if len(set(names)) < len(names):
            raise InputError(
                f"the inputs of a correction need distinct names, got {names}; refit with NAME=EXPR"
            )

    @property
    def has_ties(self) -> bool:
        return self._create_builder().has_ties

    def build_corrections(self) -> list[Node]:
        if not self.working_points:
            return [self._create_builder().build_flat_correction(f"{self.prefix}_flat")]
        corrections = [
            build_threshold_correction(
                self._create_builder(), f"{self.prefix}_threshold", self.working_points
            )
        ]
        if self.has_ties:
            corrections.append(self._create_builder().build_dithered_correction(f"{self.prefix}_dithered"))
        return corrections

    def verify_corrections(self, corrections: Any) -> list[str]:
        """Compare the loaded `corrections` with the pipeline, and return the lines of a summary."""
        sample = generate_sample(self.pipeline)
        inputs = sample.inputs
        expected = self.pipeline.apply_in_chunks(
            inputs["scores"], inputs["conditions"], inputs.get(TIE_KEY_NAME)
        )
        if not self.working_points:
            actual = corrections[f"{self.prefix}_flat"].evaluate(*sample.columns)[:, None]
            agreement = compare_flat_scores(self.pipeline, actual, expected, sample.weights, TOLERANCE)
            return [agreement.format_summary("correctionlib", len(actual))]

        raw_scores, *conditions = sample.columns[: 1 + len(self.condition_names)]
        scores = (
            corrections[f"{self.prefix}_dithered"].evaluate(*sample.columns) if self.has_ties else raw_scores
        )
        valid_mask = np.isfinite(expected[:, 0]) & (sample.weights > 0)
        weights = sample.weights[valid_mask]
        score_mask = self.pipeline.score_validator(torch.from_numpy(raw_scores[None])).numpy()
        lines = [
            f"the score has ties: cut on {self.prefix}_dithered instead of the raw score"
        ] * self.has_ties
        for point in self.working_points:
            thresholds = corrections[f"{self.prefix}_threshold"].evaluate("nominal", point.key, *conditions)
            check_nan_positions(thresholds[score_mask], expected[score_mask, 0])
            expected_mask, actual_mask, raw_mask = (
                (point.direction * differences > 0)[valid_mask]
                for differences in (
                    expected[:, 0] - point.flat_score,
                    scores - thresholds,
                    raw_scores - thresholds,
                )
            )
            error = compare_pass_counts(actual_mask, expected_mask, weights, point.rejection)
            line = (
                f"working point {point.key}: flat score {'>' if point.direction > 0 else '<'} "
                f"{point.flat_score:.10g}; the pass count differs from transform's by {100 * error:.2f} %"
            )
            if self.has_ties and expected_mask.any():
                ratio = weights[raw_mask].sum() / weights[expected_mask].sum()
                line += f", and the raw score would pass {ratio:.2f} times as many jets"
            lines.append(line)
        return lines

    def _create_builder(self) -> MapBuilder:
        return MapBuilder(self.pipeline, self.score_name, self.condition_names)


def export_correctionlib(score_maps: Sequence[ScoreMap]) -> tuple[bytes, list[str]]:
    """Return the file's content, and lines that list its corrections and the results of their test."""
    runtime = import_optional("correctionlib", extra="export")
    corrections_by_map = [score_map.build_corrections() for score_map in score_maps]
    document = {
        "schema_version": 2,
        "description": CORRECTION_SET_DESCRIPTION,
        "corrections": [correction for corrections in corrections_by_map for correction in corrections],
    }
    content = json.dumps(document, separators=(",", ":"), allow_nan=False)
    loaded = runtime.CorrectionSet.from_string(content)
    lines = []
    for score_map, corrections in zip(score_maps, corrections_by_map, strict=True):
        for correction in corrections:
            input_names = ", ".join(item["name"] for item in correction["inputs"])
            lines.append(f"correction: {correction['name']}({input_names})")
        lines += score_map.verify_corrections(loaded)
    return content.encode(), lines
