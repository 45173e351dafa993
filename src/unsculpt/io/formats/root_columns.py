"""The columns of a TTree or an RNTuple: full paths of sub-branches, members of records, and four-vectors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

import awkward as ak
import numpy as np
import uproot

# The stored members of TLorentzVector and of ROOT::Math::LorentzVector, by the `vector` library's names.
FOUR_VECTOR_MEMBERS = (
    {"px": "fP.fX", "py": "fP.fY", "pz": "fP.fZ", "energy": "fE"},
    *(
        {coordinate: f"fCoordinates.{member}" for coordinate, member in members.items()}
        for members in (
            {"px": "fX", "py": "fY", "pz": "fZ", "energy": "fT"},
            {"px": "fX", "py": "fY", "pz": "fZ", "mass": "fM"},
            {"pt": "fPt", "eta": "fEta", "phi": "fPhi", "energy": "fE"},
            {"pt": "fPt", "eta": "fEta", "phi": "fPhi", "mass": "fM"},
        )
    ),
)
FOUR_VECTOR_PROPERTIES = ("pt", "eta", "phi", "mass", "energy")
VECTOR_CLASS_PATTERN = re.compile(r"LorentzVector|TVector[23]")


@dataclass(frozen=True)
class StoredColumn:
    """A branch or a field, or the member at `member_path` of its records."""

    key: str
    member_path: tuple[str, ...] = ()


@dataclass(frozen=True)
class FourVectorColumn:
    """A property of a four-vector, computed from the columns of its coordinates."""

    property_name: str
    coordinate_columns: dict[str, str]


class RootTable:
    """One TTree or RNTuple, with a dotted name for each of its columns."""

    def __init__(self, table: Any) -> None:
        self.entry_count = int(table.num_entries)
        self.type_names: dict[str, str] = {}
        self.aliases: dict[str, list[str]] = {}
        self._columns: dict[str, StoredColumn | FourVectorColumn] = {}
        if isinstance(table, uproot.TTree):
            self._branches: Any = {}
            for name, branch in _iterate_innermost_branches(table.branches, ()):
                self._add_branch(name, branch)
        else:
            self._branches = table
            for key, type_name in _find_rntuple_fields(table.field_records).items():
                # A field name cannot contain a dot, so ATLAS writes JetsAuxDyn.pt as JetsAuxDyn:pt.
                name = re.sub(r"(Aux|AuxDyn):\.?(?=\w)", r"\1.", key)
                self._add_column(name, StoredColumn(key), type_name, [key])
        self._add_four_vectors()

    def read_columns(self, names: Sequence[str], entries: slice) -> dict[str, Any]:
        """Return the columns `names` for `entries`, reading each branch once."""
        arrays: dict[str, Any] = {}
        return {name: self._read_column(name, entries, arrays) for name in names}

    def _read_column(self, name: str, entries: slice, arrays: dict[str, Any]) -> Any:
        column = self._columns[name]
        if isinstance(column, FourVectorColumn):
            import vector

            # Double precision, because the mass is a small difference of large squares.
            coordinates = {
                coordinate: ak.values_astype(self._read_column(member, entries, arrays), np.float64)
                for coordinate, member in column.coordinate_columns.items()
            }
            with np.errstate(all="ignore"):
                return getattr(vector.zip(coordinates), column.property_name)
        if column.key not in arrays:
            branch = self._branches[column.key]
            # uproot converts a leaf list that contains arrays only to NumPy.
            library = "np" if column.member_path and _get_leaf_list_dtype(branch) is not None else "ak"
            arrays[column.key] = branch.array(
                entry_start=entries.start, entry_stop=entries.stop, library=library
            )
        return reduce(getitem, column.member_path, arrays[column.key])

    def _add_column(
        self, name: str, column: StoredColumn | FourVectorColumn, type_name: str, aliases: Sequence[str] = ()
    ) -> None:
        if name in self._columns:
            return
        self._columns[name] = column
        self.type_names[name] = type_name
        for alias in set(aliases) - {name}:
            self.aliases.setdefault(alias, []).append(name)

    def _add_branch(self, name: str, branch: Any) -> None:
        self._branches.setdefault(name, branch)
        is_leaf_list = len(branch.member("fLeaves")) > 1
        members = []
        if is_leaf_list or VECTOR_CLASS_PATTERN.search(branch.typename):
            members = _list_record_members(branch)
        for member_path, type_name in members:
            aliases = [".".join((branch.name, *member_path)), *(member_path if is_leaf_list else ())]
            self._add_column(
                ".".join((name, *member_path)), StoredColumn(name, member_path), type_name, aliases
            )
        if not members:
            uproot_path = branch.object_path.partition(":")[2] if not branch.top_level else name
            self._add_column(name, StoredColumn(name), branch.typename, [branch.name, uproot_path])

    def _add_four_vectors(self) -> None:
        for members in FOUR_VECTOR_MEMBERS:
            suffix = f".{members['px' if 'px' in members else 'pt']}"
            for prefix in [name.removesuffix(suffix) for name in self._columns if name.endswith(suffix)]:
                coordinate_columns = {
                    coordinate: f"{prefix}.{member}" for coordinate, member in members.items()
                }
                if all(column in self._columns for column in coordinate_columns.values()):
                    for property_name in FOUR_VECTOR_PROPERTIES:
                        column = FourVectorColumn(property_name, coordinate_columns)
                        self._add_column(f"{prefix}.{property_name}", column, "computed")


def _iterate_innermost_branches(
    branches: Sequence[Any], ancestors: tuple[tuple[str, str], ...]
) -> Iterator[tuple[str, Any]]:
    """Yield the branches without sub-branches, by full name. `ancestors` holds stored and full names.

    ROOT starts the name of a sub-branch with that of an ancestor in some cases, and not in others.
    """
    for branch in branches:
        branch_name = branch.name.rstrip(".") if branch.branches else branch.name
        full_name = f"{ancestors[-1][1]}.{branch_name}" if ancestors else branch_name
        for ancestor_name, ancestor_full_name in ancestors:
            if branch_name.startswith(f"{ancestor_name}.") or (
                "." in branch_name and branch_name == ancestor_name
            ):
                full_name = ancestor_full_name + branch_name.removeprefix(ancestor_name)
                break
        if branch.branches:
            yield from _iterate_innermost_branches(branch.branches, (*ancestors, (branch_name, full_name)))
        else:
            yield full_name, branch


def _get_leaf_list_dtype(branch: Any) -> np.dtype | None:
    interpretation = branch.interpretation
    is_leaf_list = type(interpretation) is uproot.AsDtype and interpretation.to_dtype.names
    return interpretation.to_dtype if is_leaf_list else None


def _list_record_members(branch: Any) -> list[tuple[tuple[str, ...], str]]:
    """Return the path and the type of each member of the branch's records; none if uproot cannot read it."""
    if (dtype := _get_leaf_list_dtype(branch)) is not None:
        return [((name,), dtype[name].base.name + "[]" * dtype[name].ndim) for name in dtype.names or ()]
    try:
        form = branch.interpretation.awkward_form(branch.file)
    except Exception:  # uproot raises several classes, and the other branches must stay readable.
        return []
    return [(path, type_name) for path, type_name in _iterate_form_members(form, (), "") if path]


