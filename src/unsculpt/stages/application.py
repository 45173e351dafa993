"""Apply a stored model to tables."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from unsculpt.datasets.columns import format_flat_name
from unsculpt.datasets.input_schema import InputSchema
from unsculpt.datasets.loader import evaluate_inputs, stream_scores
from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.datasets.variations import Variation
from unsculpt.decorrelate.loading import load
from unsculpt.errors import InputError
from unsculpt.io import outputs
from unsculpt.io.files import open_table
from unsculpt.io.formats.base import TableReader
from unsculpt.io.sources import Source
from unsculpt.stages.table_outputs import ApplySummary, write_results
from unsculpt.utils.options import Device


class FlatScoreModel:
    """A decorrelator as a `RowModel`: the flat scores, then those of each variation and of each replica."""

    output_kind = outputs.FLAT_SCORES

    def __init__(
        self,
        model_path: Path,
        device: Device,
        column_overrides: dict[str, Any],
        variations: Sequence[Variation],
        include_replicas: bool,
    ) -> None:
        self._decorrelator = load(model_path, device)
        self._schema = InputSchema.from_metadata(self._decorrelator.metadata, column_overrides)
        self._variations = variations
        self._replica_indices = range(self._decorrelator.replica_count if include_replicas else 0)
        if include_replicas and not self._replica_indices:
            raise InputError(
                f"--replicas requires a model with replicas; refit {model_path} with --replicas N"
            )
        suffixes = ["", *(f"_{variation.name}" for variation in variations)]
        suffixes += [f"_replica_{index}" for index in self._replica_indices]
        scores = self._schema.columns.scores
        self.column_names = [format_flat_name(score) + suffix for suffix in suffixes for score in scores]
        if len(set(self.column_names)) < len(self.column_names):
            raise InputError(f"two outputs have the same name in {self.column_names}; rename a variation")
        self.settings = [
            sha256(model_path.read_bytes()).hexdigest(),
            self._schema.columns.model_dump(mode="json"),
            [vars(variation) for variation in variations],
            include_replicas,
        ]

    def open_table(self, source: Source) -> closing[TableReader]:
        return open_table(source, self._schema.columns.tree, self._schema.fitted_tree)

    def iterate_results(self, reader: TableReader) -> Iterator[tuple[list[np.ndarray], int, RowBlock]]:
        schema = self._schema
        expressions = [expression for variation in self._variations for expression in variation.expressions]
        for scores, conditions, block in stream_scores(reader, schema, expressions):
            # The nominal key, so that a variation changes nothing but its columns.
            tie_keys = block.evaluate_unmasked(schema.columns.tie_key) if schema.columns.tie_key else None
            flat = self._decorrelator.transform(scores, conditions, tie_key=tie_keys)
            columns = list(flat.T)
            for variation in self._variations:
                varied_block = variation.vary_block(block, schema.columns.inputs, schema.sentinels)
                columns += list(
                    self._decorrelator.transform(*evaluate_inputs(varied_block, schema), tie_key=tie_keys).T
                )
            for index in self._replica_indices:
                columns += list(
                    self._decorrelator.transform(scores, conditions, tie_key=tie_keys, replica_index=index).T
                )
            yield columns, int(np.isnan(flat).any(axis=1).sum()), block


def apply_decorrelator(
    model_path: Path,
    sources: Sequence[Source],
    output_path: Path,
    device: Device,
    column_overrides: dict[str, Any] | None = None,
    force: bool = False,
    *,
    variations: Sequence[Variation] = (),
    include_replicas: bool = False,
    input_root: str | None = None,
    process_count: int = 1,
) -> ApplySummary:
    """Write the flat scores of every row, in bounded memory. `column_overrides` replace the model's."""
    load_model = partial(
        FlatScoreModel, model_path, device, column_overrides or {}, variations, include_replicas
    )
    return write_results(
        load_model,
        model_path,
        sources,
        output_path,
        input_root=input_root,
        process_count=process_count,
        force=force,
    )
