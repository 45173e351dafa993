"""The fitted map of `joint=False`: one independent one-score pipeline for each column."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.decorrelate.preprocessing.encoding import ScoreDecoder
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.transforms.pipeline import Pipeline


class SeparatePipelines(StoredModule):
    """Pipelines with the interface of one; an invalid score gives NaN in its own column only."""

    stored_type = "SeparatePipelines"

    pipelines: nn.ModuleList

    @property
    def score_count(self) -> int:
        return len(self.pipelines)

    @property
    def condition_count(self) -> int:
        return list_pipelines(self)[0].condition_count

    @property
    def decoder(self) -> ScoreDecoder:
        """The decoder of the first column, which equals those of the others."""
        return list_pipelines(self)[0].decoder

    @property
    def uses_tie_key(self) -> bool:
        return any(pipeline.uses_tie_key for pipeline in list_pipelines(self))

    def forward(self, scores: Tensor, conditions: Tensor, tie_keys: Tensor | None = None) -> Tensor:
        """See `Pipeline.forward`."""
        return torch.cat(
            [
                pipeline(scores[index : index + 1], conditions, tie_keys)
                for index, pipeline in enumerate(self.pipelines)
            ]
        )

    def apply_in_chunks(
        self,
        scores: np.ndarray,
        conditions: np.ndarray,
        tie_keys: np.ndarray | None = None,
        replica_index: int | None = None,
    ) -> np.ndarray:
        """See `Pipeline.apply_in_chunks`."""
        return self._map_columns(Pipeline.apply_in_chunks, scores, conditions, tie_keys, replica_index)

    def invert_in_chunks(
        self, flat_scores: np.ndarray, conditions: np.ndarray, replica_index: int | None = None
    ) -> np.ndarray:
        """See `Pipeline.invert_in_chunks`."""
        return self._map_columns(Pipeline.invert_in_chunks, flat_scores, conditions, replica_index)

    def _map_columns(
        self, method: Callable[..., np.ndarray], scores: np.ndarray, *arguments: Any
    ) -> np.ndarray:
        results = np.empty(scores.shape)
        for index, pipeline in enumerate(list_pipelines(self)):
            results[:, index] = method(pipeline, scores[:, index, None], *arguments)[:, 0]
        return results


FittedMap = Pipeline | SeparatePipelines


def list_pipelines(fitted_map: FittedMap) -> list[Pipeline]:
    """Return the pipelines that `fitted_map` consists of, in the order of their columns."""
    if isinstance(fitted_map, Pipeline):
        return [fitted_map]
    return cast(list[Pipeline], list(fitted_map.pipelines))
