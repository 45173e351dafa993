"""Compact forms of a map's tables, which keep the ONNX file of one score below 5 MB."""

import numpy as np
import torch
from torch import Tensor, nn

from unsculpt.decorrelate.transforms.composite import WhitenedNetworkTransform
from unsculpt.decorrelate.transforms.tabulated import TabulatedMap

MAX_CODE = 2**15 - 1
# The logarithm needs positive increments; this fraction of a column's largest one is negligible.
MIN_RELATIVE_INCREMENT = 1e-12


class CompressedMap(nn.Module):
    """A `TabulatedMap` that stores the logarithm of each increment of its table in 16 bits.

    The decoded table is increasing, and differs by about 1e-4 of an increment. It depends on no input, so
    a runtime's constant folding computes it once, when the file is loaded.
    """

    first_values: Tensor
    log_centers: Tensor
    log_steps: Tensor
    codes: Tensor

    def __init__(self, tabulated_map: TabulatedMap) -> None:
        super().__init__()
        self.tabulated_map = tabulated_map
        table = tabulated_map.table[0].numpy()
        increments = np.diff(table)
        min_increments = MIN_RELATIVE_INCREMENT * increments.max(axis=0) + np.finfo(float).tiny
        logarithms = np.log(np.maximum(increments, min_increments))
        low, high = logarithms.min(axis=0), logarithms.max(axis=0)
        centers, steps = (low + high) / 2, (high - low + 1e-6) / (2 * MAX_CODE)
        codes = np.empty(increments.shape, np.int16)
        decoded = table[:, 0].copy()
        for index, (center, step) in enumerate(zip(centers, steps, strict=True)):
            # Each increment starts from the decoded value, so the rounding errors do not accumulate.
            logarithm = np.log(np.maximum(table[:, index + 1] - decoded, min_increments[index]))
            codes[:, index] = np.round((logarithm - center) / step).clip(-MAX_CODE, MAX_CODE)
            decoded += np.exp(center + step * codes[:, index])
        arrays = {"first_values": table[:, :1], "log_centers": centers, "log_steps": steps, "codes": codes}
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, *inputs: object) -> Tensor:
        increments = (self.log_centers + self.log_steps * self.codes.double()).exp()
        self.tabulated_map.table = torch.cat([self.first_values, increments], dim=1).cumsum(dim=1)[None]
        return self.tabulated_map(*inputs)


def compress_tables(module: nn.Module) -> None:
    """Replace each `TabulatedMap` of one float64 coordinate inside `module` by a `CompressedMap`."""
    for name, child in module.named_children():
        if isinstance(child, TabulatedMap) and len(child.table) == 1 and child.table.dtype == torch.float64:
            setattr(module, name, CompressedMap(child))
        else:
            compress_tables(child)


def fold_coefficients(transform: WhitenedNetworkTransform) -> None:
    """Multiply the spline basis by the network's coefficients in advance, if that gives a smaller table."""
    parameters = transform.network.get_spline_coefficients()
    output_counts = list(map(len, parameters))
    if sum(output_counts) < transform.basis.shape[1]:
        transform.basis = transform.basis @ torch.cat(parameters).detach().T
        selections = torch.eye(sum(output_counts), dtype=transform.basis.dtype).split(output_counts)
        for parameter, selection in zip(parameters, selections, strict=True):
            parameter.data = selection.clone()
