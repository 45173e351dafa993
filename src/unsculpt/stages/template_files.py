"""The partial results of `unsculpt templates`, each from a group of files, and their storage.

They hold generator weights, so that they do not depend on the other files of a sample.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from unsculpt.search.cuts import Cut
from unsculpt.search.score_histogram import ScoreHistogram
from unsculpt.search.templates import SampleTemplates
from unsculpt.utils.atomic_write import write_atomically


@dataclass(frozen=True)
class PartialScores:
    """The discriminant of the background inside the mass range."""

    source_names: list[str]
    histograms: dict[str, ScoreHistogram]  # by sample

    def save(self, path: Path) -> None:
        arrays = {
            f"{key}_{index}": value
            for index, histogram in enumerate(self.histograms.values())
            for key, value in vars(histogram).items()
        }
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            np.savez(stream, source_names=self.source_names, sample_names=list(self.histograms), **arrays)

    @classmethod
    def load(cls, path: Path) -> "PartialScores":
        with np.load(path) as arrays:
            histograms = {
                name: ScoreHistogram(
                    arrays[f"maxima_{index}"],
                    arrays[f"weights_{index}"],
                    int(arrays[f"dropped_bit_count_{index}"]),
                )
                for index, name in enumerate(arrays["sample_names"].tolist())
            }
            return cls(arrays["source_names"].tolist(), histograms)


@dataclass(frozen=True)
class Cuts:
    cuts: list[Cut]  # one per rejection of the options


@dataclass(frozen=True)
class CutDescription:
    """A cut as users see it, with the properties of the model that the results report."""

    rejection: float
    discriminant: str
    direction: Literal[">", "<"]
    value: float
    mass_unit: str | None
    fit_selection: str | None
    is_map_of_data: bool


@dataclass(frozen=True)
class PartialTemplates:
    """The mass histograms at each working point."""

    source_names: list[str]
    descriptions: list[CutDescription]
    samples: dict[str, list[SampleTemplates]]  # each list is parallel to `descriptions`
