"""`unsculpt templates` against histograms that NumPy fills from the same jets."""

import json
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyhf
import pytest
import uproot
import yaml

import unsculpt
from unsculpt.cli.main import main
from unsculpt.datasets import row_blocks
from unsculpt.datasets.inputs import resolve_inputs
from unsculpt.errors import InputError
from unsculpt.search.options import TemplateOptions
from unsculpt.simulate.toy import toy_jets
from unsculpt.stages import templates as templates_stage
from unsculpt.stages.search import collect_limits, write_search
from unsculpt.stages.template_filling import write_partial_templates, write_score_histograms
from unsculpt.stages.template_merging import write_cuts

EDGES = np.linspace(50, 130, 9)
# Name -> (jets, label, role, cross section in pb).
SAMPLES = {
    "soft": (6000, 0, "background", 30),
    "hard": (3000, 0, "background", 4),
    "z": (1000, 2, "signal", 0.2),
    "run": (5000, 0, "data", None),
}
COLUMNS = ("--scores", "p_vb", "--conditions", "mass")
VARIATIONS = ("jmsUp:mass=mass*1.05", "jmsDown:mass=mass*0.95", "jesUp:pt=pt*1.02", "puUp:pileup=pileup**2")


def make_jets(name):
    count, label, _, _ = SAMPLES[name]
    seed = list(SAMPLES).index(name)
    rng = np.random.default_rng(seed)
    jets = toy_jets(count, label, seed)
    jets["p_vb"][rng.random(count) < 0.1] = np.nan
    return jets | {"w": rng.choice([-1.0, 1, 2, 3], count), "pileup": rng.uniform(0.8, 1.2, count)}


def write_dataset(path, directory, names=tuple(SAMPLES), aliases=None):
    samples = {
        (aliases or {}).get(name, name): {
            "files": str(directory / f"{name}_*.parquet"),
            "role": SAMPLES[name][2],
            "cross_section": SAMPLES[name][3],
        }
        for name in names
    }
    path.write_text(yaml.safe_dump({"weight": "w", "samples": samples}, sort_keys=False))
    return path


def list_arguments(dataset, model, output_directory, *flags):
    return [
        *("templates", dataset, "--model", model, "--mass", "mass", "--range", 50, 130, "--bins", 8),
        *("--rejection", 0.8, *COLUMNS, "-o", output_directory, *flags),
    ]


