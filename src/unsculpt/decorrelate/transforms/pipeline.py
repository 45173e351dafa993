"""A fitted decorrelator as one module, from raw scores to flat scores or NaN, and its chunked evaluation."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.preprocessing.encoding import RatioDecoder, ScoreDecoder, ScoreEncoder
from unsculpt.decorrelate.preprocessing.fit_data import FitData
from unsculpt.decorrelate.preprocessing.format1_tie_breaking import Format1TieBreaker
from unsculpt.decorrelate.preprocessing.gaps import GapValidator
from unsculpt.decorrelate.preprocessing.input_validation import InputValidator, compute_nonzero_mask
from unsculpt.decorrelate.preprocessing.preparation import PreprocessedData
from unsculpt.decorrelate.preprocessing.tie_breaking import TieBreaker
from unsculpt.decorrelate.regression.grid import ConditionGrid, GridLocation
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.transforms.base import ConditionalTransform
from unsculpt.decorrelate.transforms.displacement import DisplacementMaps
from unsculpt.decorrelate.transforms.inversion import invert_by_newton, invert_increasing
from unsculpt.decorrelate.transforms.source import SourceDistribution
from unsculpt.errors import FitError

GPU_CHUNK_SIZE = 2**20
# Vectorized kernels round their remainder elements differently, so chunks are padded to a multiple of this.
ROW_ALIGNMENT = 256
# More workers than this mostly wait for the interpreter lock.
MAX_WORKER_COUNT = 4
# PyTorch runs an operation on up to this many elements on a single thread.
TORCH_GRAIN_SIZE = 2**15


class Pipeline(StoredModule):
    """The whole fitted map: validation, tie breaking, encoding, the transform and decoding."""

    stored_type = "Pipeline"

    score_count: int
    score_validator: InputValidator
    condition_validator: InputValidator
    tie_breaker: TieBreaker | Format1TieBreaker
    encoder: ScoreEncoder
    grid: ConditionGrid
    transform: ConditionalTransform
    decoder: ScoreDecoder
    gap_validator: GapValidator | None
    replicas: DisplacementMaps | None  # each precedes `transform`
    source: SourceDistribution | None  # None before format 4

    @classmethod
    def from_preprocessed(
        cls, preprocessed: PreprocessedData, transform: ConditionalTransform, decoder: ScoreDecoder
    ) -> Self:
        """Combine the preprocessing modules with a method's result, in evaluation mode."""
        return cls(
            score_count=preprocessed.holdout.scores.shape[1],
            score_validator=preprocessed.score_validator,
            condition_validator=preprocessed.condition_validator,
            tie_breaker=preprocessed.tie_breaker,
            encoder=preprocessed.fit_data.encoder,
            grid=preprocessed.fit_data.grid,
            transform=transform,
            decoder=decoder,
            gap_validator=preprocessed.gap_validator,
            replicas=None,
            source=None,
        ).eval()

    @property
    def condition_count(self) -> int:
        """The number of conditions."""
        return len(self.grid.low)

    @property
    def uses_tie_key(self) -> bool:
        """Whether the fit had ties and a tie key."""
        return self.tie_breaker.uses_tie_key

    @property
    def chunk_size(self) -> int:
        """The number of rows that `apply_in_chunks` transforms at a time on the current device."""
        return GPU_CHUNK_SIZE if self.grid.low.is_cuda else self.transform.chunk_size

    def forward(
        self,
        scores: Tensor,
        conditions: Tensor,
        tie_keys: Tensor | None = None,
        replica_index: int | None = None,
    ) -> Tensor:
        """Map `scores` (K, N) at `conditions` (C, N) and `tie_keys` (1, N) to flat scores, in float64."""
        conditions, location, valid_mask = self.locate_conditions(conditions)
        valid_mask = valid_mask & self.validate_scores(scores)
        coordinates = self.encoder(self.tie_breaker(scores.where(valid_mask, 0.5), conditions, tie_keys))
        if replica_index is not None:
            assert self.replicas is not None
            coordinates = self.replicas(coordinates, location, replica_index)
        return self.decoder(self.transform(coordinates, location)).where(valid_mask, torch.nan)

    def invert(self, flat_scores: Tensor, conditions: Tensor, replica_index: int | None = None) -> Tensor:
        """Invert `forward`, except for its tie breaking."""
        _, location, valid_mask = self.locate_conditions(conditions)
        log_ratios = self.decoder.compute_log_ratios(flat_scores)
        finite_mask = log_ratios.isfinite().all(dim=0)
        outputs = log_ratios.where(finite_mask, 0)
        if self.decoder.is_multiclass and len(outputs) > 1 and not isinstance(self.decoder, RatioDecoder):
            coordinates = invert_by_newton(self._compute_flat_log_ratios, outputs, location)
        else:
            coordinates = self.transform.invert(outputs, location)
        solved_mask = coordinates.isfinite().all(dim=0) & finite_mask
        if replica_index is not None:
            assert self.replicas is not None
            displace = partial(self.replicas, map_index=replica_index)
            coordinates = invert_increasing(displace, coordinates.where(solved_mask, 0), location)
        # One score's map takes the ends of its range to those of the flat score.
        coordinates = coordinates.where(solved_mask, log_ratios if len(outputs) == 1 else torch.nan)
        return self.encoder.invert(coordinates, self.score_count).where(valid_mask, torch.nan)

    def validate_scores(self, scores: Tensor) -> Tensor:
        """Return the mask of the rows whose `scores` are valid, shape (N,)."""
        valid_mask: Tensor = self.score_validator(scores)
        if self.encoder.kind == "probability" and self.score_count > 1:
            valid_mask = valid_mask & compute_nonzero_mask(scores)
        return valid_mask

    def locate_conditions(self, conditions: Tensor) -> tuple[Tensor, GridLocation, Tensor]:
        """Return `conditions` with placeholders for invalid rows, their location, and the supported rows."""
        valid_mask = self.condition_validator(conditions)
        # NaN would give table indices that are out of bounds.
        conditions = conditions.where(valid_mask, self.grid.low)
        positions = self.grid.compute_positions(conditions)
        valid_mask = valid_mask & self.grid.contains_positions(positions)
        if self.gap_validator is not None:
            valid_mask = valid_mask & self.gap_validator(conditions, positions)
        return conditions, self.grid.locate_positions(positions), valid_mask

    def apply_in_chunks(
        self,
        scores: np.ndarray,
        conditions: np.ndarray,
        tie_keys: np.ndarray | None = None,
        replica_index: int | None = None,
    ) -> np.ndarray:
        """Map arrays of shape (rows, columns) to flat scores, with working memory independent of the rows."""
        inputs = [scores, conditions] if tie_keys is None else [scores, conditions, tie_keys]
        return self._map_chunks(partial(self, replica_index=replica_index), inputs)

    def invert_in_chunks(
        self, flat_scores: np.ndarray, conditions: np.ndarray, replica_index: int | None = None
    ) -> np.ndarray:
        """Invert `apply_in_chunks`."""
        return self._map_chunks(partial(self.invert, replica_index=replica_index), [flat_scores, conditions])

    def _compute_flat_log_ratios(self, coordinates: Tensor, location: GridLocation) -> Tensor:
        return self.decoder.compute_log_ratios(self.decoder(self.transform(coordinates, location)))

    def _map_chunks(self, function: Callable[..., Tensor], inputs: list[np.ndarray]) -> np.ndarray:
        device = self.grid.low.device
        results = np.empty(inputs[0].shape)

        def transform_chunk(rows: slice) -> None:
            columns = [_to_padded_columns(array[rows]).to(device) for array in inputs]
            output = torch.from_numpy(results[rows])
            output.copy_(function(*columns)[:, : len(output)].T)

        process_chunks(transform_chunk, len(results), self.chunk_size)
        return results


