"""Reading and writing of each file format."""

import fcntl
from functools import partial

import awkward as ak
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import uproot
from helpers import read_expressions

from unsculpt import InputError
from unsculpt.io.files import open_table, write_chunks
from unsculpt.io.rows import iterate_rows, parse_expressions

FLAT_COLUMNS = {"mass": np.array([80.5, 91.0, 173.25]), "n": np.array([1, 2, 3], np.int32)}
JAGGED_COLUMNS = {"Jet.mass": ak.Array([[80.5, 91.0], [], [173.25]]), "weight": np.array([-2.0, 5, 3])}


def read_lists(path, *expressions, where=None, tree=None):
    return [column.tolist() for column in read_expressions(path, expressions, where, tree)]


def write_ttree(path, columns):
    with uproot.recreate(path) as file:
        file.mktree("t", columns)


def write_rntuple(path, columns):
    records = {"Jet": ak.zip({"mass": columns["Jet.mass"]})} if "Jet.mass" in columns else {}
    with uproot.recreate(path) as file:
        file.mkrntuple("t", records | {name: column for name, column in columns.items() if "." not in name})


def write_datasets(path, columns, group="", **options):
    with h5py.File(path, "w") as file:
        for name, column in columns.items():
            file.create_dataset(group + name, data=column, **options)


def write_compound_dataset(path, columns):
    write_datasets(path, {"jets": pd.DataFrame(columns).to_records(index=False)})


def write_pandas(path, columns, **options):
    pd.DataFrame(columns).to_hdf(path, **options)


WRITERS = {
    "ttree.root": write_ttree,
    "colon: name.root.1": write_ttree,
    "rntuple.root": write_rntuple,
    "plain.h5": write_datasets,
    "group.h5": partial(write_datasets, group="a/b/"),
    "half.h5": partial(write_datasets, dtype="f2"),
    "big-endian.h5": partial(write_datasets, dtype=">f8"),
    "lz4.h5": partial(write_datasets, **hdf5plugin.LZ4()),
    "compound.h5": write_compound_dataset,
    "fixed.h5": partial(write_pandas, key="df", complib="blosc", complevel=5),
    "table.h5": partial(write_pandas, key="table", format="table"),
    "indexed.h5": partial(write_pandas, key="t", format="table", data_columns=True),
    "a.parquet": lambda path, columns: ak.to_parquet(ak.Array(columns), path),
    "a.csv": lambda path, columns: pd.DataFrame(columns).to_csv(path),
}


def write_flat_table(directory, file_name):
    # uproot would parse a colon in the name.
    path = directory / file_name.replace(":", "").removesuffix(".1")
    WRITERS[file_name](path, FLAT_COLUMNS)
    return path.rename(directory / file_name)


@pytest.mark.parametrize("file_name", WRITERS)
def test_open_table_reads_flat_columns(file_name, tmp_path):
    path = write_flat_table(tmp_path, file_name)
    assert read_lists(path, "mass", "2 * n", where="n > 1") == [[91, 173.25], [4, 6]]
    with pytest.raises(InputError, match="no column 'mas'; did you mean 'mass'"):
        read_lists(path, "mas")


@pytest.mark.parametrize("file_name", [name for name in WRITERS if not name.endswith(".csv")])
def test_open_table_rejects_truncated_file(file_name, tmp_path):
    path = write_flat_table(tmp_path, file_name)
    path.write_bytes(path.read_bytes()[:250])
    with pytest.raises(InputError, match="cannot be read"):
        read_lists(path, "mass")


def test_open_table_selects_tree_and_cycle(tmp_path):
    path = tmp_path / "a.root"
    with uproot.recreate(path) as file:
        file["histogram"] = np.histogram([1, 2])
        for tree, value in (("one", 1.0), ("one", 2.0), ("directory/two", 3.0)):
            file.mktree(tree, {"x": np.array([value])})
    assert read_lists(path, "x", tree="one") == [[2]]
    assert read_lists(path, "x", tree="one;1") == [[1]]
    assert read_lists(path, "x", tree="directory/two") == [[3]]
    with pytest.raises(InputError, match=r"several trees \(one, directory/two\)"):
        read_lists(path, "x")


