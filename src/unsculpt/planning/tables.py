"""The groups of files, the selection and the friend trees of a run that starts from the user's tables."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

from unsculpt.config.schema import Config
from unsculpt.datasets.columns import STORED_CONDITIONS, Columns, format_check_column
from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.file_groups import FileGroup, Normalization, plan_file_groups
from unsculpt.datasets.inputs import find_common_directory
from unsculpt.datasets.kinematics import Kinematic, find_kinematics
from unsculpt.datasets.output_paths import plan_output_paths
from unsculpt.errors import InputError
from unsculpt.io.expressions import split_name
from unsculpt.utils.options import OptionError

# By key of `Selection`: its variable, and its cut on an expression with a limit.
SELECTION_CUTS = {
    "min_mass": ("mass", "{} > {!r}"),
    "max_mass": ("mass", "{} < {!r}"),
    "min_pt": ("pt", "{} > {!r}"),
    "max_abs_eta": ("eta", "abs({}) < {!r}"),
}
FACTORS_FROM_GEV: dict[str | None, float] = {"MeV": 1000, "TeV": 0.001}


class MergedTable(NamedTuple):
    """One of the workflow's score tables: the split of the groups that it joins, and their roles."""

    split: str
    roles: tuple[Role, ...]


MERGED_TABLES = {
    "fit": MergedTable("fit", ("background",)),
    "test": MergedTable("test", ("background", "signal")),
    "data_fit": MergedTable("fit", ("data",)),
    "data_test": MergedTable("test", ("data", "signal")),
}


