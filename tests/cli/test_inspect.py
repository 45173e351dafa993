import shlex

import h5py
import pytest
from layout_files import LAYOUT_WRITERS

from unsculpt.io.layouts import load_layouts


@pytest.mark.parametrize("layout_name", LAYOUT_WRITERS)
def test_inspect_names_layout_and_suggests_valid_fit(layout_name, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layout = load_layouts()[layout_name]
    stdout = run_cli("inspect", LAYOUT_WRITERS[layout_name](tmp_path))
    assert f"layout: {layout.title}; masses and momenta in {layout.unit}" in stdout
    if layout_name == "top_landscape":
        assert "no fit to suggest" in stdout
        return
    (fit_command,) = [line for line in stdout.splitlines() if "unsculpt fit" in line]
    arguments = shlex.split(fit_command)[1:]
    assert "rows used: 810 to fit" in run_cli(*arguments)
    if layout_name in ("atlas_ftag", "weaver"):
        assert arguments[arguments.index("--scores") + 1].lower().endswith("qcd")


def test_inspect_lists_every_tree_if_none_is_default(run_cli, tmp_path):
    with h5py.File(tmp_path / "jets.h5", "w") as file:
        for tree in ("first", "second"):
            file[f"{tree}/mass"] = [80.5, 91.0]
            file[f"{tree}/score"] = [0.25, 0.5]
    stdout = run_cli("inspect", tmp_path / "jets.h5")
    assert "--tree first" in stdout
    assert "--tree second" in stdout
    assert stdout.count("this file has 2 such rows and a fit needs 200") == 2


def test_inspect_filters_columns_and_replaces_control_characters(run_cli, tmp_path):
    (tmp_path / "table.csv").write_text("Mass\x1b,jet_pt,jet_eta\n80.5,1,2\n91,1,2\n")
    stdout = run_cli("inspect", tmp_path / "table.csv", "--columns", "mass")
    assert "  Mass?  number  80.5 to 91\n2 more, which --columns TEXT shows: jet (2)\n" in stdout


def test_inspect_reads_every_real_file(real_data_directory, run_cli):
    stdout = {path.name: run_cli("inspect", path) for path in real_data_directory.iterdir()}
    assert "sentinel -10 in 42 of 116" in stdout["nano_tt_v12.root"]
    assert "sentinel -1 in 27 of 116" in stdout["nano_tt_v12.root"]
    assert "MeV" in stdout["PHYSLITE_example.root"]
    assert "layout: Delphes" in stdout["events_delphes_example.root"]
    assert "no fit to suggest" in stdout["lhcb_D0_Kpi.csv.gz"]
