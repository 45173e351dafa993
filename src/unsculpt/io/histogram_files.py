"""ROOT files of one-dimensional weighted histograms."""

from collections.abc import Mapping
from pathlib import Path

import hist
import numpy as np
import uproot

from unsculpt.utils.atomic_write import write_atomically


def write_histograms(
    path: Path,
    histograms: Mapping[str, tuple[np.ndarray, np.ndarray]],
    value_range: tuple[float, float],
    axis_title: str,
) -> None:
    """Write a TH1D with equal-width bins for each pair of sums and sums of squares, at its key's path."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w+b") as stream,
        uproot.recreate(stream) as file,
    ):
        objects = {}
        for key, (sums, squared_sums) in histograms.items():
            axis = hist.axis.Regular(len(sums), *value_range, label=axis_title)
            objects[key] = hist.Hist(axis, storage=hist.storage.Weight())
            objects[key][...] = np.column_stack([sums, squared_sums])
        file.update(objects)
