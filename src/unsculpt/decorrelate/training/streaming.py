"""Passes over more jets than fit in memory, with the preprocessing that a subsample of them has fixed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from unsculpt.decorrelate.diagnostics import FitReport
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.preparation import (
    InputArrays,
    InputChunks,
    select_valid_rows,
    to_column_tensor,
)
from unsculpt.decorrelate.preprocessing.tie_breaking import TieBreaker
from unsculpt.decorrelate.transforms.pipeline import Pipeline
from unsculpt.errors import InputError

# A fixed size bounds the working memory, and makes the result independent of that of the input chunks.
CHUNK_SIZE = 2**18


class StreamedJets:
    """The `JetStream` of `chunks`, of which `subsample` is a part; `pipeline` validates and encodes them."""

    def __init__(self, chunks: InputChunks, subsample: FitData, pipeline: Pipeline) -> None:
        self._chunks = chunks
        self._subsample = subsample
        self._pipeline = pipeline
        self._valid_count: int | None = None
        self._excluded_counts: Counter[str] = Counter()

    @property
    def effective_size(self) -> float:
        """The effective number of all jets; it is known after the first pass."""
        return self._subsample.effective_size * (self._valid_count or 0) / len(self._subsample.weights)

    def __call__(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        # Every pass must break the ties alike.
        rng = np.random.default_rng(len(self._subsample.weights))
        valid_count = 0
        self._excluded_counts.clear()
        for chunk in _resize_chunks(self._chunks()):
            arrays = self._encode_rows(chunk, rng)
            if row_count := len(arrays[2]):
                valid_count += row_count
                yield arrays
        if valid_count < len(self._subsample.weights) or self._valid_count not in (None, valid_count):
            raise InputError(
                f"each call of chunks must yield all jets, with those of the subsample; got {valid_count} "
                f"valid rows, expected {self._valid_count or f'at least {len(self._subsample.weights)}'}"
            )
        self._valid_count = valid_count

    def update_counts(self, report: FitReport) -> FitReport:
        """Return `report` with the row counts of the last pass."""
        fitted_count = (self._valid_count or 0) - report.rows_held_out
        return replace(report, rows_fitted=fitted_count, rows_left_out=dict(self._excluded_counts))

    def _encode_rows(
        self, rows: InputArrays, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pipeline = self._pipeline
        scores = to_column_tensor(rows.scores)
        _, location, condition_mask = pipeline.locate_conditions(to_column_tensor(rows.conditions))
        row_indices, excluded_counts = select_valid_rows(
            rows.weights,
            pipeline.validate_scores(scores).numpy(),
            {"invalid or unsupported condition": condition_mask.numpy()},
        )
        self._excluded_counts.update(excluded_counts)
        assert isinstance(pipeline.tie_breaker, TieBreaker)
        scores = pipeline.tie_breaker.dither_randomly(
            torch.from_numpy(scores.numpy().take(row_indices, 1)), rng
        )
        positions = location.positions.numpy().take(row_indices, axis=1)
        weights = self._subsample.weight_scale.convert_weights(rows.weights[row_indices], positions)
        return pipeline.encoder(scores).contiguous().numpy(), positions, weights


def select_column(chunks: InputChunks, column_index: int) -> Iterator[InputArrays]:
    """Make one pass over `chunks`, for the separate map of one score column."""
    return (chunk.split_columns()[column_index] for chunk in chunks())


def _resize_chunks(chunks: Iterator[InputArrays]) -> Iterator[InputArrays]:
    """Yield the scores, conditions and weights of `chunks` with `CHUNK_SIZE` rows each, and then the rest."""
    parts: list[InputArrays] = []
    missing_count = CHUNK_SIZE
    for chunk in chunks:
        while len(chunk.weights) >= missing_count:
            yield _concatenate_chunks([*parts, chunk.select_rows(slice(missing_count))])
            chunk = chunk.select_rows(slice(missing_count, None))
            parts, missing_count = [], CHUNK_SIZE
        parts.append(chunk)
        missing_count -= len(chunk.weights)
    if missing_count < CHUNK_SIZE:
        yield _concatenate_chunks(parts)


def _concatenate_chunks(chunks: list[InputArrays]) -> InputArrays:
    return InputArrays(*map(np.concatenate, zip(*(chunk[:3] for chunk in chunks), strict=True)))
