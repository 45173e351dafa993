"""The model that `train` and `reweight` write: one predictor per fold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unsculpt.splot.classifiers.predictors import Predictor, to_probabilities

ModelKind = Literal["classifier", "reweighter"]


@dataclass(frozen=True)
class FoldModel:
    """A classifier returns each component's probability, and a reweighter the exponential of its logit."""

    kind: ModelKind
    output_names: tuple[str, ...]
    predictors: list[Predictor]  # predictor k has not seen fold k; a single one has seen all rows

    def predict(self, features: np.ndarray, fold_indices: np.ndarray) -> np.ndarray:
        """Return the outputs, shape (N, outputs), for `features` of shape (N, F).

        A row is NaN if its index in `fold_indices` is negative, or the predictor cannot take its features.
        """
        outputs = np.full((len(features), len(self.output_names)), np.nan)
        for fold_index, predictor in enumerate(self.predictors):
            row_mask = fold_indices == fold_index
            if not predictor.accepts_nan:
                row_mask &= np.isfinite(features).all(axis=1)
            logits = predictor.predict_logits(features, np.flatnonzero(row_mask))
            outputs[row_mask] = to_probabilities(logits) if self.kind == "classifier" else np.exp(logits)
        return outputs
