"""From rows to the raw and the flat values of the discriminants, alike for every chunk of a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unsculpt.core.scores import Discriminant
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.decorrelate.preprocessing.input_validation import InputValidator, compute_nonzero_mask
from unsculpt.decorrelate.preprocessing.preparation import to_column_tensor
from unsculpt.decorrelate.preprocessing.score_screening import screen_scores
from unsculpt.evaluation.inputs import EvaluationInputs
from unsculpt.evaluation.results import ScoreVersion


@dataclass(frozen=True)
class ScoredJets:
    """The N rows that have a finite weight and label."""

    variables: dict[str, np.ndarray]  # each (N,): the conditions, mass first, and then any others
    weights: np.ndarray
    labels: np.ndarray
    scored_mask: np.ndarray
    scores: dict[ScoreVersion, np.ndarray]  # each (N, K); NaN where invalid


@dataclass(frozen=True)
class SignedScore:
    """One version of a discriminant, times the `direction` that puts signal above a cut."""

    discriminant: Discriminant
    version: ScoreVersion
    score_kind: str
    direction: int

    def compute_values(self, jets: ScoredJets) -> np.ndarray:
        """Return shape (N,), with -inf for an unscored jet, which thus fails every cut."""
        values = self.direction * self.discriminant.compute_values(jets.scores[self.version], self.score_kind)
        values[np.isnan(values)] = -np.inf
        return values


class Scorer:
    """The validation and the map of the scores. The first inputs set the rules for all later ones.

    Without a `decorrelator`, the valid rows are those that a fit with `options` would accept.
    """

    def __init__(self, decorrelator: Decorrelator[Any] | None, options: DecorrelatorOptions) -> None:
        self._decorrelator = decorrelator
        self._options = options
        self._validators: tuple[InputValidator, InputValidator] | None = None
        self._supported_conditions: np.ndarray | None = None

    def score_jets(self, inputs: EvaluationInputs) -> ScoredJets:
        scores: dict[ScoreVersion, np.ndarray] = {}
        if self._decorrelator:
            flat_scores = self._decorrelator.transform(
                inputs.scores, inputs.conditions, tie_key=inputs.tie_keys
            )
            scored_mask = np.isfinite(flat_scores).all(axis=1)
            raw_mask = self._find_valid_raw_scores(self._decorrelator, inputs, scored_mask)
            scores["flat"] = flat_scores
        else:
            scored_mask = self._find_valid_rows(inputs)
            raw_mask = scored_mask[:, None]
        scores["raw"] = np.where(raw_mask, inputs.scores, np.nan)
        variables = (
            dict(zip(inputs.condition_names, inputs.conditions.T, strict=True)) | inputs.other_variables
        )
        row_mask = np.isfinite(inputs.weights) & np.isfinite(inputs.labels)
        rows = slice(None) if row_mask.all() else row_mask  # a slice makes no copies
        return ScoredJets(
            {name: values[rows] for name, values in variables.items()},
            inputs.weights[rows],
            inputs.labels[rows],
            scored_mask[rows],
            {version: values[rows] for version, values in scores.items()},
        )

    def _find_valid_rows(self, inputs: EvaluationInputs) -> np.ndarray:
        scores, conditions = to_column_tensor(inputs.scores), to_column_tensor(inputs.conditions)
        if self._validators is None:
            self._validators = screen_scores(scores, self._options).validator, InputValidator.fit(conditions)
        score_validator, condition_validator = self._validators
        valid_mask = score_validator(scores) & condition_validator(conditions)
        if self._options.score_kind == "probability" and self._options.has_classes(len(scores)):
            valid_mask &= compute_nonzero_mask(scores)
        return valid_mask.numpy()

    def _find_valid_raw_scores(
        self, decorrelator: Decorrelator[Any], inputs: EvaluationInputs, scored_mask: np.ndarray
    ) -> np.ndarray:
        """Return a mask of shape (N, K). A jet beyond the map's range of conditions can pass a raw cut."""
        if self._supported_conditions is None and scored_mask.any():
            self._supported_conditions = inputs.conditions[scored_mask.argmax()]
        valid_mask = np.repeat(scored_mask[:, None], len(inputs.score_names), axis=1)
        retry_mask = ~scored_mask & np.isfinite(inputs.conditions).all(axis=1)
        if self._supported_conditions is not None and retry_mask.any():
            conditions = np.tile(self._supported_conditions, (retry_mask.sum(), 1))
            tie_keys = None if inputs.tie_keys is None else inputs.tie_keys[retry_mask]
            flat_scores = decorrelator.transform(inputs.scores[retry_mask], conditions, tie_key=tie_keys)
            valid_mask[retry_mask] = np.isfinite(flat_scores)
        return valid_mask
