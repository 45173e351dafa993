"""The base class of the decorrelators: fit on background jets, transform any jets, and save."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from unsculpt.core.scores import get_default_cut_directions
from unsculpt.decorrelate.arguments import (
    Chunks,
    check_column_counts,
    convert_arrays,
    convert_chunks,
    convert_fit_arrays,
)
from unsculpt.decorrelate.base_model import copy_base_pipelines
from unsculpt.decorrelate.diagnostics import FitReport, evaluate_holdout, merge_column_reports
from unsculpt.decorrelate.jagged import contains_awkward, map_awkward
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.decorrelate.preprocessing.blinding import check_window
from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.preparation import (
    InputArrays,
    InputChunks,
    PreprocessedData,
    find_tie_limit,
    preprocess_inputs,
)
from unsculpt.decorrelate.storage import MODEL_KIND, serialize_module, serialize_report
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.support import add_support
from unsculpt.decorrelate.training.sources import CorrectedEstimate, SourceEstimate
from unsculpt.decorrelate.training.streaming import StreamedJets, select_column
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.decorrelate.transforms.separate import FittedMap, SeparatePipelines
from unsculpt.decorrelate.transforms.source import SourceDistribution
from unsculpt.errors import FitError, InputError
from unsculpt.serialization.container import write_model
from unsculpt.utils.torch_setup import resolve_device, use_seed
from unsculpt.utils.validation import as_numbers

OptionsT = TypeVar("OptionsT", bound=DecorrelatorOptions)
logger = logging.getLogger(__name__)


class Decorrelator(ABC, Generic[OptionsT]):
    """A map of scores that makes them independent of the conditions for background jets.

    Decorrelators support `sklearn.base.clone`, `copy.deepcopy` and pickling. A pickle holds CPU tensors and
    selects its device again when it is loaded. Use `save` for long-term storage.

    A subclass implements `_fit_map`, and sets `options_class` if it has further options. To be saved and
    loaded it also needs `method`, `transform_classes` and an entry in `registry.METHODS`.

    Parameters
    ----------
    **options
        The fields of the method's options class.

    Attributes
    ----------
    options : DecorrelatorOptions
        The validated, immutable options.
    device : torch.device
        The device that the option `device` selects on this machine.
    metadata : dict
        JSON values that `save` stores with the model.
    checkpoint_directory : pathlib.Path or None
        If it is set, `fit` with `recipe="paper"` writes checkpoints there, and an interrupted fit of the same
        jets and options resumes with the same result.

    Raises
    ------
    InputError
        If an option is unknown or invalid.
    """

    method: ClassVar[str]  # the key of `registry.METHODS`
    options_class: ClassVar[type[DecorrelatorOptions]] = DecorrelatorOptions
    transform_classes: ClassVar[tuple[type[StoredModule], ...]]  # all that a stored transform can contain
    checkpoint_directory: Path | None = None

    def __init__(self, **options: Any) -> None:
        self.options = cast(OptionsT, self.options_class.from_mapping(options))
        self.device = resolve_device(self.options.device)
        self.metadata: dict[str, Any] = {}
        self._fitted: tuple[FittedMap, FitReport] | None = None
        self._step_fraction = 1.0

    @abstractmethod
    def _fit_map(self, data: FitData) -> tuple[ConditionalTransform, ScoreDecoder]:
        """Return the transform to flat coordinates, and the decoder from those to scores."""

    def fit(
        self,
        scores: ArrayLike,
        conditions: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        tie_key: ArrayLike | None = None,
        base_model: "Decorrelator[Any] | None" = None,
        blind_values: ArrayLike | None = None,
        chunks: Chunks | None = None,
    ) -> Self:
        """Fit the map on background jets.

        Invalid rows are excluded, and 5 to 10 % of the others are held out to measure the flatness;
        `report` has the counts and the result. The map is then refitted on all valid rows, except with
        a published recipe.

        Parameters
        ----------
        scores : array_like of shape (N,) or (N, K)
            One score, K class scores with the background first, or K real-valued features; K <= 10.
            With `joint=False`, any number of separate scores.
        conditions : array_like of shape (N,), (N, 1) or (N, 2)
            The variables to decorrelate from, such as the mass and pT, in any unit.
        sample_weight : array_like of shape (N,), optional
            Event weights, which may be negative.
        tie_key : array_like of shape (N,), optional
            See `transform`. It does not change the map. If the scores have ties, the report is measured
            with it, and an ONNX export takes it as a further input.
        base_model : Decorrelator, optional
            A model of the same method and options, fitted on simulation. Its map is kept, and only a smooth
            correction is fitted to these jets, which also covers a blinded window or another gap.
        blind_values : array_like of shape (N,), optional
            The variable that `blind_range` applies to, if that is not the first condition.
        chunks : callable, optional
            For more jets than fit in memory. The arrays are then a random subsample, and each call of
            `chunks()` iterates over all jets, as dictionaries of `scores`, `conditions`, and those of
            `sample_weight` and `blind_values` that the subsample has. The refit uses all of them.

        Returns
        -------
        Decorrelator
            This object.

        Raises
        ------
        InputError
            If an array is invalid, there are too few valid rows, an option does not apply to `scores`,
            several probabilities cannot be those of classes, or `base_model` does not suit the fit.
        FitError
            If the fit diverges.
        """
        inputs = convert_fit_arrays(self.options, scores, conditions, sample_weight, tie_key, blind_values)
        if self.options.blind_range:
            check_window(inputs, self.options.blind_range)
        bases = self._copy_base_pipelines(base_model, inputs)
        input_chunks = None
        if chunks is not None:
            optional_arrays = {"sample_weight": sample_weight, "blind_values": blind_values}
            keys = [key for key, array in optional_arrays.items() if array is not None]
            input_chunks = convert_chunks(self.options, chunks, inputs, keys)
        # NumPy's matrices are small here, and its idle threads would spin on PyTorch's cores.
        with threadpool_limits({"libscipy_openblas": 1, "libopenblas": 1}):
            pipeline, report = (
                self._fit_separately(inputs, bases, input_chunks)
                if len(bases) > 1
                else self._fit_jointly(inputs, bases[0], input_chunks)
            )
        if base_model is not None:
            max_rejection = min(report.max_rejection or 0, base_model.report.max_rejection or 0)
            report = replace(report, max_rejection=max_rejection)
        self._set_fitted(pipeline, report)
        needs_warning = (
            report.rows_left_out or report.gaps or report.is_flat is False or report.tie_limit is not None
        )
        logger.log(logging.WARNING if needs_warning else logging.INFO, "%s: %s", type(self).__name__, report)
        return self

    def transform(
        self,
        scores: ArrayLike,
        conditions: ArrayLike,
        *,
        tie_key: ArrayLike | None = None,
        replica_index: int | None = None,
    ) -> np.ndarray:
        """Compute the flat scores of any jets.

        The arguments may also be jagged awkward arrays, which are broadcast and give a result with the
        structure of `scores`. Several columns are then a tuple of arrays, records, or an innermost axis.

        Parameters
        ----------
        scores : array_like of shape (N,) or (N, K)
            The same columns as in `fit`.
        conditions : array_like of shape (N,), (N, 1) or (N, 2)
            The same columns as in `fit`, in the same units.
        tie_key : array_like of shape (N,), optional
            A value, such as the jet's azimuth, that separates rows with equal rounded scores and conditions.
            It is hashed as float32, and has no effect on untied scores.
        replica_index : int, optional
            The replica to apply, below `replica_count`; by default the nominal map. All have the same target,
            so the spread of one flat cut's result over the replicas is its uncertainty from the map.

        Returns
        -------
        numpy.ndarray
            Flat scores of type float64, with the shape of `scores`; NaN for invalid rows.

        Raises
        ------
        InputError
            If the model is not fitted, an array has another number of columns than in `fit`, or there is no
            such replica.
        """
        if contains_awkward(scores, conditions, tie_key):
            transform_rows = partial(self.transform, replica_index=replica_index)
            return map_awkward(transform_rows, self.pipeline, scores, conditions, tie_key=tie_key)
        scores = as_numbers(scores, "scores")
        score_rows, condition_rows, (tie_keys,) = convert_arrays(
            self.options, scores, conditions, tie_key=tie_key
        )
        self._check_arguments(score_rows, condition_rows, replica_index)
        flat_scores = self.pipeline.apply_in_chunks(score_rows, condition_rows, tie_keys, replica_index)
        return flat_scores.reshape(scores.shape)

    def inverse_transform(
        self, scores: ArrayLike, conditions: ArrayLike, *, replica_index: int | None = None
    ) -> np.ndarray:
        """Compute the raw scores that `transform` maps to given flat scores.

        For one score and a constant flat value, this is the cut as a function of the conditions. Tied scores
        are not rounded again, so their cut can lie between two values that occur. Awkward arrays are
        accepted as in `transform`.

        Parameters
        ----------
        scores : array_like of shape (N,) or (N, K)
            The flat scores.
        conditions, replica_index
            As in `transform`.

        Returns
        -------
        numpy.ndarray
            Raw scores of type float64, with the shape of `scores`; NaN for unsupported conditions, and for
            flat scores that no jet can have. Class probabilities sum to 1, and logits are their logarithms.

        Raises
        ------
        InputError
            As in `transform`.
        """
        if contains_awkward(scores, conditions):
            invert_rows = partial(self.inverse_transform, replica_index=replica_index)
            return map_awkward(invert_rows, self.pipeline, scores, conditions)
        scores = as_numbers(scores, "scores")
        score_rows, condition_rows, _ = convert_arrays(self.options, scores, conditions)
        self._check_arguments(score_rows, condition_rows, replica_index)
        return self.pipeline.invert_in_chunks(score_rows, condition_rows, replica_index).reshape(scores.shape)

    def find_tie_limit(
        self, scores: ArrayLike, conditions: ArrayLike, *, blind_values: ArrayLike | None = None
    ) -> float | None:
        """Return the `report.tie_limit` of a fit without a `tie_key`, without fitting.

        Parameters
        ----------
        scores, conditions, blind_values : array_like
            As in `fit`.

        Returns
        -------
        float or None
            The tightest background rejection that ties allow; None if they limit no working point.
        """
        inputs = convert_fit_arrays(self.options, scores, conditions, blind_values=blind_values)
        limits = [
            find_tie_limit(map_inputs, self.options, self.directions(map_inputs.scores.shape[1]))
            for map_inputs in ([inputs] if self.options.joint else inputs.split_columns())
        ]
        return min((limit for limit in limits if limit is not None), default=None)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as one safetensors file, which `unsculpt.load` reads.

        Parameters
        ----------
        path : str or path-like
            The file to create or replace.

        Raises
        ------
        InputError
            If the model is not fitted.
        """
        tree, arrays = serialize_module(self.pipeline)
        header = {
            "method": self.method,
            "options": self.options.model_dump(mode="json", exclude={"device"}),
            "report": serialize_report(self.report),
            "metadata": self.metadata,
            "map": tree,
        }
        write_model(Path(path), MODEL_KIND, header, arrays)

    @property
    def pipeline(self) -> FittedMap:
        """The fitted map as a PyTorch module, from float64 tensors of shape (K, N) and (conditions, N)."""
        return self._get_fitted()[0]

    @property
    def report(self) -> FitReport:
        """The row counts of the fit, and its flatness on the held-out jets."""
        return self._get_fitted()[1]

    @property
    def replica_count(self) -> int:
        """The number of replicas that `fit` stores."""
        return self.options.replica_count

    @property
    def only_flat_rejection(self) -> float | None:
        """The background rejection of the only flat cut; None for a method that makes every cut flat."""
        return None

    def target_name(self, columns: int) -> str | None:
        """Return the name of the distribution that the flat scores of the background follow.

        Parameters
        ----------
        columns : int
            The number of score columns.

        Returns
        -------
        str or None
            None if the method has no target distribution.
        """
        return None

    def directions(self, columns: int) -> np.ndarray:
        """Return the side of a cut on which the signal lies, for each score column.

        Parameters
        ----------
        columns : int
            The number of score columns.

        Returns
        -------
        numpy.ndarray of shape (columns,)
            1 if the signal lies above a cut, and -1 if below.
        """
        return get_default_cut_directions(columns, self.options.score_kind if self.options.joint else "real")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the keywords that construct an unfitted copy of this decorrelator.

        Parameters
        ----------
        deep : bool, default True
            Accepted for compatibility with scikit-learn; there are no nested estimators.

        Returns
        -------
        dict
            The validated value of every option, by name.
        """
        return dict(self.options)

    def set_params(self, **params: Any) -> Self:
        """Replace options.

        Setting any option except `device` discards the fit, which the options would no longer describe.

        Parameters
        ----------
        **params
            Keywords of the constructor.

        Returns
        -------
        Decorrelator
            This object.

        Raises
        ------
        InputError
            If an option is unknown or invalid; the object is then unchanged.
        """
        updated = type(self)(**self.get_params() | params)
        updated.metadata = self.metadata
        if self._fitted is not None and params.keys() <= {"device"}:
            updated._set_fitted(*self._fitted)
        vars(self).update(vars(updated))
        return self

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's default requires a constructor that stores its arguments unconverted.
        return type(self)(**self.get_params())

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        del state["device"]
        if self._fitted is not None and self.device.type != "cpu":
            # CUDA tensors cannot be unpickled without a GPU, and `cpu()` modifies a module in place.
            state["_fitted"] = (deepcopy(self.pipeline).cpu(), self.report)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.device = resolve_device(self.options.device)
        if self._fitted is not None:
            self._set_fitted(*self._fitted)

    def _check_arguments(self, scores: np.ndarray, conditions: np.ndarray, replica_index: int | None) -> None:
        check_column_counts(scores, conditions, self.pipeline.score_count, self.pipeline.condition_count)
        is_index = isinstance(replica_index, Integral) and not isinstance(replica_index, bool)
        if replica_index is not None and not (is_index and 0 <= replica_index < self.replica_count):
            raise InputError(
                f"replica_index must be an integer from 0 to below replica_count={self.replica_count}, "
                f"got {replica_index!r}"
            )

    def _copy_base_pipelines(
        self, base_model: "Decorrelator[Any] | None", inputs: InputArrays
    ) -> Sequence[Pipeline | None]:
        """Return the base of each map to fit."""
        if base_model is None:
            return [None] * (1 if self.options.joint else inputs.scores.shape[1])
        if not isinstance(base_model, type(self)):
            raise InputError(
                f"base_model must be a fitted {type(self).__name__}, got {type(base_model).__name__}"
            )
        if base_model._fitted is None:
            raise InputError("base_model is not fitted; call its fit on simulation first")
        return copy_base_pipelines(base_model.pipeline, base_model.options, self.options, inputs)

    def _fit_separately(
        self, inputs: InputArrays, bases: Sequence[Pipeline | None], chunks: InputChunks | None
    ) -> tuple[FittedMap, FitReport]:
        """Fit each column exactly as if it were the only one."""
        results = []
        for index, column_inputs in enumerate(inputs.split_columns()):
            model = self._create_column_model(index, inputs.scores.shape[1])
            column_chunks = None if chunks is None else partial(select_column, chunks, index)
            try:
                results.append(model._fit_jointly(column_inputs, bases[index], column_chunks))
            except (InputError, FitError) as error:
                error_class = FitError if isinstance(error, FitError) else InputError
                raise error_class(f"in the separate fit of score column {index}: {error}") from error
        pipelines, reports = zip(*results, strict=True)
        return SeparatePipelines(torch.nn.ModuleList(pipelines)).eval(), merge_column_reports(reports)

    def _create_column_model(self, column_index: int, column_count: int) -> Self:
        """Return the decorrelator that fits one of `column_count` separate columns."""
        return copy(self)

    def _fit_jointly(
        self, inputs: InputArrays, base: Pipeline | None, chunks: InputChunks | None
    ) -> tuple[Pipeline, FitReport]:
        directions = self.directions(inputs.scores.shape[1])
        # The caller may be inside no_grad or inference_mode, which would prevent training.
        with torch.inference_mode(False), torch.enable_grad(), use_seed(self.options.seed, self.device):
            preprocessed = preprocess_inputs(inputs, self.options, directions, base)
            pipeline, estimate = self._fit_pipeline(preprocessed, preprocessed.fit_data, base)
            report = evaluate_holdout(
                pipeline.to(self.device),
                preprocessed,
                directions,
                self.only_flat_rejection,
                self._step_fraction,
            )
            pipeline.cpu()  # the remaining steps share its modules, and run on the CPU
            data = preprocessed.all_data
            stream = None if chunks is None else StreamedJets(chunks, data, pipeline)
            if base or not self.options.is_published_recipe:
                pipeline, estimate = self._fit_pipeline(preprocessed, replace(data, stream=stream), base)
            pipeline.source = SourceDistribution.create(estimate.quantiles)
            if self.replica_count:
                pipeline.replicas = estimate.draw_replicas(self.replica_count, self.options.seed)
        if stream is not None:
            report = stream.update_counts(report)
        return pipeline.eval(), add_support(report, preprocessed, (stream or data).effective_size)

    def _fit_pipeline(
        self, preprocessed: PreprocessedData, data: FitData, base: Pipeline | None
    ) -> tuple[Pipeline, SourceEstimate]:
        if base:
            estimate = CorrectedEstimate(data, None, base)
            return Pipeline.from_preprocessed(
                preprocessed, estimate.create_transform(), base.decoder
            ), estimate
        transform, decoder = self._fit_map(data)
        network = None
        if data.dimension_count == 1 and not transform.is_separable:
            network = transform.double()  # rounding in single precision could swap close scores
        return Pipeline.from_preprocessed(preprocessed, transform, decoder), SourceEstimate(data, network)

    def _resolve_step_count(self, default_step_count: int) -> int:
        """Return the option `steps`, or else `default_step_count`, and record their ratio for the report."""
        step_count: int = getattr(self.options, "steps", None) or default_step_count
        self._step_fraction = step_count / default_step_count
        return step_count

    def _set_fitted(self, pipeline: FittedMap, report: FitReport) -> None:
        self._fitted = (pipeline.to(self.device), report)

    def _get_fitted(self) -> tuple[FittedMap, FitReport]:
        if self._fitted is None:
            raise InputError(f"this {type(self).__name__} is not fitted; call fit first")
        return self._fitted