def read_histograms(output_directory):
    with uproot.open(output_directory / "templates.root") as file:
        return {
            key: np.array([histogram.values(), histogram.variances()])
            for key, histogram in file.items(filter_classname="TH1D", cycle=False)
        }


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Two files per sample, a dataset file, and a model that stores no columns."""
    directory = tmp_path_factory.mktemp("templates")
    for name in SAMPLES:
        table = pa.table(make_jets(name))
        table = table.drop_columns(["w", "pileup"]) if name == "run" else table
        pq.write_table(table[:700], directory / f"{name}_0.parquet")
        pq.write_table(table[700:], directory / f"{name}_1.parquet")
    write_dataset(directory / "search.yaml", directory)
    jets = make_jets("soft")
    model = unsculpt.QuantileMap(replica_count=4).fit(jets["p_vb"], jets["mass"])
    model.save(directory / "model.safetensors")
    return directory


@pytest.fixture(scope="module")
def blinded_directory(directory):
    """The outputs of a run with variations, a selection and a further weight."""
    flags = ["--where", "pt > 480", "--weight", "pileup", *(f"--vary={entry}" for entry in VARIATIONS)]
    arguments = list_arguments(
        directory / "search.yaml", directory / "model.safetensors", directory / "out", *flags
    )
    assert main(list(map(str, arguments))) == 0
    return directory / "out"


@pytest.fixture
def make_arguments(directory, tmp_path, monkeypatch):
    """A function from further flags to a command line that draws no figure, which is its slowest step."""
    monkeypatch.setattr(templates_stage, "save_figure", lambda *_: None)

    def build_arguments(*flags, dataset=directory / "search.yaml", model=directory / "model.safetensors"):
        return list_arguments(dataset, model, tmp_path / "out", *flags)

    return build_arguments


def test_histograms_equal_those_of_numpy(directory, blinded_directory):
    model = unsculpt.load(directory / "model.safetensors")

    def select_jets(name, mass_factor=1, pt_factor=1, pileup_power=1):
        jets = make_jets(name)
        mass = mass_factor * jets["mass"]
        weights = jets["w"] * jets["pileup"] ** pileup_power * 1000 * SAMPLES[name][3] / jets["w"].sum()
        flat = np.nan_to_num(model.transform(jets["p_vb"], mass), nan=-1)
        return np.array([mass, flat, weights])[
            :, (pt_factor * jets["pt"] > 480) & (mass >= 50) & (mass < 130)
        ]

    _, flat, weights = np.hstack([select_jets("soft"), select_jets("hard")])
    order = np.argsort(flat)
    cut = flat[order][np.argmax(np.cumsum(weights[order]) >= 0.8 * weights.sum())]
    assert json.loads((blinded_directory / "limits.json").read_text())["cut"] == cut

    histograms = read_histograms(blinded_directory)
    changes = {"": (), "_jmsUp": (1.05,), "_jmsDown": (0.95,), "_jesUp": (1, 1.02), "_puUp": (1, 1, 2)}
    for name in ("soft", "hard", "z"):
        for suffix, factors in changes.items():
            mass, flat, weights = select_jets(name, *factors)
            for region, mask in (("pass", flat > cut), ("fail", flat <= cut)):
                expected = [np.histogram(mass, EDGES, weights=mask * weights**power)[0] for power in (1, 2)]
                np.testing.assert_allclose(histograms.pop(f"{region}/{name}{suffix}"), expected, atol=1e-6)
    assert set(histograms) == {"pass/data_obs", "fail/data_obs"}


def test_blinded_workspace_holds_asimov_data(blinded_directory):
    workspace = pyhf.Workspace(json.loads((blinded_directory / "workspace.json").read_text()))
    model = workspace.model()
    assert model.config.poi_name == "mu"
    assert {"jms", "jes", "pu", "map_0"} <= set(model.config.parameters)
    parameters = model.config.suggested_init()
    parameters[model.config.poi_index] = 0
    np.testing.assert_allclose(workspace.data(model), model.expected_data(parameters))

    histograms = read_histograms(blinded_directory)
    fail_counts = histograms["fail/soft"][0] + histograms["fail/hard"][0]
    np.testing.assert_allclose(workspace.observations["fail"], fail_counts)
    np.testing.assert_allclose(workspace.observations["pass"], fail_counts / 4, rtol=5e-3)
    np.testing.assert_allclose(workspace.observations["pass"], histograms["pass/data_obs"][0])
    limits = json.loads((blinded_directory / "limits.json").read_text())["limits"]
    assert limits["with_map_uncertainty"]["expected"] > 1.1 * limits["without_map_uncertainty"]["expected"]
    assert (blinded_directory / "pass_fail_spectra.png").stat().st_size > 10_000


def test_separate_jobs_in_any_order_and_chunk_size_equal_command(
    directory, blinded_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(row_blocks, "iterate_rows", partial(row_blocks.iterate_rows, chunk_size=1500))
    options = TemplateOptions(
        **{"mass": "mass", "mass_range": (50, 130), "bins": 8, "rejections": (0.5, 0.8), "vary": VARIATIONS},
        **{"where": "pt > 480", "weight": "pileup", "scores": ("p_vb",), "conditions": ("mass",)},
    )
    sources = resolve_inputs([directory / "search.yaml"])
    model_path, cuts_path = directory / "model.safetensors", tmp_path / "cuts.json"
    groups = [sources[:2:-1], sources[2::-1]]
    score_paths, partial_paths = (
        [tmp_path / f"{i}{suffix}" for i in range(2)] for suffix in (".npz", ".json")
    )
    for group, path in zip(groups, score_paths, strict=True):
        write_score_histograms(group, model_path, path, options)
    write_cuts(sources, score_paths, cuts_path, options)
    for group, path in zip(groups, partial_paths, strict=True):
        write_partial_templates(group, model_path, cuts_path, path, options)
    write_search(sources, partial_paths, tmp_path, options, 0.8)

    histograms = read_histograms(tmp_path)
    for key, expected in read_histograms(blinded_directory).items():
        np.testing.assert_allclose(histograms[key], expected, rtol=1e-10)
    collect_limits(
        {"jobs": [tmp_path / "limits.json"], "command": [blinded_directory / "limits.json"]}, cuts_path
    )
    limits = [
        item["limits"]["with_map_uncertainty"]["expected"]
        for (item,) in json.loads(cuts_path.read_text()).values()
    ]
    assert limits[0] == pytest.approx(limits[1], rel=1e-5)

    with pytest.raises(InputError, match=r"must hold \S+soft_0.parquet 1 times, got 0"):
        write_search(sources, partial_paths[:1], tmp_path, options, 0.8)
    background_only = resolve_inputs([write_dataset(tmp_path / "b.yaml", directory, ["soft", "hard"])])
    write_score_histograms(background_only[2::-1], model_path, tmp_path / "b.npz", options)
    assert (tmp_path / "b.npz").read_bytes() == score_paths[1].read_bytes()


def test_data_are_read_only_with_unblind(
    run_cli, run_cli_expecting_error, make_arguments, directory, tmp_path
):
    output = run_cli(*make_arguments("--unblind", "--weight", "pileup"))
    assert "observed limit with the map's uncertainty: mu <" in output
    histograms = read_histograms(tmp_path / "out")
    expected = np.histogram(make_jets("run")["mass"], EDGES)[0]
    np.testing.assert_array_equal(histograms["pass/data_obs"] + histograms["fail/data_obs"], [expected] * 2)
    workspace = pyhf.Workspace(json.loads((tmp_path / "out/workspace.json").read_text()))
    np.testing.assert_array_equal(workspace.observations["pass"], histograms["pass/run"][0])

    (tmp_path / "run_0.parquet").write_text("corrupt")
    dataset = write_dataset(tmp_path / "corrupt.yaml", directory)
    dataset.write_text(dataset.read_text().replace(f"{directory}/run_", "run_"))
    assert "observed" not in run_cli(*make_arguments(dataset=dataset))
    assert "pass/run" not in read_histograms(tmp_path / "out")
    assert "observed" not in (tmp_path / "out/limits.json").read_text()
    assert "run_0.parquet" in run_cli_expecting_error(*make_arguments("--unblind", dataset=dataset))


def test_several_signals_with_special_characters(run_cli, make_arguments, directory, tmp_path):
    dataset = write_dataset(tmp_path / "d.yaml", directory, aliases={"z": "Z'/é;1: $x", "hard": "background"})
    dataset.write_text(
        dataset.read_text().replace("background\n    cross_section: 4", "signal\n    cross_section: 4")
    )
    run_cli(*make_arguments(dataset=dataset))
    assert "pass/Z'_é_1_ $x" in read_histograms(tmp_path / "out")
    signal_limits = json.loads((tmp_path / "out/limits.json").read_text())["signal_limits"]
    assert list(signal_limits) == ["background", "Z'/é;1: $x"]
    run_cli(*make_arguments("--signal", "Z'/é;1: $x", dataset=dataset))
    assert json.loads((tmp_path / "out/limits.json").read_text())["limits"] == signal_limits["Z'/é;1: $x"]


def test_range_beyond_supported_masses_is_reported(run_cli, make_arguments, tmp_path):
    jets = make_jets("soft")
    mask = jets["mass"] < 100
    unsculpt.DDT(replica_count=2, rejection=0.8).fit(jets["p_vb"][mask], jets["mass"][mask]).save(
        tmp_path / "m"
    )
    assert "may exceed the model's supported range" in run_cli(*make_arguments(model=tmp_path / "m"))
    histograms = read_histograms(tmp_path / "out")
    assert histograms["pass/data_obs"][0, -1] < 1e-3 < histograms["fail/data_obs"][0, -1]


def test_discriminant_selects_ratio_of_classes(run_cli, run_cli_expecting_error, make_arguments, tmp_path):
    names = ("p_qcd", "p_top", "p_vb")
    jets = toy_jets(2000)
    model = unsculpt.Cnots(replica_count=1).fit(np.column_stack([jets[name] for name in names]), jets["mass"])
    model.save(tmp_path / "m")
    arguments = make_arguments("--scores", *names, model=tmp_path / "m")
    assert "--discriminant: must be one of p_qcd, p_top, p_vb, p_top_vs" in run_cli_expecting_error(
        *arguments
    )
    run_cli(*arguments, "--discriminant", "p_vb_vs_background")
    result = json.loads((tmp_path / "out/limits.json").read_text())
    jets = make_jets("z")
    flat = model.transform(np.column_stack([jets[name] for name in names]), jets["mass"])
    pass_mask = flat[:, 2] / (flat[:, 2] + flat[:, 0]) > result["cut"]
    expected = np.histogram(jets["mass"], EDGES, weights=pass_mask * jets["w"] * 200 / jets["w"].sum())[0]
    np.testing.assert_allclose(read_histograms(tmp_path / "out")["pass/z"][0], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("flags", "dataset_options", "message"),
    [
        ([], {"names": ["soft", "run"]}, "requires a sample with the role signal"),
        ([], {"names": ["z", "run"]}, "requires a sample with the role background"),
        (["--unblind"], {"names": ["soft", "z"]}, "--unblind requires a sample with the role data"),
        (["--vary", "a:mass=2*mass"], {"aliases": {"hard": "z_a"}}, "both give the histogram 'z_a'"),
        ([], {"aliases": {"z": "data_obs"}}, "both give the histogram 'data_obs'"),
        (["--vary", "muUp:mass=2*mass"], {}, "another parameter 'mu'"),
        (["--vary", "aUp:label=2*label"], {}, "the column must be one of p_vb, mass"),
        (["--signal", "soft"], {}, "--signal must be one of z, got 'soft'"),
        (["--range", "5e4", "13e4"], {}, "positive yield for --range 50000 130000"),
        (["--rejection", "0.05"], {}, "must exceed the unscored fraction"),
        (["--rejection", "0.999999"], {}, "positive background yield on both sides"),
        (["--rejection", "95"], {}, "--rejection: Input should be less than 1"),
        (["--bins", "1"], {}, "--bins: Input should be greater than or equal to 2"),
        (["--weight", "p_vb"], {}, "must be finite"),
    ],
)
def test_invalid_input_names_its_cause(
    run_cli_expecting_error, make_arguments, directory, tmp_path, flags, dataset_options, message
):
    dataset = write_dataset(tmp_path / "d.yaml", directory, **dataset_options)
    assert message in run_cli_expecting_error(*make_arguments(*flags, dataset=dataset))


def test_model_without_replicas_and_plain_files_are_rejected(
    run_cli_expecting_error, make_arguments, directory, tmp_path
):
    jets = toy_jets(300)
    unsculpt.DDT().fit(jets["p_vb"], jets["mass"]).save(tmp_path / "m")
    assert "--replicas" in run_cli_expecting_error(*make_arguments(model=tmp_path / "m"))
    assert "a dataset .yaml" in run_cli_expecting_error(*make_arguments(dataset=directory / "z_0.parquet"))


def test_foreign_root_file_is_not_replaced(run_cli_expecting_error, make_arguments, tmp_path):
    (tmp_path / "out").mkdir()
    with uproot.recreate(tmp_path / "out/templates.root") as file:
        file["pass/data_obs"] = file["mine"] = np.histogram([1, 2])
    assert "--force" in run_cli_expecting_error(*make_arguments())
