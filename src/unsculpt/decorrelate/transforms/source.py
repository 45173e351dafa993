"""The conditional distribution of the fitted jets, which a model stores so that it can be a `base_model`."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from unsculpt.decorrelate.regression.node_quantiles import NodeQuantiles
from unsculpt.decorrelate.stored_module import StoredModule
from unsculpt.decorrelate.transforms.quantile import stack_knots, unstack_quantiles


class SourceDistribution(StoredModule):
    """The `NodeQuantiles` of each input coordinate, on the nodes of `ConditionGrid.locate_coarse_nodes`."""

    stored_type = "SourceDistribution"

    knots: Tensor  # (dimensions, 2, knots)
    quantiles: Tensor  # (dimensions, nodes, levels)
    levels: Tensor  # (dimensions, levels)

    @classmethod
    def create(cls, sources: Sequence[NodeQuantiles]) -> Self:
        return cls(
            stack_knots([source.normal_score_map for source in sources]),
            torch.tensor(np.array([source.quantiles for source in sources]), dtype=torch.float32),
            torch.tensor(np.array([source.levels for source in sources])),
        )

    def list_quantiles(self) -> list[NodeQuantiles]:
        """Invert `create`; the module must be on the CPU."""
        return unstack_quantiles(self.knots, self.quantiles, self.levels)
