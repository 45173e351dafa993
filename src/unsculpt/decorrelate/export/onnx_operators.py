"""Replacements, active while a map is traced, for operators that ONNX or onnxruntime 1.10 lacks."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Below this, two terms of a Taylor series are exact in double precision and the closed form is not.
SERIES_THRESHOLD = 1e-6


def _compute_expm1(x: Tensor) -> Tensor:
    return torch.where(x.abs() < SERIES_THRESHOLD, x + x * x / 2, x.exp() - 1)


def _compute_log_sigmoid(x: Tensor) -> Tensor:
    tail = (-x.abs()).exp()
    return x.clamp(max=0) - torch.where(tail < SERIES_THRESHOLD, tail - tail * tail / 2, (1 + tail).log())


def _compute_sigmoid(x: Tensor) -> Tensor:
    """Avoid the runtime's sigmoid, an approximation that is constant in the far tails."""
    return 1 / (1 + (-x).exp())


def _search_sorted(edges: Tensor, values: Tensor, right: bool) -> Tensor:
    """Count the `edges` at or below each finite value by bisection, which is the result for `right=True`."""
    edge_count = int(edges.shape[1])
    bit_count = edge_count.bit_length()
    padded = torch.cat([edges, edges.new_full((len(edges), 2**bit_count - edge_count), torch.inf)], dim=1)
    counts = torch.zeros_like(values, dtype=torch.long)
    for step in (2**bit for bit in reversed(range(bit_count))):
        counts = counts + step * (values >= padded.gather(1, counts + (step - 1))).long()
    return counts


def _compute_floor(x: Tensor) -> Tensor:
    """Round down non-negative `x`."""
    return x - x.fmod(1)


def _multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    """Avoid MatMul for float64: older runtimes fuse it with adjacent operators into a float32-only kernel."""
    return (left[:, :, None] * right).sum(dim=1) if left.dtype == torch.float64 else left.matmul(right)


def _sample_grid(tables: Tensor, grid: Tensor, **_: Any) -> Tensor:
    """Interpolate with one gather, as `grid_sample` does with border padding and aligned corners."""
    batch_size, channel_count, *shape = map(int, tables.shape)
    # Of the first corner of each row's cell, and of all corners relative to that.
    indices = torch.arange(batch_size * channel_count).reshape(batch_size, channel_count, 1) * math.prod(
        shape
    )
    corner_offsets = np.array(0)
    fractions_by_axis = []
    for axis, size in enumerate(shape):
        if size > 1:
            # The last coordinate of `grid` is the first axis.
            coordinates = grid[..., len(shape) - 1 - axis].reshape(batch_size, 1, -1)
            fractional_indices = ((coordinates + 1) / 2).clamp(0, 1) * (size - 1)
            below = fractional_indices.clamp(max=size - 1.5).long()
            stride = math.prod(shape[axis + 1 :])
            indices = indices + below * stride
            corner_offsets = np.add.outer(corner_offsets, [0, stride])
            fractions_by_axis.append(fractional_indices - below.to(grid.dtype))
    values = tables.reshape(-1)[indices + torch.from_numpy(corner_offsets[..., None, None, None])]
    for fractions in fractions_by_axis:
        values = values[0] + fractions * (values[1] - values[0])
    return values


def _split_tensor(source: Tensor, sizes: int | list[int], dim: int = 0) -> list[Tensor]:
    """Avoid Split, which onnxruntime 1.10 lacks for float64."""
    length = int(source.shape[dim])
    edges = [*range(0, length, sizes), length] if isinstance(sizes, int) else [0, *accumulate(sizes)]
    return [source.narrow(dim, start, stop - start) for start, stop in pairwise(edges)]


def _list_slices(source: Tensor, dim: int = 0) -> list[Tensor]:
    return [source.select(dim, index) for index in range(int(source.shape[dim]))]


def _is_empty_selection(index: Any) -> bool:
    """Detect an empty index tensor, which nflows uses for one coordinate and older runtimes reject."""
    return isinstance(index, tuple) and any(isinstance(item, Tensor) and len(item) == 0 for item in index)


def _get_item(source: Tensor, index: Any) -> Tensor:
    return source[:, :0] if _is_empty_selection(index) else source[index]


def _set_item(target: Tensor, index: Any, values: Tensor) -> None:
    if isinstance(index, tuple) and index[0] is Ellipsis and isinstance(index[-1], int):
        # ScatterND of onnxruntime 1.10 rejects negative indices.
        index = (*index[:-1], index[-1] % int(target.shape[-1]))
    if isinstance(index, Tensor) and index.dtype == torch.bool and isinstance(values, Tensor):
        # The trace of an assignment would treat `values` as a scalar if one traced row were selected.
        target.masked_scatter_(index, values)
    elif not _is_empty_selection(index):
        target[index] = values


def _round_to_float32(x: Tensor) -> Tensor:
    """Keep onnxruntime 1.10 from removing this cast together with one back to float64."""
    return -(-x).to(torch.float32)


OPERATOR_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    Tensor.matmul: _multiply_matrices,
    Tensor.__matmul__: _multiply_matrices,
    Tensor.__getitem__: _get_item,
    Tensor.__setitem__: _set_item,
    Tensor.expm1: _compute_expm1,
    torch.nn.functional.logsigmoid: _compute_log_sigmoid,
    Tensor.sigmoid: _compute_sigmoid,
    torch.searchsorted: _search_sorted,
    Tensor.split: _split_tensor,
    Tensor.unbind: _list_slices,
    Tensor.float: _round_to_float32,
    Tensor.floor: _compute_floor,
    torch.nn.functional.grid_sample: _sample_grid,
}


class PortableOperators(TorchFunctionMode):
    """A context in which `OPERATOR_REPLACEMENTS` apply."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return OPERATOR_REPLACEMENTS.get(function, function)(*args, **(kwargs or {}))