def transform_fit_data(transform: ConditionalTransform, data: FitData) -> FitData:
    """Return `data` with its coordinates mapped by `transform`; raise `FitError` if any is not finite."""
    grid, stream = data.grid, data.stream

    def transform_stream() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        assert stream is not None
        for coordinates, positions, weights in stream():
            location = grid.locate_positions(torch.from_numpy(positions))
            yield _transform_coordinates(transform, coordinates, location), positions, weights

    coordinates = _transform_coordinates(transform, data.coordinates, data.location)
    return data.with_coordinates(coordinates, transform_stream if stream else None)


def _transform_coordinates(
    transform: ConditionalTransform, coordinates: np.ndarray, location: GridLocation
) -> np.ndarray:
    transformed = np.empty_like(coordinates)

    def transform_chunk(rows: slice) -> None:
        transformed[:, rows] = transform(torch.from_numpy(coordinates[:, rows]), location[rows]).numpy()

    process_chunks(transform_chunk, transformed.shape[1], transform.chunk_size)
    if not np.isfinite(transformed).all():
        raise FitError("the fit diverged: the transformed scores have non-finite values")
    return transformed


def process_chunks(process_chunk: Callable[[slice], None], row_count: int, chunk_size: int) -> None:
    """Call `process_chunk` on each slice of `chunk_size` rows, without autograd.

    If a chunk is too small for PyTorch to parallelize its operations, the chunks run in parallel instead.
    """
    chunks = [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]
    process_chunk = torch.inference_mode()(process_chunk)
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, len(chunks), MAX_WORKER_COUNT if chunk_size <= TORCH_GRAIN_SIZE else 1)
    if worker_count <= 1:
        for chunk in chunks:
            process_chunk(chunk)
        return
    try:
        with ThreadPoolExecutor(
            worker_count, initializer=torch.set_num_threads, initargs=(thread_count // worker_count,)
        ) as pool:
            list(pool.map(process_chunk, chunks))
    finally:
        # The workers' setting has also become the default of threads that start later.
        torch.set_num_threads(thread_count)


def _to_padded_columns(rows: np.ndarray) -> Tensor:
    """Transpose `rows` to a float64 tensor, padded with zeros to a multiple of `ROW_ALIGNMENT` rows."""
    padding = -len(rows) % ROW_ALIGNMENT
    columns = np.zeros((rows.shape[1], len(rows) + padding))
    columns[:, : len(rows)] = rows.T
    return torch.from_numpy(columns)
