"""A subsample of bounded size of each class, which depends on neither the chunk size nor the file order."""

from collections import Counter

import numpy as np

from unsculpt.datasets.row_blocks import RowBlock
from unsculpt.utils.options import OptionError

MAX_BACKGROUND_ROW_COUNT = 500_000
MAX_SIGNAL_ROW_COUNT = 200_000  # of each signal
MAX_SIGNAL_COUNT = 12
# The constants of the SplitMix64 generator.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MIXING_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def check_labels(distinct_labels: np.ndarray) -> None:
    """Raise `OptionError` unless the finite ones of `distinct_labels` are a few integers."""
    signal_labels = distinct_labels[np.isfinite(distinct_labels) & (distinct_labels != 0)]
    fractional_labels = signal_labels[signal_labels % 1 != 0]
    if len(fractional_labels):
        raise OptionError("label", f"must be an integer, with 0 for background, got {fractional_labels[0]:g}")
    if len(signal_labels) > MAX_SIGNAL_COUNT:
        raise OptionError(
            "label", f"must have at most {MAX_SIGNAL_COUNT} distinct nonzero values, got {len(signal_labels)}"
        )


def compute_row_keys(first_row_index: int, values: np.ndarray) -> np.ndarray:
    """Hash consecutive row indices of a file together with `values`, which distinguish the files."""
    row_indices = np.arange(first_row_index, first_row_index + len(values), dtype=np.uint64)
    keys = row_indices * _INCREMENT + values.astype(float).view(np.uint64)
    for shift, factor in _MIXING_STEPS:
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


class Subsampler:
    """The rows of each label that have the smallest keys; `expressions` name the columns that are kept.

    `max_background_count` replaces `MAX_BACKGROUND_ROW_COUNT`.
    """

    def __init__(self, expressions: list[str], max_background_count: int | None = None) -> None:
        self._max_background_count = max_background_count or MAX_BACKGROUND_ROW_COUNT
        self.row_counts: Counter[float] = Counter()  # by label, of all rows; infinity is any invalid label
        self._expressions = expressions
        self._max_keys: dict[float, np.uint64] = {}
        self._parts: list[tuple[RowBlock, np.ndarray, np.ndarray]] = []
        self._added_count = 0  # since the last pruning

    @property
    def is_complete(self) -> bool:
        """Whether the subsample holds every row."""
        return all(count <= self._get_max_row_count(label) for label, count in self.row_counts.items())

    def add_block(self, block: RowBlock, labels: np.ndarray, keys: np.ndarray) -> None:
        labels = np.where(np.isfinite(labels), labels, np.inf)
        distinct_labels, counts = np.unique(labels, return_counts=True)
        check_labels(np.union1d(distinct_labels, list(self.row_counts)))
        self.row_counts.update(dict(zip(distinct_labels.tolist(), counts.tolist(), strict=True)))
        self._parts.append(self._select_rows(block, labels, keys))
        self._added_count += self._parts[-1][0].row_count
        if self._added_count > MAX_SIGNAL_ROW_COUNT:
            self._prune_rows()

    def list_blocks(self) -> list[RowBlock]:
        """Return what remains of each block."""
        self._prune_rows()
        return [block for block, _, _ in self._parts]

    def _get_max_row_count(self, label: float) -> int:
        return MAX_SIGNAL_ROW_COUNT if label else self._max_background_count

    def _prune_rows(self) -> None:
        for label, row_count in self.row_counts.items():
            if row_count > (max_count := self._get_max_row_count(label)):
                label_keys = np.concatenate([keys[labels == label] for _, labels, keys in self._parts])
                self._max_keys[label] = np.partition(label_keys, max_count - 1)[max_count - 1]
        for index, part in enumerate(self._parts):
            self._parts[index] = self._select_rows(*part)
        self._added_count = 0

    def _select_rows(
        self, block: RowBlock, labels: np.ndarray, keys: np.ndarray
    ) -> tuple[RowBlock, np.ndarray, np.ndarray]:
        mask = np.ones(len(keys), bool)
        for label, max_key in self._max_keys.items():
            mask &= (labels != label) | (keys <= max_key)
        if mask.all():
            return block, labels, keys
        return block.select_rows(mask, [*self._expressions, *block.weight_factors]), labels[mask], keys[mask]