class TablePlan:
    """The jobs on the files of `config.tables`. Every attribute reads the file system on its first use."""

    def __init__(self, config: Config) -> None:
        assert config.tables
        self.config = config
        self.tables = config.tables

    @cached_property
    def groups(self) -> dict[str, FileGroup]:
        """The groups of all samples, by name."""
        groups: dict[str, FileGroup] = {}
        for sample in self.tables.samples.values():
            is_signal = sample.role == "signal"
            file_count = self.tables.signal_files_per_job if is_signal else self.tables.files_per_job
            groups |= plan_file_groups(sample, file_count)
        return groups

    def select_groups(self, roles: Collection[Role]) -> list[str]:
        """Return the names of the groups that have one of `roles`."""
        return [name for name, group in self.groups.items() if group.role in roles]

    def list_local_paths(self, group_name: str) -> tuple[Path, ...]:
        """Return the local files of a group. An edit of the dataset file must not rerun its jobs."""
        sources = self.groups[group_name].list_tables()
        return tuple(dict.fromkeys(path for source in sources for path in source.list_local_paths()))

    @cached_property
    def _kinematics(self) -> dict[str, Kinematic]:
        specified = self.tables.model_dump(include={"mass", "pt", "eta"}, exclude_none=True)
        return find_kinematics(self.tables.list_sources(["background"]), self.tables, specified)

    def get_kinematic(self, name: str, requiring_key: str) -> Kinematic:
        """Return "mass", "pt" or "eta"; raise an `OptionError` for `requiring_key` if it is unknown."""
        if name not in self._kinematics:
            raise OptionError(
                requiring_key, f"requires the jet's {name}, which has no known column; set tables.{name}"
            )
        kinematic = self._kinematics[name]
        return kinematic._replace(unit=None if name == "eta" else kinematic.unit or self.tables.unit)

    @property
    def is_first_condition_mass(self) -> bool:
        mass = self._kinematics.get("mass")
        return mass is not None and mass.expression == self.tables.condition_expressions[0]

    @cached_property
    def where(self) -> str | None:
        """`tables.where`, and the keys of `selection` that were set; its defaults suit simulated jets."""
        selection = self.config.selection
        cuts = []
        for key, (name, template) in SELECTION_CUTS.items():
            if key in selection.model_fields_set:
                _, operand, unit = self.get_kinematic(name, f"selection.{key}")
                limit = getattr(selection, key) * FACTORS_FROM_GEV.get(unit, 1)
                cuts.append(template.format(operand, limit))
        if not cuts:
            return self.tables.where
        return " and ".join([f"({self.tables.where})", *cuts] if self.tables.where else cuts)

    @cached_property
    def against(self) -> list[str]:
        """`tables.against`, and the searched or blinded variables, in which the cuts must be flat too."""
        entries = [item.blind_on for item in (self.config.decorrelators or {}).values() if item.blind_on]
        if self.config.pseudo_data or self.config.template_options:
            entries.append(self.mass_expression)
        expressions = [split_name(entry)[1] for entry in entries]
        return [
            *self.tables.against,
            *(item for item in expressions if item not in self.tables.condition_expressions),
        ]

    def find_stored_column(self, entry: str) -> str:
        """Return the column of the score tables that holds a condition or an item of `against`."""
        expression = split_name(entry)[1]
        conditions = self.tables.condition_expressions
        if expression in conditions:
            return STORED_CONDITIONS[conditions.index(expression)]
        # The mass that rho implies is stored first, under its own name.
        is_implied = (
            "implied_mass" in self._kinematics and self._kinematics["implied_mass"].expression == expression
        )
        names = [
            name for name, other in map(split_name, self.against) if other == expression and not is_implied
        ]
        return format_check_column(names[0] if names else expression)

    @property
    def mass_expression(self) -> str:
        return self.get_kinematic("mass", "sweights" if self.config.pseudo_data else "templates").expression

    @property
    def mass_column(self) -> str:
        """The column of the score tables that holds the mass."""
        return self.find_stored_column(self.mass_expression)

    def get_columns(self, role: Role) -> dict[str, Any]:
        """Return the fields of `Columns` for the files of `role`; data have neither weights nor labels."""
        fields = self.tables.model_dump(mode="json", include=set(Columns.model_fields))
        return fields | {"where": self.where} | ({"weight": None, "label": None} if role == "data" else {})

    def get_template_fields(self, where: str | None) -> dict[str, Any]:
        """Return the fields of `TemplateOptions` for the user's files, with `where` as a further cut."""
        selection = f"({self.where}) and ({where})" if self.where and where else self.where or where
        return {"mass": self.mass_expression, "where": selection} | self.tables.model_dump(
            include={"weight", "tree"}
        )

    def needs_sum_of_weights(self, group_name: str) -> bool:
        options = self.tables.samples[self.groups[group_name].sample].options
        return bool(options.cross_section and not options.sum_of_weights)

    def get_normalization(self, roles: Collection[Role]) -> Normalization:
        """Return the normalization of the samples that have one of `roles`."""
        samples = {name: sample for name, sample in self.tables.samples.items() if sample.role in roles}
        return Normalization(
            luminosity=next(iter(self.tables.samples.values())).dataset.luminosity,
            cross_sections={name: sample.options.cross_section for name, sample in samples.items()},
            sums_of_weights={name: sample.options.sum_of_weights for name, sample in samples.items()},
        )

    def get_labels(self, roles: Collection[Role]) -> dict[str, int]:
        """Return the label of each sample that has one of `roles`, unless a column holds the labels."""
        samples = {} if self.tables.label else self.tables.samples
        return {name: sample.label for name, sample in samples.items() if sample.role in roles}

    @cached_property
    def input_root(self) -> str:
        """The directory that the friend trees mirror, as for `unsculpt apply`."""
        # Relative, so that moving the working directory with its inputs reruns nothing.
        return os.path.relpath(find_common_directory(self.tables.list_sources()))

    @cached_property
    def friend_paths(self) -> dict[str, list[Path]]:
        """The relative path of the friend tree of each table, by group; empty if there are none."""
        if not self.tables.friend_trees:
            return {}
        sources = self.tables.list_sources()
        try:
            paths = dict(zip(map(str, sources), plan_output_paths(sources, Path()), strict=True))
        except InputError as error:
            raise OptionError("tables.friend_trees", f"{error}; set it to false") from None
        return {name: [paths[table] for table in group.tables] for name, group in self.groups.items()}

    def check_files(self) -> None:
        """Open every file, so that an invalid one raises `InputError` before any job starts."""
        # Imported here, so that only the main process of a run loads the file-format libraries.
        from unsculpt.datasets.loader import check_tables, list_score_expressions

        for role in get_args(Role):
            columns = Columns.from_mapping(self.get_columns(role))
            expressions = list_score_expressions(columns, self.against)
            sources = self.tables.list_sources([role])
            check_tables(sources, [*expressions, columns.where], columns.tree, weight=columns.weight)
