"""The names of the histograms in the ROOT file, and of the parameters in the workspace."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unsculpt.errors import InputError

SIGNAL_STRENGTH = "mu"
TRANSFER_FACTOR = "transfer_factor"
BACKGROUND_SHAPE = "background_shape"
MAP_PREFIX = "map_"
OBSERVED_NAME = "data_obs"


class Nuisance(NamedTuple):
    """The indices of a pair of variations on the first axis of the templates; None for a missing one."""

    up_index: int | None
    down_index: int | None


def is_map_parameter(name: str) -> bool:
    return re.fullmatch(rf"{MAP_PREFIX}\d+", name) is not None


def pair_variations(names: Sequence[str]) -> dict[str, Nuisance]:
    """Return the nuisance parameter x of the variations named xUp and xDown."""
    indices = {name: index for index, name in enumerate(names, 1)}
    nuisances = {}
    for match in filter(None, (re.fullmatch("(.+)(Up|Down)", name) for name in names)):
        name = match[1]
        if name in (SIGNAL_STRENGTH, TRANSFER_FACTOR, BACKGROUND_SHAPE) or is_map_parameter(name):
            raise InputError(f"--vary {match[0]}: the workspace has another parameter {name!r}; rename it")
        nuisances[name] = Nuisance(indices.get(f"{name}Up"), indices.get(f"{name}Down"))
    return nuisances


def describe_unpaired_variations(names: Sequence[str]) -> list[str]:
    """Return a note for each variation that is not one of a pair."""
    notes = []
    nuisance_by_index = {index: pair for pair in pair_variations(names).values() for index in pair}
    for index, name in enumerate(names, 1):
        if index not in nuisance_by_index:
            notes.append(f"the variation {name} ends in neither Up nor Down, so it is not in the workspace")
        elif None in nuisance_by_index[index]:
            notes.append(f"the variation {name} has no partner, so the workspace mirrors it")
    return notes


def format_histogram_name(sample_name: str, variation_name: str | None = None) -> str:
    """Return a histogram's key, without the characters that ROOT reads as parts of a path."""
    name = re.sub("[/:;]|^$", "_", sample_name)
    return f"{name}_{variation_name}" if variation_name else name


def check_histogram_names(
    simulated_names: Sequence[str], data_names: Sequence[str], variation_names: Sequence[str]
) -> None:
    """Raise `InputError` if two histograms of a region would have the same name."""
    entries: list[tuple[str, str | None]] = [
        (sample, variation) for sample in simulated_names for variation in (None, *variation_names)
    ]
    # The only data sample is the sum of the data.
    if list(data_names) != [OBSERVED_NAME]:
        entries += [(sample, None) for sample in data_names]
    descriptions = {OBSERVED_NAME: "the sum of the data"}
    for sample, variation in entries:
        name = format_histogram_name(sample, variation)
        description = f"the sample {sample!r}" + (f" with the variation {variation}" if variation else "")
        if name in descriptions:
            raise InputError(
                f"{descriptions[name]} and {description} both give the histogram {name!r}; rename a sample"
            )
        descriptions[name] = description
