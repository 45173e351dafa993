"""The scikit-learn interface that both classifiers share."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from unsculpt.errors import InputError
from unsculpt.metrics.roc import weighted_auc
from unsculpt.splot.classifiers.options import LearnerOptions, ModelName
from unsculpt.splot.classifiers.predictors import Predictor
from unsculpt.splot.classifiers.training import check_finite_features, train_predictor
from unsculpt.splot.classifiers.training_set import TrainingSet
from unsculpt.utils.options import Device

_DEFAULTS = LearnerOptions()

# Test features, shape (M, F), and their true labels, shape (M,).
Monitor = tuple[ArrayLike, ArrayLike]


class ClassifierNotFittedError(InputError, NotFittedError):
    """A prediction was requested before `fit`. Handlers of either base class catch it."""


class Classifier(ClassifierMixin, BaseEstimator):
    """The base of the binary classifiers. As scikit-learn requires, `fit` validates the parameters."""

    losses: ClassVar[tuple[str, ...]]  # the first is the default
    classes_: np.ndarray

    def __init__(
        self,
        model: ModelName = _DEFAULTS.model,
        loss: str | None = None,
        *,
        seed: int = _DEFAULTS.seed,
        hidden: tuple[int, ...] = _DEFAULTS.hidden,
        epochs: int = _DEFAULTS.epochs,
        batch_size: int = _DEFAULTS.batch_size,
        trees: int = _DEFAULTS.trees,
        learning_rate: float | None = _DEFAULTS.learning_rate,
        validation_share: float = _DEFAULTS.validation_share,
        device: Device = _DEFAULTS.device,
        early_stopping_epochs: int = _DEFAULTS.early_stopping_epochs,
    ) -> None:
        self.model = model
        self.loss = loss
        self.seed = seed
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.trees = trees
        self.learning_rate = learning_rate
        self.validation_share = validation_share
        self.device = device
        self.early_stopping_epochs = early_stopping_epochs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = self.model == "catboost"
        return tags

    def decision_function(self, features: ArrayLike) -> np.ndarray:
        """Compute the logit of class 1.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features, in the column order of `fit`.

        Returns
        -------
        ndarray of shape (N,)
            Logits.

        Raises
        ------
        InputError
            If the classifier is not fitted, or `features` is invalid.
        """
        try:
            check_is_fitted(self, "predictor_")
        except NotFittedError as error:
            raise ClassifierNotFittedError(str(error)) from None
        return self._predict_logits(self.predictor_, features)

    def predict_proba(self, features: ArrayLike) -> np.ndarray:
        """Compute the probabilities of both classes.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features, in the column order of `fit`.

        Returns
        -------
        ndarray of shape (N, 2)
            Probabilities of class 0 and of class 1.
        """
        return expit(self.decision_function(features)[:, None] * [-1, 1])

    def predict(self, features: ArrayLike) -> np.ndarray:
        """Predict the more probable class.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features, in the column order of `fit`.

        Returns
        -------
        ndarray of shape (N,)
            Labels, from `classes_`.
        """
        class_indices = (self.decision_function(features) > 0).astype(int)
        return self.classes_[class_indices]

    def _resolve_loss(self) -> str:
        if self.loss not in (None, *self.losses):
            raise InputError(f"loss must be one of {', '.join(self.losses)}, got {self.loss!r}")
        return self.loss or self.losses[0]

    def _get_options(self) -> LearnerOptions:
        return LearnerOptions.from_mapping(
            {name: getattr(self, name) for name in LearnerOptions.model_fields}
        )

    def _validate_features(self, features: ArrayLike, reset: bool) -> np.ndarray:
        """Return `features` as an array of shape (N, F). `reset` stores the columns for later checks."""
        # An array of floats is used in place; anything else needs a copy, which float32 keeps small.
        dtype = [np.float32, np.float64] if isinstance(features, np.ndarray) else np.float32
        try:
            return validate_data(self, features, reset=reset, dtype=dtype, ensure_all_finite=False)
        except ValueError as error:
            raise InputError(f"features: {error}") from None

    def _predict_logits(self, predictor: Predictor, features: ArrayLike) -> np.ndarray:
        features = self._validate_features(features, reset=False)
        if not predictor.accepts_nan:
            check_finite_features(features)
        return predictor.predict_logits(features)[:, 0]

    def _train_predictor(self, rows: TrainingSet, monitor: Monitor | None) -> None:
        """Train on `rows`, and set `predictor_` and `history_`."""

        def compute_metrics(predictor: Predictor) -> dict[str, float]:
            if monitor is None:
                return {}
            features, labels = monitor
            auc = weighted_auc(np.equal(labels, self.classes_[1]), self._predict_logits(predictor, features))
            return {"auc": auc.value, "auc_error": auc.error}

        result = train_predictor(rows, self._get_options(), compute_metrics)
        self.predictor_ = result.predictor
        self.history_ = result.history
