"""The config section `tables`: the scores of the user's tagger."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, field_validator, model_validator

from unsculpt.config.fields import Names, to_tuple
from unsculpt.datasets.columns import STORED_CONDITIONS, Columns
from unsculpt.datasets.dataset_file import DATASET_SUFFIXES, Role, load_dataset_options
from unsculpt.datasets.file_groups import FileGroup
from unsculpt.datasets.inputs import (
    SampleSource,
    get_sample,
    list_sample_sources,
    resolve_inputs,
    select_samples,
)
from unsculpt.datasets.samples import Sample
from unsculpt.decorrelate.options import ScoreKind
from unsculpt.utils.options import Count

# The columns of the workflow's score tables, besides the scores.
RESERVED_COLUMNS = (*STORED_CONDITIONS, "label", "weight", "tie_key")


class TablesConfig(Columns):
    """Your tagger's scores, which replace the samples and the workflow's tagger."""

    files: Names = ()
    """Files, globs, directories or URLs with the background, and with signals if `label` is set."""
    dataset: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    """A dataset file instead of `files`; its samples give the roles, weights, labels and class names."""
    score_kind: ScoreKind = "probability"
    """The kind of the scores."""
    class_names: Names = ()
    """The name of each label, for the figures."""
    against: Names = ()
    """Further variables of these files in which the cuts must be flat."""
    unit: str | None = None
    """The unit of the mass and the pT, if the layout has none. `selection` is converted to MeV or TeV."""
    mass: str | None = None
    """The jet's mass, for `selection` and the templates; by default the first condition, or that in rho."""
    pt: str | None = None
    """The jet's pT, for `selection`; by default the second condition, or the pT column beside the mass."""
    eta: str | None = None
    """The jet's eta, for `selection`; by default the eta column beside the mass."""
    files_per_job: Count = 20
    """Maximum number of files that one job reads; a job has two thirds of that on average."""
    signal_files_per_job: Count = 1
    """The same for signal samples. With 1, adding a file reads no other file again."""
    friend_trees: bool = True
    """Whether to write each decorrelator's flat scores for every input file."""

    _accept_single_item = field_validator("scores", "conditions", mode="before")(to_tuple)

    @property
    def label_names(self) -> tuple[str, ...]:
        """`class_names`, or else the names of the dataset's classes."""
        if self.class_names or self.label or not self.dataset:
            return self.class_names
        return load_dataset_options(self.dataset).class_names

    @property
    def has_signal(self) -> bool:
        """Whether some rows can have a label other than 0."""
        return bool(self.label or (self.dataset and load_dataset_options(self.dataset).class_names[1:]))

    def list_sample_names(self, role: Role) -> list[str]:
        """Return the names of the dataset's samples that have `role`, without listing their files."""
        samples = load_dataset_options(self.dataset).samples if self.dataset else {}
        return [name for name, sample in samples.items() if sample.role == role]

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """The samples of the dataset by name; `files` form one background sample."""
        if not self.dataset:
            group = FileGroup(
                sample="files", role="background", tables=self.files, dataset_path=Path("tables.files")
            )
            return {group.sample: group.create_sample()}
        sources = resolve_inputs([self.dataset])
        select_samples(sources, ["background"])  # raises an error if there is none
        return {sample.name: sample for sample in filter(None, map(get_sample, sources))}

    def list_sources(self, roles: Collection[Role] | None = None) -> list[SampleSource]:
        """Return the tables of the samples that have one of `roles`; by default of all."""
        samples = (sample for sample in self.samples.values() if roles is None or sample.role in roles)
        return [source for sample in samples for source in list_sample_sources(sample)]

    def list_local_paths(self) -> tuple[Path, ...]:
        """Return the local files of all tables, and the dataset file."""
        sources = (source for sample in self.samples.values() for source in sample.sources)
        paths = [path for source in sources for path in source.list_local_paths()]
        return tuple(dict.fromkeys([*paths, *filter(None, [self.dataset])]))

    @model_validator(mode="after")
    def _validate_inputs(self) -> Self:
        if bool(self.files) == bool(self.dataset):
            raise ValueError(
                f"exactly one of files and dataset is required, got {'both' if self.files else 'neither'}"
            )
        if self.dataset and self.dataset.suffix.lower() not in DATASET_SUFFIXES:
            raise ValueError(f"dataset must end in {' or '.join(DATASET_SUFFIXES)}, got {self.dataset}")
        return self

    @model_validator(mode="after")
    def _validate_score_names(self) -> Self:
        for name in self.score_names:
            if not name.replace(".", "_").isidentifier() or name in RESERVED_COLUMNS:
                raise ValueError(
                    f"a score's name must be an identifier other than {', '.join(RESERVED_COLUMNS)}, "
                    f"got {name!r}; name it as NAME=EXPR"
                )
        return self
