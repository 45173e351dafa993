"""Classifiers for sWeighted data (Borisyak and Kazeev, "Machine Learning on sWeighted data")."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from unsculpt.errors import InputError
from unsculpt.metrics.roc import sweighted_auc, weighted_auc
from unsculpt.splot.classifiers.base import Classifier, Monitor
from unsculpt.splot.classifiers.components import (
    LOSSES_BY_NAME,
    build_component_set,
    find_weighted_rows,
    sum_sweights,
)
from unsculpt.splot.classifiers.training_set import LOG_LOSS, find_row_indices
from unsculpt.splot.classifiers.two_samples import build_two_sample_set, remove_negative_weights
from unsculpt.splot.mass_fit.model import MAX_COMPONENT_COUNT
from unsculpt.utils.validation import as_columns, as_weights

CLASS_INDEX_ADVICE = (
    ". cross_val_predict replaces sWeights in y by class indices; omit y there, and pass "
    "params={'sweights': sweights}"
)


class SWeightClassifier(Classifier):
    """A classifier of signal (class 1) against background in one sample, trained on its sWeights.

    The features must be independent of the mass within each component; see `mass_dependence`.

    Parameters
    ----------
    model : {"network", "catboost"}, default "network"
        A fully connected network, or CatBoost's gradient-boosted trees. Only the trees accept NaN features.
    loss : {"constrained_mse", "likelihood", "sweights", "labels"}, optional
        By default "likelihood" if `fit` gets `densities`, and "constrained_mse" otherwise. The other two
        are baselines with the log-loss: "sweights" uses the sWeights as sample weights, and "labels"
        takes true labels as `y`.
    seed : int, default 0
        Seed of the validation split, the initial weights and the batch order.
    hidden : tuple of int, default (128, 64, 32)
        Widths of the network's hidden layers; each is followed by a leaky ReLU of slope 0.05.
    epochs : int, default 100
        Maximum number of epochs of the network.
    batch_size : int, default 256
        Rows per optimizer step of the network.
    trees : int, default 1000
        Maximum number of trees.
    learning_rate : float, optional
        By default 0.001 for the network (Adam) and 0.05 for the trees.
    validation_share : float, default 0.15
        Fraction of the rows that is held out for early stopping; 0 disables early stopping.
    device : {"auto", "cpu", "cuda"}, default "auto"
        Device that trains the network; the trees and all predictions use the CPU.
    early_stopping_epochs : int, default 8
        The network's training stops after this number of epochs without a lower validation loss.

    Attributes
    ----------
    history_ : list of dict
        One entry per epoch or tree, with "loss" and, with early stopping, "validation_loss". `monitor`
        adds "auc" and "auc_error" to every epoch, or to the last tree.
    classes_ : ndarray of shape (2,)
        The labels 0 and 1, or those in `y`.
    """

    losses = tuple(LOSSES_BY_NAME)

    def fit(
        self,
        features: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        densities: ArrayLike | None = None,
        monitor: Monitor | None = None,
        sweights: ArrayLike | None = None,
    ) -> Self:
        """Train the classifier.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features.
        y : array-like of shape (N,) or (N, K)
            sWeights of the signal, or of every component with the signal first. They include any event
            weights, as those of `SPlot.weights` do. Rows with NaN are excluded. Integers, booleans and
            strings are true labels, as is any `y` for loss="labels".
        sample_weight : array-like of shape (N,), optional
            Event weights. By default 1, or the sum of the columns of `y` if it has several.
        densities : array-like of shape (N, 2), optional
            p(mass | signal) and p(mass | background), as from `MassFit.densities`; used only by the
            likelihood. By default they are recovered from `y`, which is valid only if no cut was applied
            after the mass fit.
        monitor : tuple of (features, labels), optional
            Test sample with true labels, whose AUC is added to `history_`.
        sweights : array-like of shape (N,) or (N, K), optional
            The sWeights, instead of `y`. Use it with `sklearn.model_selection.cross_val_predict`, which
            replaces `y` by class indices.

        Returns
        -------
        SWeightClassifier
            This classifier.

        Raises
        ------
        InputError
            If a parameter or an array is invalid.
        FitError
            If the training diverges.
        """
        loss = "likelihood" if self.loss is None and densities is not None else self._resolve_loss()
        features = self._validate_features(features, reset=True)
        if y is not None and sweights is not None:
            raise InputError("pass the sWeights as either y or sweights, not as both")
        y = sweights if y is None else y
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None")
        self.classes_ = _find_classes(y, CLASS_INDEX_ADVICE) if _contains_labels(y) else np.array([0, 1])
        y, event_weights = self._validate_sweights(y, sample_weight, len(features))
        if densities is not None and loss == "likelihood":
            densities = _validate_columns(densities, "densities", len(features), 2)
            if densities.shape[1] != 2:
                raise InputError("densities must have 2 columns, p(m | signal) and p(m | background), got 1")
        else:
            densities = None
        row_mask = find_weighted_rows(y, event_weights)
        rows = build_component_set(features, y, event_weights, row_mask, loss, densities)
        self._train_predictor(rows, monitor)
        return self

    def score(self, features: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Estimate the AUC of signal against background.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features.
        y : array-like of shape (N,) or (N, K)
            sWeights or labels, as in `fit`. Rows with NaN are excluded.
        sample_weight : array-like of shape (N,), optional
            Event weights, as in `fit`.

        Returns
        -------
        float
            Area under the ROC curve. Negative weights can move the estimate beyond [0, 1]; it is clipped.
        """
        logits = self.decision_function(features)
        y, event_weights = self._validate_sweights(y, sample_weight, len(logits))
        row_mask = find_weighted_rows(y, event_weights)
        signal_weights = y[row_mask, 0]
        auc = sweighted_auc(logits[row_mask], signal_weights, event_weights[row_mask] - signal_weights)
        return float(np.clip(auc.value, 0, 1))

    def _validate_sweights(
        self, y: ArrayLike, sample_weight: ArrayLike | None, row_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sWeights, shape (N, K), and the event weights, which they include."""
        is_labeled = _contains_labels(y)
        values = _compare_labels(y, self.classes_) if is_labeled else y
        sweights = _validate_columns(values, "y", row_count, MAX_COMPONENT_COUNT)
        if is_labeled or self.loss == "labels":
            _check_binary_labels(sweights[np.isfinite(sweights)])
            event_weights = as_weights(sample_weight, row_count, "features")
            return sweights[:, :1] * event_weights[:, None], event_weights
        if sample_weight is None:
            return sweights, sum_sweights(sweights)
        return sweights, as_weights(sample_weight, row_count, "features")


class TwoSampleClassifier(Classifier):
    """A classifier of the signal of one sWeighted sample (class 1) against the signal of another (class 0).

    A first model converts the weights of each sample that has negative ones to non-negative weights with
    the same sum at any features. These are the sample weights of an ordinary log-loss. Either sample may be
    weighted simulation. The exponential of `decision_function` is the ratio of the two weighted densities,
    whose integrals are the sums of weights. The features must be independent of the mass within each
    component; see `mass_dependence`.

    Parameters
    ----------
    model : {"network", "catboost"}, default "network"
        A fully connected network, or CatBoost's gradient-boosted trees.
    loss : {"constrained_mse", "likelihood", "sweights", "ignore"}, optional
        Loss of the conversion, by default "constrained_mse". The last two are baselines
        without a conversion: "sweights" uses the sWeights as sample weights, and "ignore" uses no weights.
    seed, hidden, epochs, batch_size, trees, learning_rate, validation_share, device, early_stopping_epochs
        As in `SWeightClassifier`. They apply to the conversions and to the final classifier.

    Attributes
    ----------
    history_ : list of dict
        Losses of the final classifier, as in `SWeightClassifier`.
    classes_ : ndarray of shape (2,)
        The labels of the two samples, in sorted order.
    """

    losses = ("constrained_mse", "likelihood", "sweights", "ignore")

    def fit(
        self,
        features: ArrayLike,
        y: ArrayLike,
        sweights: ArrayLike | None = None,
        monitor: Monitor | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train the classifier.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features of both samples.
        y : array-like of shape (N,)
            Sample of each row: 0 or 1, or any two labels.
        sweights : array-like of shape (N,), optional
            Signal sWeight of each row, from the mass fit of its sample, times any event weight. For
            simulated signal, the event weight. Rows with NaN are excluded. By default `sample_weight`.
        monitor : tuple of (features, labels), optional
            Test sample with true labels, whose AUC is added to `history_`.
        sample_weight : array-like of shape (N,), optional
            Event weights, by default 1. With `sweights`, which include them, only the likelihood needs them.

        Returns
        -------
        TwoSampleClassifier
            This classifier.

        Raises
        ------
        InputError
            If a parameter or an array is invalid.
        FitError
            If the training diverges.
        """
        loss = self._resolve_loss()
        features = self._validate_features(features, reset=True)
        self.classes_ = _find_classes(y)
        labels = _validate_columns(_compare_labels(y, self.classes_), "y", len(features))[:, 0]
        event_weights = as_weights(sample_weight, len(features), "features")
        if sweights is None:
            weights = event_weights.copy()
        else:
            weights = _validate_columns(sweights, "sweights", len(features))[:, 0].astype(float)
        if loss == "ignore":
            weights[np.isfinite(weights)] = 1
        row_mask = np.isfinite(weights) & (weights != 0)
        if loss not in ("sweights", "ignore"):
            for sample_mask in (row_mask & ~labels, row_mask & labels):
                remove_negative_weights(
                    features, weights, event_weights, sample_mask, loss, self._get_options()
                )
        rows, log_weight_ratio = build_two_sample_set(
            features, labels, weights, find_row_indices(row_mask), LOG_LOSS
        )
        self._train_predictor(rows, monitor)
        self.predictor_ = self.predictor_.shift_logits(log_weight_ratio)
        return self

    def score(self, features: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Estimate the AUC of the signal of sample 1 against the signal of sample 0.

        Parameters
        ----------
        features : array-like of shape (N, F)
            Features of both samples.
        y : array-like of shape (N,)
            Sample of each row, as in `fit`.
        sample_weight : array-like of shape (N,), optional
            Signal sWeights; omit them for pure signal. Rows with NaN are excluded.

        Returns
        -------
        float
            Area under the ROC curve. Negative weights can move the estimate beyond [0, 1]; it is clipped.
        """
        logits = self.decision_function(features)
        weights = as_weights(sample_weight, len(logits), "features")
        auc = weighted_auc(_compare_labels(y, self.classes_), logits, np.nan_to_num(weights))
        return float(np.clip(auc.value, 0, 1))


def _validate_columns(values: ArrayLike, name: str, row_count: int, max_column_count: int = 1) -> np.ndarray:
    """Return `values` with shape (`row_count`, K), without a copy where possible."""
    columns = as_columns(values, name, max_column_count)
    if len(columns) != row_count:
        raise InputError(f"features has {row_count} rows but {name} has {len(columns)}")
    return columns


def _check_binary_labels(labels: np.ndarray) -> None:
    values = np.unique(labels)
    if set(values) != {0, 1}:
        raise InputError(
            "the labels in y must be 0 or 1 and both must occur, "
            f"got the values {np.array2string(values, precision=3, threshold=6)}"
        )


def _contains_labels(y: ArrayLike) -> bool:
    """Return whether `y` holds integers, booleans or strings, which sWeights never are."""
    values = np.asarray(y)
    return values.dtype.kind in "iubUS" or (values.dtype.kind == "O" and isinstance(values.flat[0], str))


def _find_classes(y: ArrayLike, advice: str = "") -> np.ndarray:
    """Return the two labels in `y`, in sorted order."""
    try:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
    except ValueError as error:
        raise InputError(f"y: {error}{advice}") from None
    classes = np.unique(labels)
    if len(classes) != 2:
        raise InputError(
            "Only binary classification is supported. "
            f"y must hold 2 labels, got {len(classes)} class(es){advice}"
        )
    return classes


def _compare_labels(y: ArrayLike, classes: np.ndarray) -> np.ndarray:
    """Return the mask of the rows of `y` that have the second of `classes`."""
    labels = np.asarray(y)
    if not np.isin(labels, classes).all():
        raise InputError(f"y must hold only the labels {classes.tolist()} that fit received")
    return labels == classes[1]