def test_open_table_skips_pickled_pandas_columns(tmp_path):
    with pytest.warns(pd.errors.PerformanceWarning):
        write_pandas(tmp_path / "a.h5", FLAT_COLUMNS | {"objects": [{1}, {2}, {3}]}, key="df")
    with open_table(tmp_path / "a.h5") as reader:
        assert set(reader.columns) == {"mass", "n"}


def test_open_table_reads_locked_hdf5_file(tmp_path):
    path = tmp_path / "jets.h5"
    write_datasets(path, {"mass": [80.0]})
    with path.open() as locked_file:
        fcntl.flock(locked_file, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="lock"):
            h5py.File(path)
        assert read_lists(path, "mass") == [[80]]


@pytest.mark.parametrize("file_name", ["ttree.root", "rntuple.root", "a.parquet"])
def test_iterate_rows_repeats_event_columns_for_each_jet(file_name, tmp_path):
    path = tmp_path / file_name
    WRITERS[file_name](path, JAGGED_COLUMNS)
    assert read_lists(path, "Jet.mass", "weight") == [[80.5, 91, 173.25], [-2, -2, 3]]
    np.testing.assert_array_equal(read_lists(path, "Jet.mass[1]"), [[91, np.nan, np.nan]])


def test_iterate_rows_rejects_lists_of_different_lengths(tmp_path):
    write_ttree(tmp_path / "a.root", JAGGED_COLUMNS | {"muon": ak.Array([[1.0], [2.0], [3.0]])})
    with pytest.raises(InputError, match="lists of different lengths"):
        read_lists(tmp_path / "a.root", "Jet.mass", "muon")


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("scalar[0]", r"takes no index, got \[0\]"),
        ("matrix[2]", "has only 2 items, got index 2"),
        ("tensor", "lists of lists"),
        ("string", "must be numeric"),
    ],
)
def test_iterate_rows_rejects_invalid_shape_or_type(expression, expected_message, tmp_path):
    columns = {"scalar": [1], "matrix": np.ones((1, 2)), "tensor": np.ones((1, 2, 2)), "string": [b"a"]}
    write_datasets(tmp_path / "a.h5", columns)
    with pytest.raises(InputError, match=expected_message):
        read_lists(tmp_path / "a.h5", expression)


@pytest.mark.parametrize("suffix", [".root", ".h5", ".parquet"])
@pytest.mark.parametrize("counts_by_chunk", [[[2, 0], [], [0], [1, 1]], [[0, 0]], [[]]])
def test_write_chunks_preserves_jagged_structure(suffix, counts_by_chunk, tmp_path):
    path = tmp_path / f"a{suffix}"
    with write_chunks(path, "Events") as append_rows:
        for counts in counts_by_chunk:
            append_rows({"a.b_flat": np.full(sum(counts), 0.25)}, np.array(counts, int))
    with open_table(path) as reader:
        (chunk,) = iterate_rows(reader, parse_expressions(reader, ["a.b_flat"]))
    expected_counts = np.concatenate(counts_by_chunk).astype(int)
    assert chunk.counts.tolist() == expected_counts.tolist()
    assert [column.tolist() for column in chunk.values.values()] == [[0.25] * expected_counts.sum()]


@pytest.mark.parametrize("file_name", ["a.csv", "a.csv.gz"])
def test_write_chunks_adds_entry_index_to_jagged_csv(file_name, tmp_path):
    with write_chunks(tmp_path / file_name) as append_rows:
        append_rows({"x": np.array([0.25, 0.5])}, np.array([2, 0]))
        append_rows({"x": np.array([0.75])}, np.array([1]))
    assert pd.read_csv(tmp_path / file_name).to_dict("list") == {"entry": [0, 0, 2], "x": [0.25, 0.5, 0.75]}


def test_write_chunks_preserves_existing_file_on_interrupt(tmp_path):
    (tmp_path / "a.h5").write_text("old")

    def write_and_interrupt():
        with write_chunks(tmp_path / "a.h5") as append_rows:
            append_rows(FLAT_COLUMNS, None)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
