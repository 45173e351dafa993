"""Names of tables: trees, colons, directories, URLs and friends; and columns of text."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot

from unsculpt import InputError
from unsculpt.datasets.inputs import resolve_inputs
from unsculpt.datasets.loader import load_rows
from unsculpt.io.files import open_table, write_chunks
from unsculpt.io.formats import csv
from unsculpt.io.rows import iterate_rows, parse_expressions

SUFFIXES = [".root", ".h5", ".parquet", ".csv", ".csv.gz"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_columns(name, counts=None, tree=None, **columns):
    with write_chunks(Path(name), tree) as append_rows:
        append_rows({key: np.array(values, float) for key, values in columns.items()}, counts)


def read_column(names, expression, *friend_groups, where=None):
    rows = load_rows(resolve_inputs(names.split(), friend_groups), [expression], where)
    return rows.evaluate_unmasked(expression).tolist()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_colon_in_file_name_is_no_tree_or_scheme(suffix):
    write_columns(f"mc20:DAOD.1{suffix}", x=[1, 2])
    assert read_column(f"mc20:DAOD.1{suffix}", "x") == [1, 2]
    assert read_column("mc20:*", "x") == [1, 2]


def test_tree_follows_last_colon():
    with Path("user.a:b.root.1").open("w+b") as stream, uproot.recreate(stream) as file:
        file.mktree("Events", {"x": np.array([1.0])})
        file.mktree("directory/other", {"x": np.array([2.0])})
    assert read_column("user.a:b.root.1:directory/other user.a:*.root.1:Events", "x") == [2, 1]
    with pytest.raises(InputError, match="listed twice"):
        read_column("user.a:b.root.1 user.a:b.root.1:Events", "x")


def test_parquet_directory_is_one_table_with_partition_columns():
    write_columns("jets/year=2017/era=B/part.10.parquet", x=[3])
    write_columns("jets/year=2017/era=B/part.2.parquet", x=[1, 2])
    write_columns("jets/year=2017/era=A/part.0.parquet", x=[])
    write_columns("jets/year=2018/era=C/part.0.parquet", x=[4])
    write_columns("jets/_temporary/part.0.parquet", x=[5])
    Path("jets/_SUCCESS").touch()
    Path("jets/README.txt").touch()
    write_columns("friend.h5", y=[10, 20, 30, 40])
    assert read_column("jets", "x + y", ["friend.h5"]) == [11, 22, 33, 44]
    assert read_column("jets", "year", where="era == 'B'") == [2017] * 3
    with pytest.raises(InputError, match="listed twice"):
        read_column("jets jets/year=2018/era=C/part.0.parquet", "x")
    Path("jets/year=2018/era=C/part.0.parquet").write_text("truncated")
    with pytest.raises(InputError, match=r"era=C/part.0.parquet cannot be read"):
        read_column("jets", "x")


class RequestHandler(SimpleHTTPRequestHandler):
    """The standard handler, which ignores range requests."""

    def log_message(self, *arguments):
        pass


class RangeRequestHandler(RequestHandler):
    def do_GET(self):
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not match:
            return super().do_GET()
        content = Path(self.translate_path(self.path)).read_bytes()
        start = int(match[1])
        body = content[start : int(match[2]) + 1]
        self.server.range_byte_count += len(body)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(params=[RequestHandler, RangeRequestHandler])
def server(request, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(request.param, directory=tmp_path.parent)) as server:
        server.range_byte_count = 0
        # The name of the test's directory is unique, unlike the port, and downloads are cached by URL.
        server.url = f"http://127.0.0.1:{server.server_port}/{tmp_path.name}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_urls_are_read_in_each_format(server):
    for index, suffix in enumerate(SUFFIXES):
        write_columns(f"data/{index}{suffix}", x=[index, 0.5])
        assert read_column(f"{server.url}/data/{index}{suffix}?download=1", "x") == [index, 0.5]
    expected = [0, 0.5, 1, 0.5, 2, 0.5, 3, 0.5, 4, 0.5]
    assert read_column(f"{server.url}/data/", "x") == expected
    assert read_column(f"{server.url}/data/*.root:tree", "x") == [0, 0.5]
    with pytest.raises(InputError, match=r"missing.root cannot be opened \(404"):
        read_column(f"{server.url}/missing.root", "x")


@pytest.mark.parametrize("server", [RangeRequestHandler], indirect=True)
def test_remote_root_file_is_read_by_branch(server):
    write_columns("a.root", **{f"x{index}": np.arange(10_000) for index in range(20)})
    assert read_column(f"{server.url}/a.root", "x3") == list(range(10_000))
    assert 80_000 < server.range_byte_count < Path("a.root").stat().st_size / 5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_friend_is_aligned_across_chunks(suffix, monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 64)
    write_columns("main.parquet", x=np.arange(100))
    write_columns(f"friend{suffix}", y=1000 * np.arange(100))
    with open_table(resolve_inputs(["main.parquet"], [[f"friend{suffix}"]])[0]) as reader:
        (total,) = parse_expressions(reader, ["x + y"])
        sums = [total(chunk.values, len(chunk)) for chunk in iterate_rows(reader, [total], chunk_size=7)]
    np.testing.assert_array_equal(np.concatenate(sums), 1001 * np.arange(100))

    write_columns(f"friend{suffix}", y=np.arange(99))
    with pytest.raises(InputError, match=r"friend\..* has 99 entries, but main.parquet has 100"):
        read_column("main.parquet", "x", [f"friend{suffix}"])


def test_friend_must_have_the_same_jets():
    write_columns("main.root", np.array([2, 1]), "Events", x=[1, 2, 3])
    write_columns("same.root", np.array([2, 1]), "Friends", y=[10, 20, 30])
    write_columns("other.root", np.array([1, 2]), y=[10, 20, 30])
    assert read_column("main.root", "x + y", ["same.root"]) == [11, 22, 33]
    with pytest.raises(InputError, match="lists of different lengths"):
        read_column("main.root", "x + y", ["other.root"])


def test_column_in_table_and_friend_must_be_equal_or_qualified():
    write_columns("main.root", mass=[1, np.nan], score=[3, 4])
    write_columns("first.h5", mass=[1, np.nan], score=[30, 40])
    write_columns("second.parquet", mass=[1, np.nan], score=[300, 400])
    friends = ["first.h5"], ["second.parquet"]
    np.testing.assert_array_equal(read_column("main.root", "mass", *friends), [1, np.nan])
    assert read_column("main.root", "main.score + friend.score + friend2.score", *friends) == [333, 444]
    with pytest.raises(InputError, match=r"'score' differs between main.root and first.h5.*friend.score"):
        read_column("main.root", "score", *friends)


def test_friends_are_paired_by_position_or_by_relative_path():
    for name, value in (("b/0", 1), ("a/0", 2)):
        write_columns(f"in/{name}.root", x=[value])
        write_columns(f"out/{name}.parquet", y=[10 * value])
    inputs = "in/b/0.root in/a/0.root"
    assert read_column(inputs, "x + y", ["out/b/0.parquet", "out/a/0.parquet"]) == [11, 22]
    assert read_column(inputs, "x + y", ["out"]) == [11, 22]
    with pytest.raises(InputError, match="one file per input, got 1 for 2"):
        read_column(inputs, "x", ["out/a/0.parquet"])
    Path("out/a/0.parquet").unlink()
    with pytest.raises(InputError, match=r"one friend of in/a/0.root"):
        read_column(inputs, "x", ["out"])


def write_hdf5_text(frame, name, dtype):
    with h5py.File(name, "w") as file:
        file["x"] = frame["x"]
        file["kind"] = np.array([text.encode() for text in frame["kind"]], dtype)


def write_rntuple(frame, name):
    with uproot.recreate(name) as file:
        file.mkrntuple("t", {column: ak.Array(frame[column].tolist()) for column in frame})


TEXT_WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "a.parquet": pd.DataFrame.to_parquet,
    "categorical.parquet": lambda frame, name: frame.astype({"kind": "category"}).to_parquet(name),
    "fixed.h5": partial(write_hdf5_text, dtype="S10"),
    "variable.h5": partial(write_hdf5_text, dtype=h5py.string_dtype()),
    "pandas.h5": lambda frame, name: frame.to_hdf(name, key="t", format="table"),
    "a.root": write_rntuple,
}


@pytest.mark.parametrize("name", TEXT_WRITERS)
def test_selection_compares_text(name):
    TEXT_WRITERS[name](pd.DataFrame({"x": [1.0, 2, 3, 4], "kind": ["EB", "2012", "μ  & e#", "EB"]}), name)
    assert read_column(name, "x", where="kind == 'EB' && x > 1") == [4]
    assert read_column(name, "x", where='"μ  & e#" == kind or kind == "2012"') == [2, 3]
    assert read_column(name, "x", where="kind != 'EB'") == [2, 3]
    with pytest.raises(InputError, match=r"must be numeric|is not a number"):
        read_column(name, "kind")


def test_missing_text_fails_both_comparisons():
    pd.DataFrame({"x": [1.0, 2, 3], "kind": ["a", None, "b"]}).to_parquet("a.parquet")
    assert read_column("a.parquet", "x", where="kind == 'a' or kind != 'a'") == [1, 3]
    with pytest.raises(InputError, match="'x' must hold text"):
        read_column("a.parquet", "x", where="x == '1'")
