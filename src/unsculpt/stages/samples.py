"""Simulate or split the jets of a run."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unsculpt.core.jets import Selection
from unsculpt.core.splits import SPLITS, SplitOptions, assign_splits
from unsculpt.datasets.constituents import read_jets
from unsculpt.datasets.truth_labels import find_class_selection, read_jet_mask
from unsculpt.datasets.units import ColumnScale, check_same_unit, sample_magnitudes
from unsculpt.errors import InputError
from unsculpt.io.files import write_chunks
from unsculpt.io.hdf5_tables import Table, take_rows
from unsculpt.simulate.options import PhysicsOptions
from unsculpt.utils.progress import create_progress_bar

logger = logging.getLogger(__name__)


def simulate_jets(
    output_path: Path,
    jet_class: str,
    jet_count: int,
    shard_index: int,
    seed: int,
    selection: Selection,
    physics: PhysicsOptions,
) -> None:
    """Write one shard: in the JetClass layout if `output_path` ends in .root, else in the RODEM layout."""
    # Imported here, so that the other stages of this module load neither Pythia, FastJet nor uproot.
    from unsculpt.io.jet_writers import write_jetclass, write_rodem
    from unsculpt.simulate.shard import simulate_shard

    jets = simulate_shard(jet_class, jet_count, shard_index, seed, selection, physics)
    write_jets = write_jetclass if output_path.suffix == ".root" else write_rodem
    write_jets(output_path, jets)


class JetClassFiles(NamedTuple):
    """The files of one class, and the expression that replaces their truth labels."""

    name: str
    paths: Sequence[Path]
    where: str | None = None


def split_samples(
    classes: Sequence[JetClassFiles],
    split_paths: Sequence[Path],
    seed: int,
    selection: Selection,
    options: SplitOptions,
) -> None:
    """Write the selected jets to disjoint splits. `classes` are by label, and `split_paths` as `SPLITS`."""
    paths = list(dict.fromkeys(path for jet_class in classes for path in jet_class.paths))
    jet_counts = np.zeros((len(classes), len(SPLITS)), int)
    pt_scales = []
    with ExitStack() as stack, create_progress_bar("split", len(paths), "files") as progress_bar:
        writers = [stack.enter_context(write_chunks(path)) for path in split_paths]
        for file_index, path in enumerate(paths):
            class_masks = _read_class_masks(path, classes)
            read_count = selected_count = 0
            for jets in read_jets(path):
                if read_count == 0:
                    pt_scales.append(ColumnScale.from_magnitudes(str(path), None, sample_magnitudes(jets.pt)))
                entries = read_count + np.arange(len(jets))
                table: Table = jets.to_columns() | {
                    "file": np.full(len(jets), file_index, np.int32),
                    "entry": entries,
                }
                for label, class_mask in class_masks.items():
                    selected_mask = selection.compute_mask(jets)
                    if class_mask is not None:
                        selected_mask &= class_mask[entries]
                    table["label"] = np.full(len(jets), label, np.int8)
                    split_indices = assign_splits(jets, label, classes[label].name, options, seed)
                    for split_index, append_rows in enumerate(writers):
                        append_rows(take_rows(table, selected_mask & (split_indices == split_index)), None)
                    jet_counts[label] += np.bincount(split_indices[selected_mask], minlength=len(SPLITS))
                    selected_count += selected_mask.sum()
                read_count += len(jets)
            logger.info(
                "file %d, %s: %d of %d jets are selected", file_index, path, selected_count, read_count
            )
            progress_bar.update()
        _check_split_sizes(classes, jet_counts)
        check_same_unit("jet pT", pt_scales)


def _read_class_masks(path: Path, classes: Sequence[JetClassFiles]) -> dict[int, np.ndarray | None]:
    """Return, by the label of each class that lists `path`, the mask of its jets; None for all jets."""
    masks: dict[int, np.ndarray | None] = {}
    for label, (name, paths, where) in enumerate(classes):
        if path not in paths:
            continue
        class_selection = where or find_class_selection(path, name, label)
        mask = read_jet_mask(path, class_selection) if class_selection else None
        for other_label, other_mask in masks.items():
            if mask is None or other_mask is None or (mask & other_mask).any():
                raise InputError(
                    f"{path}: the classes {classes[other_label].name} and {name} select the same jets; "
                    f"list the file once, or separate them with samples.{name}.where"
                )
        if mask is not None and not mask.all():
            message = "%s: %d of %d jets are in the class %s, by %r"
            logger.warning(message, path, mask.sum(), len(mask), name, class_selection)
        masks[label] = mask
    return masks


def _check_split_sizes(classes: Sequence[JetClassFiles], jet_counts: np.ndarray) -> None:
    for label, (name, _, _) in enumerate(classes):
        for split, count in zip(SPLITS, jet_counts[label], strict=True):
            if count == 0 and (label == 0 or split != "fit"):
                raise InputError(
                    f"{jet_counts[label].sum()} {name} jets pass the selection, which leaves none for the "
                    f"{split} split; check `selection`, that the files are in GeV, and their truth labels, "
                    f"which samples.{name}.where replaces"
                )
