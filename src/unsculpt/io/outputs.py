"""Checks of output paths: a command replaces only a file of the kind that it writes."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from unsculpt.errors import InputError
from unsculpt.io.files import open_table
from unsculpt.io.sources import Source, to_table_source
from unsculpt.serialization.container import read_model_kind
from unsculpt.serialization.exports import is_decorrelator_export
from unsculpt.utils.atomic_write import remove_temporary_files

TABLE_SUFFIXES = (".root", ".h5", ".hdf5", ".parquet", ".csv", ".csv.gz")
MATPLOTLIB_SIGNATURES = (b"%PDF-1.4\n%\xac\xdc \xab\xba\n", b"tEXtSoftware\x00Matplotlib")
REPORT_SIGNATURE = b'<h2 id="provenance">'


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that a command writes."""

    description: str
    suffixes: tuple[str, ...]  # empty if any name is valid
    matches: Callable[[Path], bool]  # may raise any exception for a file of another kind


def check_output(path: Path, kind: OutputKind, input_paths: Iterable[Source], force: bool) -> None:
    """Raise `InputError` unless a file of `kind` may be written to `path`; call it before any work.

    `force` permits replacing a file of another kind, but never one of `input_paths`. On success the
    temporary files of an interrupted earlier run are removed.
    """
    local_paths = (other for source in input_paths for other in to_table_source(source).list_local_paths())
    if path.exists() and any(other.exists() and path.samefile(other) for other in local_paths):
        raise InputError(f"the output {path} is one of the inputs, which are never overwritten")
    if path.exists() and not path.is_file():
        raise InputError(f"the output {path} is {'a directory' if path.is_dir() else 'not a regular file'}")
    if kind.suffixes and not path.name.lower().endswith(kind.suffixes):
        raise InputError(f"the output {path} must end in one of {', '.join(kind.suffixes)}")
    for parent in path.parents:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"cannot write {path}: {parent} is not a directory")
    if not force and not _is_replaceable(path, kind):
        raise InputError(
            f"the output {path} exists and is not {kind.description}; "
            "choose another name, or pass --force to replace it"
        )
    remove_temporary_files(path)


def _is_replaceable(path: Path, kind: OutputKind) -> bool:
    # An empty file, such as mktemp creates, holds nothing to lose.
    if not path.exists() or path.stat().st_size == 0:
        return True
    try:
        return kind.matches(path)
    except Exception:  # The file can be anything, and the format libraries have no common exception class.
        return False


def _is_result_table(path: Path, column_pattern: str, copied_names: Collection[str] = ()) -> bool:
    with open_table(path) as reader:
        if reader.has_other_objects():
            return False
        columns = set(reader.columns)
    results = set(filter(re.compile(column_pattern).fullmatch, columns))
    if not results:
        return False
    results.update(copied_names)
    # The writers add these to jagged results.
    index_columns = {"entry"} if ".csv" in path.name.lower() else {f"n{name}" for name in results}
    return columns <= results | index_columns


def build_sweights_kind(copied_names: Collection[str]) -> OutputKind:
    """Return the kind of a table of sWeights that may also hold the input columns `copied_names`."""
    description = f"a table of sWeights {'and the columns of --keep' if copied_names else 'alone'}"
    matches = partial(_is_result_table, column_pattern=r"sweight_.+", copied_names=copied_names)
    return OutputKind(description, TABLE_SUFFIXES, matches)


def build_columns_kind(names: Collection[str]) -> OutputKind:
    """Return the kind of a table that has no columns but `names`."""
    matches = partial(_is_result_table, column_pattern="|".join(map(re.escape, names)))
    return OutputKind(f"a table of {', '.join(names)} alone", TABLE_SUFFIXES, matches)


def _load_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _is_template_file(path: Path) -> bool:
    import uproot  # slow to import, and most commands do not need it

    with path.open("rb") as stream, uproot.open(stream) as file:
        class_names = file.classnames(cycle=False)
    return "pass/data_obs" in class_names and all(
        re.fullmatch("pass|fail", key) or (re.match("(pass|fail)/", key) and class_name == "TH1D")
        for key, class_name in class_names.items()
    )


def _is_workspace(path: Path) -> bool:
    workspace = _load_json(path)
    names = [item["name"] for item in (*workspace["channels"], *workspace["measurements"])]
    return names == ["pass", "fail", "search"]


def _is_figure(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(128)
    return any(signature in start for signature in MATPLOTLIB_SIGNATURES)


MODEL = OutputKind("a decorrelator model", (), lambda path: read_model_kind(path) == "decorrelator")
FLAT_SCORES = OutputKind(
    "a table of flat scores alone",
    TABLE_SUFFIXES,
    partial(_is_result_table, column_pattern=r".*_flat(_\w+)?"),
)
MASS_FIT = OutputKind("a mass fit", (".json",), lambda path: _load_json(path)["kind"] == "mass fit")
EXPORT = OutputKind("an exported decorrelator", (".onnx", ".json", ".json.gz"), is_decorrelator_export)
FIGURE = OutputKind("a Matplotlib figure", (".pdf", ".png"), _is_figure)
METRICS = OutputKind(
    "the metrics of unsculpt evaluate", (".json",), lambda path: "ideal_inverse_jsd" in _load_json(path)
)
TEMPLATES = OutputKind("the histograms of unsculpt templates", (".root",), _is_template_file)
WORKSPACE = OutputKind("a workspace of unsculpt templates", (".json",), _is_workspace)
LIMITS = OutputKind(
    "the limits of unsculpt templates", (".json",), lambda path: "map_parameter_count" in _load_json(path)
)
REPORT = OutputKind("an unsculpt report", (".html",), lambda path: REPORT_SIGNATURE in path.read_bytes())
