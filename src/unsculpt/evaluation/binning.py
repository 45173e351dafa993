"""The bins of the variables and of the classes, which the histograms of all scores share."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from unsculpt.evaluation.sample import EvaluationSample
from unsculpt.evaluation.scoring import ScoredJets
from unsculpt.metrics.verdict import FlatnessTest
from unsculpt.metrics.weight_sums import find_bin_indices


class Axis(NamedTuple):
    """One variable in bins of equal width, or in those of the flatness test."""

    variable: str
    kind: Literal["uniform", "test"]


@dataclass(frozen=True)
class BinnedJets:
    """The indices of N jets, each of shape (N,)."""

    weights: np.ndarray
    # Twice the index of the class, plus 1 for an unscored jet. The background is class 0.
    group_indices: np.ndarray
    # The number of bins stands for a missing value, and for every jet outside the scored background.
    background_indices: dict[Axis, np.ndarray]
    signal_rows: np.ndarray  # the indices of the signal jets
    signal_mass_indices: np.ndarray  # of those jets


class Binning:
    """The axes of `sample`, and its flatness test for `discriminant_count` discriminants."""

    def __init__(self, sample: EvaluationSample, discriminant_count: int) -> None:
        variables = {name: values[sample.background_mask] for name, values in sample.jets.variables.items()}
        variables[sample.mass_name] = variables[sample.mass_name].clip(*sample.mass_edges[[0, -1]])
        window = sample.blind_window
        self.flatness_test = FlatnessTest(
            variables,
            sample.jets.weights[sample.background_mask],
            sample.tested_rejections,
            discriminant_count,
            {window.variable: (window.low + window.high) / 2} if window else None,
        )
        self.inner_edges = {Axis(name, "uniform"): edges[1:-1] for name, edges in sample.edges.items()}
        self.inner_edges |= {
            Axis(item.name, "test"): item.inner_edges for item in self.flatness_test.variables
        }
        self.mass_axis = Axis(sample.mass_name, "uniform")
        self.signal_labels = sample.signal_labels

    @property
    def group_count(self) -> int:
        return 2 * (1 + len(self.signal_labels))

    def count_bins(self, axis: Axis) -> int:
        return len(self.inner_edges[axis]) + 1

    def find_indices(
        self, axis: Axis, jets: ScoredJets, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return find_bin_indices(self.inner_edges[axis], jets.variables[axis.variable][rows])

    def bin_jets(self, jets: ScoredJets) -> BinnedJets:
        # A signal whose weights have no positive sum gets an index beyond the last group.
        group_indices = np.where(jets.labels == 0, 0, self.group_count)
        for index, label in enumerate(self.signal_labels.values(), 1):
            group_indices[jets.labels == label] = 2 * index
        group_indices += ~jets.scored_mask
        background_indices = {}
        for axis in self.inner_edges:
            indices = self.find_indices(axis, jets)
            indices[group_indices > 0] = self.count_bins(axis)
            background_indices[axis] = indices.astype(np.int16)
        signal_rows = np.flatnonzero((group_indices >= 2) & (group_indices < self.group_count))
        signal_mass_indices = self.find_indices(self.mass_axis, jets, signal_rows)
        return BinnedJets(jets.weights, group_indices, background_indices, signal_rows, signal_mass_indices)
