"""The config section `samples`: the user's jets with their constituents, by class."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from unsculpt.config.fields import Names
from unsculpt.core.jets import CLASSES
from unsculpt.decorrelate.options import MAX_SCORE_COUNT
from unsculpt.errors import InputError
from unsculpt.io.sources import expand_source
from unsculpt.utils.options import Options

# The name becomes part of a column's name and of file names.
ClassName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_]*$", max_length=40)]


class SampleConfig(Options):
    """The jets of one class. A list of files stands for `{files: [...]}`."""

    files: Names = Field(min_length=1)
    """Local files, globs and directories."""
    where: str | None = None
    """The jets of this class in those files; by default those that the layout's truth labels select."""

    @model_validator(mode="before")
    @classmethod
    def _wrap_files(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | cls) else {"files": value}

    def list_paths(self) -> list[Path]:
        """Return the files, with globs and directories expanded."""
        paths = []
        for pattern in self.files:
            for source in expand_source(pattern, split_parquet=True):
                if source.tree or not isinstance(source.location, Path):
                    raise InputError(f"samples must be local files without a tree name, got {source}")
                paths.append(source.location)
        return paths


def _validate_classes(samples: dict[str, SampleConfig]) -> dict[str, SampleConfig]:
    names = list(samples)
    if len(names) == 1 or len(names) > MAX_SCORE_COUNT:
        raise ValueError(f"must have 2 to {MAX_SCORE_COUNT} classes, background first, got {names}")
    if len(set(map(str.casefold, names))) < len(names):
        raise ValueError(f"the names must differ in more than their letter case, got {names}")
    if set(names) == set(CLASSES):
        # These have the labels of the simulated classes, which `sweights.signal_label` refers to.
        return {name: samples[name] for name in CLASSES}
    if CLASSES[0] in map(str.lower, names[1:]):
        raise ValueError(f"the background must be first, got {names}; if qcd is a signal, rename it")
    return samples


Samples = Annotated[dict[ClassName, SampleConfig], AfterValidator(_validate_classes)]


def check_sample_files(samples: Mapping[str, SampleConfig]) -> None:
    """Open every file, so that an invalid one raises `InputError` before any job starts."""
    # Imported here, so that only the main process of a run loads the file-format libraries.
    from unsculpt.datasets.constituents import check_jet_file
    from unsculpt.datasets.inputs import check_distinct_files

    selections_by_path: dict[Path, list[str]] = {}
    for sample in samples.values():
        paths = sample.list_paths()
        check_distinct_files(paths)
        for path in paths:
            selections_by_path.setdefault(path, []).extend(filter(None, [sample.where]))
    check_distinct_files(list(selections_by_path))
    for path, selections in selections_by_path.items():
        check_jet_file(path, selections)
