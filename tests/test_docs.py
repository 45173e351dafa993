"""The manual's commands and snippets run, its links resolve, and its reference pages are current."""

import re
import shlex
from pathlib import Path

import awkward as ak
import generate
import numpy as np
import pytest
import uproot
import yaml

import unsculpt
from unsculpt.config.schema import Config
from unsculpt.datasets.dataset_file import DatasetOptions

REPOSITORY = Path(__file__).parents[1]
PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), REPOSITORY / "results/README.md"])


def find_code_blocks(page):
    """Return the language and the source of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_doc_snippets(run_cli, tmp_path, monkeypatch):
    """A function that runs the blocks of some pages in order, and returns their Python namespace."""
    monkeypatch.chdir(tmp_path)

    def run_pages(*pages):
        namespace = {"output_by_command": {}}
        for language, source in (block for page in pages for block in find_code_blocks(REPOSITORY / page)):
            if language == "python":
                exec(source, namespace)
            for line in source.splitlines() if language == "sh" else ():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "unsculpt"
                namespace["output_by_command"][arguments[0]] = run_cli(*arguments)
        return namespace

    return run_pages


def test_tutorial_and_readme_give_consistent_outputs(run_doc_snippets):
    namespace = run_doc_snippets("docs/tutorial.md", "README.md")
    friend = uproot.open("signal_friend.root:Events")
    assert friend.classname == "TTree"
    expected = friend["FatJet_particleNet_WvsQCD_flat"].array()
    assert ak.all(ak.isclose(namespace["flat"], expected, equal_nan=True))
    np.testing.assert_allclose(namespace["from_onnx"], ak.flatten(expected), atol=1e-4)
    np.testing.assert_allclose(namespace["from_table"], ak.flatten(expected), atol=2e-3)
    assert (np.isnan(namespace["from_onnx"]) >= (namespace["score"] == -10)).all()
    assert np.isfinite(namespace["from_onnx"]).mean() > 0.9

    documented = dict(find_code_blocks(REPOSITORY / "docs/tutorial.md"))["text"]
    printed = namespace["output_by_command"]["templates"]
    assert re.sub(r"\d[\d.]*", "0", printed) == re.sub(r"\d[\d.]*", "0", documented)
    limits = [list(map(float, re.findall(r"mu < (\S+)", text))) for text in (printed, documented)]
    np.testing.assert_allclose(*limits, rtol=0.1)


def test_methods_page_fits_flat_model(run_doc_snippets):
    assert run_doc_snippets("docs/methods.md")["model"].report.is_flat


def test_blind_page_gives_nominal_pass_rate_in_window_with_same_model_in_command(run_doc_snippets):
    namespace = run_doc_snippets("docs/blind_analysis.md")
    rates = {
        name: np.mean(namespace[name].transform(*namespace["window_jets"]) > 0.99)
        for name in ("simulation_model", "model")
    }
    assert rates["simulation_model"] > 0.015
    assert abs(rates["model"] - 0.01) < 3 * namespace["rate_error"] < 0.005
    np.testing.assert_array_equal(
        unsculpt.load("data.safetensors").inverse_transform(namespace["flat_cut"], namespace["masses"]),
        namespace["cut"],
    )
    assert Path("check/report.html").exists()


def test_sweights_page_recovers_truth_with_same_weights_in_python_and_command(run_doc_snippets):
    namespace = run_doc_snippets("docs/sweights.md")
    (tree,) = uproot.open("weights.root").values()
    np.testing.assert_allclose(tree["sweight_signal"].array(), namespace["sweights"], atol=1e-3)
    np.testing.assert_array_equal(tree["event"].array(), namespace["data"]["event"])
    assert Path("fit_time.pdf").exists()
    assert not namespace["dependence"].matters
    for estimate, expected in ((namespace["lifetime"], 1.5), (namespace["fit"].yields["bs"], 400)):
        assert abs(estimate.value - expected) < 3 * estimate.error < 0.5 * expected


def test_learning_page_gives_same_scores_in_command_and_onnx(run_doc_snippets):
    namespace = run_doc_snippets("docs/learning.md")
    (tree,) = uproot.open("scores.root").values()
    np.testing.assert_allclose(tree["p_signal"].array(), namespace["p_signal"], atol=1e-5)
    for scores in (namespace["p_signal"], namespace["out_of_fold"][:, 1]):
        assert unsculpt.weighted_auc(namespace["toy"].label, scores).value > 0.8
    (tree,) = uproot.open("ratios.root").values()
    assert np.average(
        namespace["simulation"].x, weights=tree["weight_ratio"].array(library="np")
    ) == pytest.approx(0.6, abs=0.1)


def test_configs_in_manual_are_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = {role: {"files": [f"{role}.root"], "role": role} for role in ("background", "signal", "data")}
    Path("search.yaml").write_text(yaml.safe_dump({"samples": samples}))
    sources = [source for page in PAGES for language, source in find_code_blocks(page) if language == "yaml"]
    assert len(sources) >= 2
    for source in sources:
        if "role:" in source:
            assert DatasetOptions.from_mapping(yaml.safe_load(source)).samples
        else:
            assert Config.from_mapping(yaml.safe_load(source)) != Config()


def test_reference_pages_are_current():
    for name, content in generate.generate_pages().items():
        assert (REPOSITORY / "docs" / name).read_text("utf-8") == content, "run `make docs`"


@pytest.mark.parametrize("name", unsculpt.__all__)
def test_public_name_is_importable_and_documented(name):
    summary = getattr(unsculpt, name).__doc__.splitlines()[0]
    entry = (
        (REPOSITORY / "docs/api.md").read_text("utf-8").partition(f"### `{name}`")[2].partition("\n### ")[0]
    )
    assert summary in entry


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    for file_name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
