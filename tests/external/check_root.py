"""Checks that ROOT and C++ programs read the friend trees and the exports. Run with `make test-root`."""

import os
import re
import subprocess
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from unsculpt.stages.example import write_nanoaod

TUTORIAL_PATH = Path(__file__).parents[2] / "docs/tutorial.md"
ROOT_COMMAND_PREFIX = "micromamba", "run", "--prefix", os.environ["ROOT_ENV"]
FIT_ARGUMENTS = "--scores FatJet_particleNet_WvsQCD --conditions FatJet_msoftdrop"
COMPILE_COMMAND = """
c++ main.cpp -o main $(root-config --cflags --libs) $(correction config --incdir | sed 's/^/-I/') \\
    $(correction config --ldflags --rpath) -I$CONDA_PREFIX/include/onnxruntime \\
    -I$CONDA_PREFIX/include/onnxruntime/core/session -lonnxruntime
"""
PROGRAM_TEMPLATE = """
#include <ROOT/RDataFrame.hxx>
#include <TFile.h>
#include <TTree.h>
#include <correction.h>
#include <onnxruntime_cxx_api.h>
int main() {
    SNIPPETS
    auto sums = scored.Define("a", "Sum(table[table > 0])").Define("b", "Sum(onnx[onnx > 0])");
    std::cout << *tagged << " " << *sums.Sum("a") << " " << *sums.Sum("b");
}
"""
FRIEND_MACRO = """
void read_friends() {
    TFile input("jets.root");
    auto* events = input.Get<TTree>("Events");
    events->AddFriend("flat=Events", "friend.root");
    events->AddFriend("dotted=Events", "dotted.root");
    std::ofstream out("values.txt");
    out.precision(17);
    TTreeReader reader(events);
    TTreeReaderArray<float> mass(reader, "FatJet_msoftdrop");
    TTreeReaderArray<double> flat(reader, "FatJet_particleNet_WvsQCD_flat");
    TTreeReaderArray<double> dotted(reader, "AuxDyn.score_flat");
    while (reader.Next()) {
        if (mass.GetSize() != flat.GetSize()) gSystem->Exit(1);
        for (size_t jet = 0; jet < flat.GetSize(); ++jet)
            out << mass[jet] << " " << flat[jet] << " " << dotted[jet] << "\\n";
    }
    std::ofstream("selected_count.txt")
        << events->Draw("FatJet_msoftdrop", "FatJet_particleNet_WvsQCD_flat > 0.5", "goff");
}
"""


def read_flattened_branch(path, branch):
    with uproot.open(path) as file:
        return ak.to_numpy(ak.flatten(file["Events"][branch].array()))


def test_root_reads_output_as_friend_tree(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # More entries than one chunk, so that the friend has several baskets.
    write_nanoaod("jets.root", 600_000)
    run_cli(*f"fit jets.root {FIT_ARGUMENTS} -o model".split())
    run_cli("apply", "model", "jets.root", "-o", "friend.root")
    run_cli(
        "apply",
        "model",
        "jets.root",
        "--scores",
        "AuxDyn.score=FatJet_particleNet_WvsQCD",
        "-o",
        "dotted.root",
    )
    (tmp_path / "read_friends.C").write_text(FRIEND_MACRO)
    subprocess.run([*ROOT_COMMAND_PREFIX, "root", "-l", "-b", "-q", "read_friends.C"], check=True)

    mass = read_flattened_branch("jets.root", "FatJet_msoftdrop")
    flat_scores = read_flattened_branch("friend.root", "FatJet_particleNet_WvsQCD_flat")
    np.testing.assert_array_equal(np.loadtxt("values.txt"), np.column_stack([mass, flat_scores, flat_scores]))
    assert np.loadtxt("selected_count.txt") == (flat_scores > 0.5).sum() > 0


def test_tutorial_cpp_snippets_match_apply(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nanoaod("signal.root", 20_000)
    run_cli(*f"fit signal.root {FIT_ARGUMENTS} -o model".split())
    run_cli("apply", "model", "signal.root", "-o", "signal_friend.root")
    for name in ("model.onnx", "model.json"):
        run_cli("export", "model", "-o", name)
    snippets = re.findall(r"```cpp\n(.*?)```", TUTORIAL_PATH.read_text("utf-8"), re.DOTALL)
    (tmp_path / "main.cpp").write_text(PROGRAM_TEMPLATE.replace("SNIPPETS", "".join(snippets)))
    subprocess.run([*ROOT_COMMAND_PREFIX, "sh", "-c", COMPILE_COMMAND], check=True)
    stdout = subprocess.check_output([*ROOT_COMMAND_PREFIX, "./main"])
    tagged_count, correctionlib_sum, onnx_sum = map(float, stdout.split())
    flat_scores = read_flattened_branch("signal_friend.root", "FatJet_particleNet_WvsQCD_flat")
    assert tagged_count == (flat_scores > 0.5).sum() > 0
    assert [correctionlib_sum, onnx_sum] == pytest.approx([np.nansum(flat_scores)] * 2, rel=1e-3)
