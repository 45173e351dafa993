"""The increasing maps that formats 1 and 2 store. New fits give a `QuantileTransform`."""

import numpy as np
from torch import Tensor

from unsculpt.decorrelate.transforms.tabulated import TabulatedMap


class MonotoneMap(TabulatedMap):
    """A map that is linear between standardized `quantiles`, which it takes to `outputs`."""

    stored_type = "MonotoneMap"

    quantiles: Tensor  # (dimensions, nodes, levels)
    outputs: Tensor  # (dimensions, levels)

    def __post_init__(self) -> None:
        quantiles = self.quantiles.numpy()

        def compute_outputs(index: int, inputs: np.ndarray) -> np.ndarray:
            outputs = self.outputs[index].numpy()
            return np.array(
                [np.interp(*node, outputs) for node in zip(inputs, quantiles[index], strict=True)]
            )

        self.tabulate_function(quantiles[..., [0, -1]], compute_outputs)
