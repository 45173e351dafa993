"""Groups of one sample's files, which separate jobs read.

A group depends on neither the order nor the number of the other files, so that a new file changes one group.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from unsculpt.datasets.dataset_file import DatasetOptions, Role, SampleOptions
from unsculpt.datasets.inputs import SampleSource, list_sample_sources
from unsculpt.datasets.samples import Sample
from unsculpt.io.sources import TableSource, expand_source
from unsculpt.utils.options import Options

NAME_DIGEST_LENGTH = 10
MAX_SAMPLE_NAME_LENGTH = 40


class FileGroup(Options):
    """Some tables of one sample, and all else that reading them depends on; not their normalization."""

    sample: str
    role: Role
    tables: tuple[str, ...]
    tree: str | None = None
    weight: str | None = None
    dataset_path: Path  # for messages

    def list_tables(self) -> list[TableSource]:
        """Return the tables without their sample."""
        sources = (source for name in self.tables for source in expand_source(name))
        return [TableSource(source.location, source.tree, self.tree) for source in sources]

    def create_sample(self, luminosity: float = 1.0, **normalization: float | None) -> Sample:
        """Return the tables as a sample; `normalization` holds fields of `SampleOptions`."""
        options = SampleOptions(files=self.tables, role=self.role, **normalization)
        dataset = DatasetOptions(
            samples={self.sample: options}, tree=self.tree, weight=self.weight, luminosity=luminosity
        )
        return Sample(self.sample, dataset, self.dataset_path, tuple(self.list_tables()))

    def list_sources(self) -> list[SampleSource]:
        """Return the tables, which have the generator weights."""
        return list_sample_sources(self.create_sample())


def plan_file_groups(sample: Sample, max_file_count: int) -> dict[str, FileGroup]:
    """Partition the files of `sample` by the hashes of their names, and return the groups by name.

    The files are in the order of their hashes, whatever `max_file_count` is. The trees of one file stay
    together, because they share its sum of weights.
    """
    tables_by_hash: dict[int, list[TableSource]] = {}
    for source in sample.sources:
        location = source.location
        # Relative, so that the order of the rows does not change when the dataset is moved.
        name = (
            os.path.relpath(location, sample.dataset_path.parent) if isinstance(location, Path) else location
        )
        tables_by_hash.setdefault(int.from_bytes(sha256(os.fsencode(str(name))).digest()), []).append(source)
    prefix = re.sub(r"\W+", "_", sample.name, flags=re.ASCII)[:MAX_SAMPLE_NAME_LENGTH]
    groups = {}
    for hashes in _split_by_leading_bits(sorted(tables_by_hash), max_file_count):
        digest = sha256(repr(hashes).encode()).hexdigest()[:NAME_DIGEST_LENGTH]
        groups[f"{prefix}_{digest}"] = FileGroup(
            sample=sample.name,
            role=sample.role,
            tables=tuple(str(source) for key in hashes for source in tables_by_hash[key]),
            tree=sample.dataset.tree,
            weight=sample.weight,
            dataset_path=sample.dataset_path,
        )
    return groups


def _split_by_leading_bits(hashes: Sequence[int], max_count: int) -> Iterator[Sequence[int]]:
    """Split the sorted `hashes` at their first differing bit, until no part has more than `max_count`."""
    if len(hashes) <= max_count:
        yield hashes
        return
    bit_index = (hashes[0] ^ hashes[-1]).bit_length() - 1
    split_index = sum(not key >> bit_index & 1 for key in hashes)
    yield from _split_by_leading_bits(hashes[:split_index], max_count)
    yield from _split_by_leading_bits(hashes[split_index:], max_count)


class Normalization(Options):
    """The keys of a dataset file that scale the generator weights, by sample."""

    luminosity: float = 1.0
    cross_sections: Mapping[str, float | None] = {}
    sums_of_weights: Mapping[str, float | None] = {}

    def create_sample(self, groups: Sequence[FileGroup], measured_sum: float) -> Sample:
        """Return the sample that consists of `groups`, whose generator weights sum to `measured_sum`."""
        group = groups[0].model_copy(
            update={"tables": tuple(name for part in groups for name in part.tables)}
        )
        cross_section = self.cross_sections.get(group.sample)
        # Without a positive sum, the sample reads its files to tell an empty one from an invalid one.
        total = self.sums_of_weights.get(group.sample) or (measured_sum if measured_sum > 0 else None)
        return group.create_sample(
            self.luminosity, cross_section=cross_section, sum_of_weights=total if cross_section else None
        )