def _iterate_form_members(
    form: Any, path: tuple[str, ...], suffix: str
) -> Iterator[tuple[tuple[str, ...], str]]:
    if form.is_record:
        for field, content in zip(form.fields, form.contents, strict=True):
            # uproot's own fields, such as @fBits, start with @.
            if not field.startswith("@"):
                yield from _iterate_form_members(content, (*path, field), suffix)
    elif form.is_numpy:
        yield path, form.primitive + suffix + "[]" * len(form.inner_shape)
    elif hasattr(form, "content"):
        yield from _iterate_form_members(form.content, path, suffix + "[]" * form.is_list)


def _find_rntuple_fields(field_records: Sequence[Any]) -> dict[str, str]:
    """Return the type of each innermost field by dotted name. uproot's listing takes seconds for NanoAOD."""
    field_names: list[str] = []
    columns: dict[str, str] = {}
    for field_index, record in enumerate(field_records):
        is_top_level = record.parent_field_id == field_index
        parent_name = "" if is_top_level else field_names[record.parent_field_id]
        # The items of a list are a field named _0.
        name = ".".join(
            component for component in (parent_name, record.field_name) if component not in ("", "_0")
        )
        field_names.append(name)
        if name != parent_name:
            columns.pop(parent_name, None)
            columns[name] = record.type_name
    # Converted NanoAOD lists every field a second time, under its collection.
    return {name: type_name for name, type_name in columns.items() if not name.startswith("_collection")}
