"""The inputs of a command: its file arguments or its dataset file, resolved to tables with their friends."""

import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from unsculpt.datasets.dataset_file import DATASET_SUFFIXES, Role, load_dataset_options
from unsculpt.datasets.samples import Sample
from unsculpt.errors import InputError
from unsculpt.io.formats import strip_table_suffix
from unsculpt.io.locations import Location, Url, is_directory, parse_location
from unsculpt.io.sources import Source, TableSource, expand_source, list_table_files, to_table_source

SIMULATED_ROLES: tuple[Role, ...] = ("background", "signal")


@dataclass(frozen=True, kw_only=True)
class SampleSource(TableSource):
    """A table of one sample of a dataset."""

    sample: Sample

    def list_local_paths(self) -> list[Path]:
        return [*super().list_local_paths(), self.sample.dataset_path]


def get_sample(source: Source) -> Sample | None:
    """Return the sample of `source`, or None if it is not from a dataset file."""
    return source.sample if isinstance(source, SampleSource) else None


def resolve_inputs(
    names: Sequence[str | Path], friend_groups: Sequence[Sequence[str]] = ()
) -> list[TableSource]:
    """Return the tables of `names`: files, globs, directories and URLs, or else one dataset file.

    Each of `friend_groups` names one friend per table, or a directory that mirrors the tables' paths.
    """
    dataset_names = [str(name) for name in names if str(name).lower().endswith(DATASET_SUFFIXES)]
    if not dataset_names:
        sources = [source for name in names for source in expand_source(str(name))]
        check_distinct_files(sources)
        return _attach_friends(sources, friend_groups)
    if len(names) > 1:
        raise InputError(
            f"the dataset file {dataset_names[0]} must be the only input, got {len(names)} inputs"
        )
    location = parse_location(dataset_names[0])
    if isinstance(location, Url):
        raise InputError(f"the dataset file must be a local file, got {location}")
    return _resolve_dataset(location, friend_groups)


def _resolve_dataset(path: Path, friend_groups: Sequence[Sequence[str]]) -> list[TableSource]:
    dataset = load_dataset_options(path)
    sources: list[TableSource] = []
    slices = {}
    for name, options in dataset.samples.items():
        start = len(sources)
        try:
            for pattern in options.files:
                matches = expand_source(pattern, path.parent, split_parquet=True)
                sources += [replace(source, default_tree=dataset.tree) for source in matches]
        except InputError as error:
            raise InputError(f"{path}, sample {name!r}: {error}") from None
        slices[name] = slice(start, len(sources))
    check_distinct_files(sources)
    sources = _attach_friends(sources, friend_groups)
    samples = [Sample(name, dataset, path, tuple(sources[indices])) for name, indices in slices.items()]
    return [source for sample in samples for source in list_sample_sources(sample)]


def list_sample_sources(sample: Sample) -> list[SampleSource]:
    """Return the tables of `sample`, each of which refers to it."""
    return [SampleSource(**vars(source), sample=sample) for source in sample.sources]


def select_samples(sources: Sequence[Source], roles: Collection[Role] | None = None) -> list[Source]:
    """Return the tables whose sample has one of `roles`; tables without a sample are all returned.

    By default these are the data if the dataset has any, else the simulation: never their sum.
    """
    samples = [get_sample(source) for source in sources]
    if roles is None:
        roles = ("data",) if any(sample and sample.role == "data" for sample in samples) else SIMULATED_ROLES
    selected = [
        source for source, sample in zip(sources, samples, strict=True) if not sample or sample.role in roles
    ]
    if not selected and samples and samples[0]:
        raise InputError(f"{samples[0].dataset_path} has no sample with the role {' or '.join(roles)}")
    return selected


def get_file_identity(location: Location) -> Hashable:
    """Return a value that is equal for all names and links of one file."""
    if isinstance(location, Url):
        return location
    if not location.exists():
        raise InputError(f"{location}: no such file")
    status = location.stat()
    # Some network file systems report no inode numbers.
    return (status.st_dev, status.st_ino) if status.st_ino else location.resolve()


def check_distinct_files(sources: Sequence[Source]) -> None:
    """Raise `InputError` if two of `sources` are the same tree of the same file, or if one is missing."""
    first_locations: dict[Hashable, Location] = {}
    for source in map(to_table_source, sources):
        for location in source.list_files():
            key = (get_file_identity(location), source.select_tree(None))
            if key in first_locations:
                alias = "" if first_locations[key] == location else f", also as {first_locations[key]}"
                raise InputError(f"{location} is listed twice{alias}")
            first_locations[key] = location


def find_common_directory(sources: Sequence[Source]) -> PurePosixPath:
    """Return the absolute path of the innermost directory that contains all tables."""
    locations = (to_table_source(source).location for source in sources)
    return PurePosixPath(os.path.commonpath([_get_absolute_path(location).parent for location in locations]))


def get_relative_paths(sources: Sequence[Source], root: str | None = None) -> list[PurePosixPath]:
    """Return the path of each table relative to `root`, which defaults to their common directory."""
    locations = [to_table_source(source).location for source in sources]
    paths = [_get_absolute_path(location) for location in locations]
    root_path = find_common_directory(sources) if root is None else _get_absolute_path(parse_location(root))
    for location, path in zip(locations, paths, strict=True):
        if root_path not in path.parents:
            raise InputError(f"the input {location} is not inside --input-root {root}")
    return [path.relative_to(root_path) for path in paths]


def _get_absolute_path(location: Location) -> PurePosixPath:
    # Links are not resolved, so that the result mirrors the names that the user gave.
    path = f"/{str(location.path).lstrip('/')}" if isinstance(location, Url) else location.absolute()
    return PurePosixPath(os.path.normpath(path))


def _attach_friends(sources: list[TableSource], friend_groups: Sequence[Sequence[str]]) -> list[TableSource]:
    groups = [_resolve_friends(sources, names) for names in friend_groups]
    return [
        replace(source, friends=tuple(group[index] for group in groups))
        for index, source in enumerate(sources)
    ]


def _resolve_friends(sources: list[TableSource], names: Sequence[str]) -> list[TableSource]:
    directory = parse_location(names[0])
    if len(names) == 1 and len(sources) > 1 and is_directory(directory):
        return _find_mirrored_friends(sources, directory)
    friends = [friend for name in names for friend in expand_source(name)]
    if len(friends) != len(sources):
        raise InputError(f"--friend takes one file per input, got {len(friends)} for {len(sources)} inputs")
    check_distinct_files(friends)
    return friends


def _find_mirrored_friends(sources: list[TableSource], directory: Location) -> list[TableSource]:
    """Pair by relative path, in any format; the order of a listing need not be that of the inputs."""
    files = [TableSource(file) for file in list_table_files(directory)]
    files_by_stem: dict[str, list[TableSource]] = {}
    for file, path in zip(files, get_relative_paths(files, str(directory)), strict=True):
        files_by_stem.setdefault(strip_table_suffix(str(path)), []).append(file)
    friends = []
    for source, path in zip(sources, get_relative_paths(sources), strict=True):
        candidates = files_by_stem.get(strip_table_suffix(str(path)), [])
        matches = [file for file in candidates if file.location.name == path.name] or candidates
        if len(matches) != 1:
            raise InputError(
                f"--friend {directory} must contain one friend of {source}, at {path}; got {len(matches)}"
            )
        friends += matches
    return friends
