"""Validation of the workflow's config."""

from pathlib import Path

import pytest
import yaml

from unsculpt import InputError
from unsculpt.config.schema import Config

TABLES = "tables: {files: a.h5, scores: p, conditions: m}"


def parse_yaml_config(source):
    return Config.from_mapping(yaml.safe_load(source))


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("seeds: 1", "unknown key 'seeds'; did you mean 'seed'"),
        ("seeds:", "unknown key 'seeds'"),
        ("tagger: {epoch: 3}", "tagger: unknown key 'epoch'; did you mean 'epochs'"),
        ("tagger: {epochs: 0}", "tagger.epochs: .*greater than 0"),
        ("tagger: {epochs: yes}", "tagger.epochs: expected a number"),
        ("device: gpu", "device: .*'cuda'"),
        ("samples: {qcd: a.root}", "samples: must have 2 to 10 classes"),
        ("samples: {higgs: a.root, qcd: b.root}", "background must be first"),
        ("samples: {qcd: a, W: b, w: c}", "letter case"),
        ("samples: {qcd: a, higgs: []}", "samples.higgs.files"),
        ("samples: {qcd: a, higgs: b}\nsplits: {vb_train: 0.5}", "splits.vb_train: has no effect"),
        ("samples: {qcd: a, higgs: b}\nsimulation: {qcd: 5}", "simulation: has no effect with samples"),
        ("splits: {signal_train: 0.5}", "splits.signal_train: has no effect"),
        (f"{TABLES}\ntagger: {{epochs: 1}}", "tagger: has no effect with tables"),
        (f"{TABLES}\nsplits: {{top_train: 0.5}}", "splits.top_train: has no effect with tables"),
        ("selection: {min_mass: 200, max_mass: 50}", "selection.*min_mass"),
        ("decorrelators: {a: {method: ot}}", "decorrelators.a.method"),
        ("decorrelators: {a: {method: ddt}}", "decorrelators.a: .*one score"),
        ("decorrelators: {a: {method: cnots, scores: p_w}}", "a.scores: must be one or all of p_qcd.*p_w"),
        ("decorrelators: {a: {method: cnots, conditions: pt}}", r"conditions: must be \[mass\] or"),
        ("decorrelators: {a: {method: cnots, options: {targt: normal}}}", "did you mean 'target'"),
        ("decorrelators: {a: {method: cnots, options: {target: sample}}}", "options.target .*'sample'"),
        (
            "decorrelators: {a: {method: cnots, scores: p_vb, options: {steps: 5}}}",
            "decorrelators.a.options.steps: .*got 5",
        ),
        ("decorrelators: {../a: {method: cnots}}", "should match pattern"),
        ("sweights: {signal: gauss}", "sweights.signal: unknown shape"),
        ("sweights: {mass_range: [5, 100]}", "sweights.mass_range .*20 to 450, got 5 to 100"),
        ("sweights: {mass_range: [150, 50]}", "sweights.*mass_range"),
        ("sweights: {signal_label: 3}", "sweights.signal_label .*got 3"),
        ("sweights: {feature: mass}", "sweights.feature .*got 'mass'"),
        ("rivals: {strengths: {planing: [2]}}", "rivals: .*at most 1 .*planing"),
        ("rivals: {strengths: {}}", "rivals: strengths must contain"),
        ("slurm: {partition: a b}", "slurm.partition"),
        ("studies: papers", "studies.0"),
        ("tables: {files: a.h5, scores: 1 - p, conditions: m}", "got '1 - p'; name it as NAME=EXPR"),
        ("tables: {files: a.h5, scores: weight, conditions: m}", "got 'weight'; name it as NAME=EXPR"),
        (f"{TABLES}\nsamples: {{qcd: a, top: b, vb: c}}", "samples and tables are mutually exclusive"),
        (f"{TABLES}\nstudies: rivals", "'rivals' .*requires samples"),
        (f"{TABLES}\nsweights: true", "sweights requires tables.label"),
        (
            f"{TABLES}\ndecorrelators: {{a: {{method: ddt, conditions: [mass, pt]}}}}",
            "decorrelators.a.conditions: pt requires",
        ),
    ],
)
def test_parse_names_the_invalid_key(source, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_yaml_config(source)


def test_parse_accepts_null_sections_and_exponent_notation():
    config = parse_yaml_config("samples:\ntagger: {learning_rate: 1e-3}\nsimulation: {qcd: 1e5}")
    assert config.samples == {}
    assert config.tagger.learning_rate == 0.001
    assert config.simulation.qcd == 100_000


def test_parse_accepts_a_single_item_for_a_list():
    config = parse_yaml_config("tables: {files: ~/a.h5, scores: p, conditions: m}")
    assert config.input_paths == (Path.home() / "a.h5",)
    assert config.score_names == ("p",)


def test_parse_accepts_a_numeric_slurm_account():
    assert parse_yaml_config("slurm: {account: 123}").slurm.account == "123"


@pytest.mark.parametrize(
    ("source", "expected"),
    [("{}", True), ("sweights: true", True), ("sweights: false", False), (TABLES, False)],
)
def test_pseudo_data_is_enabled_by_default_only_without_tables(source, expected):
    assert (parse_yaml_config(source).pseudo_data is not None) == expected


def test_samples_expand_globs_and_name_the_scores(tmp_path):
    paths = [tmp_path / name for name in ("qcd_2.h5", "qcd_10.h5", "higgs.h5")]
    for path in paths:
        path.touch()
    samples = {"dijet": str(tmp_path / "qcd_*.h5"), "higgs": {"files": [str(paths[2])], "where": "x > 0"}}
    config = Config.from_mapping({"samples": samples})
    assert config.input_paths == tuple(paths)
    assert config.score_names == ("p_dijet", "p_higgs")


@pytest.mark.parametrize(
    ("source", "expected_label"),
    [
        ("samples: {vb: a, top: b, qcd: c}", 2),
        ("samples: {qcd: a, vb: b, higgs: c}", 1),
        ("samples: {qcd: a, higgs: b}\nsweights: true", 1),
        ("samples: {qcd: a, higgs: b}", None),
    ],
)
def test_pseudo_data_selects_the_signal_class(source, expected_label):
    options = parse_yaml_config(source).pseudo_data
    assert (options and options.signal_label) == expected_label


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"mass_range": None}, "either mass_range or fit_path"),
        ({"fit_path": "fit.json"}, "fit_path replaces the fit; remove mass_range"),
        ({"components": {"signal": "gauss"}}, "unknown shape 'gauss'"),
        ({"components": {"signal": None}}, "components.signal requires a shape"),
        ({"shape_paths": {"peak": "fit.json"}}, "one of the components, got 'peak'"),
        ({"classifier": {"features": "x", "learner": {"trees": 5}}}, "learner.trees has no effect"),
        ({"classifier": {"features": "x"}, "weighting": {"method": "cows"}}, "classic sWeights"),
    ],
)
def test_parse_rejects_invalid_data_sweights(fields, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Config.from_mapping({"data_sweights": {"files": "a.csv", "mass": "m", "mass_range": [1, 2]} | fields})


@pytest.mark.parametrize(
    ("source", "expected"), [("seed: 1", False), ("tagger: {epochs: 1}", True), (TABLES, True)]
)
def test_data_sweights_alone_simulate_no_jets(source, expected):
    config = parse_yaml_config(f"data_sweights: {{files: a.csv, mass: m, mass_range: [1, 2]}}\n{source}")
    assert config.has_jets == expected
