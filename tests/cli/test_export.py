"""Exports in their runtimes, against `transform` on jets that the export's own check has not seen."""

import gzip
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import correctionlib
import correctionlib.schemav2
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import make_toy_jets, read_expressions
from scipy.special import expit

import unsculpt
from unsculpt.decorrelate.export import lookup_table
from unsculpt.io.files import write_chunks

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
# Operators that onnxruntime 1.10 has kernels for, by the type of their data. After an addition here, run
# `make test-onnxruntime`.
FLOAT_OPERATORS = (
    "Abs CumSum Div Exp GatherElements GreaterOrEqual Less LessOrEqual Log Neg Reciprocal Softmax"
)
NUMBER_OPERATORS = (
    "Add Cast Clip Concat Expand Gather Identity Mul ReduceSum Reshape Shape Slice Sub Transpose"
)
OPERATORS_BY_TYPE = {
    "BOOL": "And Cast Expand Identity NonZero Not Or",
    "INT16": "Cast",
    "INT64": f"{NUMBER_OPERATORS} ConstantOfShape Equal Greater Mod Range Unsqueeze Where",
    "FLOAT": f"{NUMBER_OPERATORS} {FLOAT_OPERATORS} Flatten GatherND Gemm MatMul Pad Pow ReduceMax ScatterND "
    "Softplus Unsqueeze Where",
    "DOUBLE": f"{NUMBER_OPERATORS} {FLOAT_OPERATORS} Equal Greater Max Min Mod Sign Sqrt Unsqueeze Where",
}


def draw_jets(kind, row_count, seed, signal_shift=0):
    """Return float32 scores and conditions of shape (rows, columns), and a tie key or None."""
    rng = np.random.default_rng(seed)
    mass, pt = 30 * np.exp(rng.uniform(0, 2.3, row_count)), 450 * np.exp(rng.uniform(0, 1, row_count))
    peak = np.exp(-0.5 * ((mass - 80) / 20) ** 2)
    logits = -3 + 2 * peak + 0.5 * np.log(pt / 450) + 1.5 * (rng.standard_normal(row_count) + signal_shift)
    scores, conditions, tie_key = {
        "mass and pt": (expit(logits), [mass, pt], None),
        "rho and pt": (expit(logits).astype(np.float16), [2 * np.log(mass / pt), pt], None),
        "saturated": (expit(5 * logits + 5), [mass], None),
        "clipped with a key": (logits.round(1).clip(max=1), [mass.round()], rng.uniform(-3, 3, row_count)),
        "discrete": (np.array([0.02, 0.11, 0.37, 0.93])[np.digitize(logits, [-3, -1, 1])], [mass], None),
    }[kind]
    return scores.astype(np.float32)[:, None], np.column_stack(conditions).astype(np.float32), tie_key


@cache
def fit_model(name):
    """Return a fitted model, and the kind of its jets."""
    kind, model = {
        "quantile": ("mass and pt", unsculpt.QuantileMap()),
        "diagonal gap": ("rho and pt", unsculpt.DDT(blind_range=(70, 100))),
        "saturated": ("saturated", unsculpt.Cnots(replica_count=3)),
        "blind": ("saturated", unsculpt.Cnots(blind_range=(70, 100))),
        "tie key": ("clipped with a key", unsculpt.DDT(score_kind="logit", rejection=0.99)),
        "gap": ("discrete", unsculpt.DDT(blind_range=(70, 100), signal_side="below")),
    }[name]
    scores, conditions, tie_key = draw_jets(kind, 10_000, seed=0, signal_shift=0.2 * (name == "blind"))
    keywords = {
        "diagonal gap": lambda: {"blind_values": np.exp(conditions[:, 0] / 2) * conditions[:, -1]},
        "blind": lambda: {"base_model": fit_model("saturated")[0]},
    }.get(name, dict)()
    return model.fit(scores, conditions, tie_key=tie_key, **keywords), kind


def draw_test_inputs(kind):
    """Return ONNX inputs: jets with an enhanced tail, the first of them invalid."""
    scores, conditions, tie_key = draw_jets(kind, 8000, seed=1, signal_shift=2)
    scores[:3, 0] = [np.nan, -999_999_999, np.inf]
    conditions[3:5, 0] = [np.nan, 5000]
    inputs = {"scores": scores, "conditions": conditions}
    return inputs if tie_key is None else inputs | {"tie_key": tie_key.astype(np.float32)[:, None]}


def list_columns(inputs):
    return list(np.hstack(list(inputs.values())).T.astype(float))


def load_corrections(path):
    return correctionlib.CorrectionSet.from_file(str(path))


def run_onnx(path, inputs):
    """Return the only output, after checking the graph against what onnxruntime 1.10 implements."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    assert model.ir_version <= 8
    assert [opset.version for opset in model.opset_import] == [15]
    graph = model.graph
    types = {item.name: item.type.tensor_type.elem_type for item in (*graph.input, *graph.value_info)}
    types |= {item.name: item.data_type for item in graph.initializer}
    for node in filter(lambda node: node.input, graph.node):
        type_name = onnx.TensorProto.DataType.Name(types[node.input[node.op_type == "Where"]])
        assert node.op_type in OPERATORS_BY_TYPE[type_name].split(), type_name
    (output,) = onnxruntime.InferenceSession(path).run(None, inputs)
    assert output.dtype == np.float32
    return output


@pytest.mark.parametrize("name", ["quantile", "diagonal gap", "blind", "tie key", "gap"])
def test_exports_pass_the_same_jets_as_transform(name, tmp_path):
    model, kind = fit_model(name)
    inputs = draw_test_inputs(kind)
    expected = model.transform(**inputs)[:, 0]
    assert np.isnan(expected[:5]).all()
    assert (np.isnan(expected).mean() > 0.1) == ("gap" in name)
    for file_name in ("model.onnx", "model.json"):
        assert "in a pass count" in unsculpt.export_model(model, tmp_path / file_name)
    assert (tmp_path / "model.onnx").stat().st_size < 3e6
    from_onnx = run_onnx(tmp_path / "model.onnx", inputs)[:, 0]
    from_table = load_corrections(tmp_path / "model.json")["score_flat"].evaluate(*list_columns(inputs))
    np.testing.assert_allclose(from_onnx, expected, atol=1e-5)
    np.testing.assert_allclose(from_table, expected, atol=3e-3)
    # For these jets the cuts are near 99, 99.9 and 99.99 % background rejection.
    for cut in np.nanquantile(expected, [0.63, 0.86, 0.96]):
        for actual in (from_onnx, from_table):
            assert np.sum((actual > cut) != (expected > cut)) <= 0.01 * np.sum(expected > cut)


@pytest.mark.parametrize(
    "name",
    [
        "format3/cnots",
        "format3/cflow_one_score",
        "format1/cnots_real_sentinels",
        "format1/quantile",
    ],
)
def test_stored_models_are_exported(name, run_cli, tmp_path):
    path = STORED_DIRECTORY / f"{name}.safetensors"
    model = unsculpt.load(path)
    score_count = model.pipeline.score_count
    scores, mass = make_toy_jets(500, one_score=score_count == 1)
    scores = scores.reshape(500, -1)[:, -score_count:].round(2).astype(np.float32)
    scores[0] = 0
    inputs = {"scores": scores, "conditions": mass.astype(np.float32)[:, None]}
    expected = model.transform(**inputs)
    assert np.isfinite(expected).mean() > 0.9
    run_cli("export", path, "-o", tmp_path / "model.onnx")
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", inputs), expected, rtol=1e-4, atol=1e-4)
    if score_count == 1:
        run_cli("export", path, "-o", tmp_path / "model.json")
        (correction,) = load_corrections(tmp_path / "model.json").values()
        np.testing.assert_allclose(correction.evaluate(*list_columns(inputs)), expected[:, 0], atol=2e-3)


def test_thresholds_are_the_inverse_of_the_flat_cuts(run_cli, tmp_path):
    model, kind = fit_model("quantile")
    model.save(tmp_path / "model")
    path = tmp_path / "cuts.json.gz"
    stdout = run_cli("export", tmp_path / "model", "-o", path, "--working-points", 0.9, 0.999)
    assert "score_threshold(systematic, working_point, mass, pt)" in stdout
    assert "supports working points only up to 0.99" in stdout
    (correction,) = load_corrections(path).values()
    conditions = draw_test_inputs(kind)["conditions"].astype(float)
    for rejection in (0.9, 0.999):
        expected = model.inverse_transform(np.full(len(conditions), rejection), conditions)
        actual = correction.evaluate("nominal", str(rejection), *conditions.T)
        np.testing.assert_allclose(actual, expected, atol=1e-3)
    with pytest.raises(IndexError):
        correction.evaluate("up", "0.9", 80.0, 500.0)
    run_cli("export", tmp_path / "model", "-o", path, "--working-points", 0.5)


def test_thresholds_have_the_spread_of_the_replicas_and_split_ties(tmp_path):
    model, kind = fit_model("saturated")
    path = tmp_path / "cuts.json.gz"
    summary = unsculpt.export_model(model, path, working_points=[0.5, 0.999])
    correctionlib.schemav2.CorrectionSet.model_validate_json(gzip.decompress(path.read_bytes()))
    loose_cut, tight_cut = map(float, re.findall(r"flat score > (\S+);", summary))
    corrections = load_corrections(path)
    mass = np.linspace(40, 250, 50)
    nominal, up, down = (
        -np.log(1 / corrections["score_threshold"].evaluate(key, "0.5", mass) - 1)
        for key in ("nominal", "up", "down")
    )
    cuts = np.array(
        [model.inverse_transform(np.full(50, loose_cut), mass, replica_index=i) for i in range(3)]
    )
    spread = np.log(cuts / (1 - cuts)).std(axis=0, ddof=1)
    np.testing.assert_allclose([up - nominal, nominal - down], [spread, spread], atol=0.02)
    assert spread.mean() > 0.05

    inputs = draw_test_inputs(kind)
    scores, mass = list_columns(inputs)
    thresholds = corrections["score_threshold"].evaluate("nominal", "0.999", mass)
    expected = model.transform(scores, mass) > tight_cut
    assert np.sum((corrections["score_dithered"].evaluate(scores, mass) > thresholds) != expected) <= 3
    assert np.sum(scores > thresholds) > 1.1 * expected.sum() > 500
    background = draw_jets(kind, 100_000, seed=2)[:2]
    assert np.mean(model.transform(*background) > loose_cut) == pytest.approx(0.5, abs=0.02)


def test_ddt_threshold_is_its_only_flat_cut(tmp_path):
    model, _ = fit_model("gap")
    rejection = model.options.rejection
    assert "flat score < 0.5" in unsculpt.export_model(model, tmp_path / "a.json", working_points=rejection)
    mass = np.array([50, 69.99, 70, 85, 100, 100.01, 200])
    actual = load_corrections(tmp_path / "a.json")["score_threshold"].evaluate(
        "nominal", str(rejection), mass
    )
    assert np.isnan(actual).tolist() == [False, False, True, True, True, False, False]
    np.testing.assert_allclose(actual, model.inverse_transform(np.full(7, 0.5), mass), rtol=1e-6)
    with pytest.raises(unsculpt.InputError, match="only flat cut"):
        unsculpt.export_model(model, tmp_path / "a.json", working_points=0.5)


def test_exports_keep_untagged_jets_unscored(run_cli, tmp_path):
    scores, mass = (array.astype(np.float32) for array in make_toy_jets(2000))
    names = ["FatJet_particleNetWithMass_TvsQCD", "FatJet_particleNetWithMass_WvsQCD"]
    for file_name in ("fit.root", "jets.root"):
        with write_chunks(tmp_path / file_name, "Events") as append_rows:
            columns = dict(zip(names, scores[:, 1:].T.copy(), strict=True))
            kinematics = dict.fromkeys(["FatJet_msoftdrop", "FatJet_pt", "FatJet_mass"], mass)
            append_rows(columns | kinematics, np.ones(len(mass), int))
        # The fit sees no untagged jet, so only the layout can tell what a zero means.
        scores[:10], scores[10:20, 1] = 0, 0
    model_path = tmp_path / "model"
    fit_flags = ["--conditions", "FatJet_msoftdrop", "--method", "ddt", "--separate", "-o", model_path]
    run_cli("fit", tmp_path / "fit.root", "--scores", *names, *fit_flags)
    run_cli("apply", model_path, tmp_path / "jets.root", "-o", tmp_path / "flat.root")
    expected = np.column_stack(read_expressions(tmp_path / "flat.root", [f"{name}_flat" for name in names]))
    assert np.isnan(expected[:20]).tolist() == [[True, True]] * 10 + [[False, False]] * 10
    for file_name in ("model.onnx", "model.json", "model.json"):
        run_cli("export", model_path, "-o", tmp_path / file_name)
    inputs = {"scores": scores[:, 1:].copy(), "conditions": mass[:, None]}
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", inputs), expected, atol=1e-6)
    correction = load_corrections(tmp_path / "model.json")[f"{names[1]}_flat"]
    actual = correction.evaluate(scores[:, 2].astype(float), mass.astype(float))
    np.testing.assert_allclose(actual, expected[:, 1], atol=1e-6)


def test_check_rejects_a_table_that_is_wrong_only_in_the_tail(monkeypatch, tmp_path):
    monkeypatch.setattr(lookup_table, "compute_hazards", np.zeros_like)
    scores, mass, _ = draw_jets("mass and pt", 2000, seed=0)
    with pytest.raises(unsculpt.UnsculptError, match=r"at 99\S* % rejection the export passes"):
        unsculpt.export_model(unsculpt.QuantileMap().fit(scores, mass[:, 0]), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_check_rejects_flat_scores_that_float32_cannot_resolve(tmp_path):
    model = unsculpt.load(STORED_DIRECTORY / "format1/quantile.safetensors")
    transform = model.pipeline.transform
    # The 99.9 % cut moves from 0.999 to 1 - 2e-8.
    model.pipeline.transform = replace(transform, outputs=transform.outputs + 11)
    with pytest.raises(unsculpt.UnsculptError, match="rejection the export passes"):
        unsculpt.export_model(model, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("format1/cnots", "a.json", "one output"),
        ("format1/cnots_paper", "a.onnx", "recipe='paper'"),
        ("format1/quantile", "a.json --working-points 0.9", "refit it"),
        ("format1/quantile", "a.onnx --working-points 0.9", "requires a correctionlib file"),
        ("format1/quantile", "a.json --working-points 99", "between 0 and 1"),
        ("format1/quantile", "a.onnx.gz", "must end in"),
        ("format3_learned_models/network", "a.onnx --working-points 0.9", "--working-points: does not apply"),
    ],
)
def test_export_names_invalid_arguments(name, arguments, expected_message, run_cli_expecting_error, tmp_path):
    file_name, *flags = arguments.split()
    path = STORED_DIRECTORY / f"{name}.safetensors"
    assert expected_message in run_cli_expecting_error("export", path, "-o", tmp_path / file_name, *flags)


def test_export_keeps_another_compressed_correction_file(tmp_path):
    path = tmp_path / "jec.json.gz"
    path.write_bytes(gzip.compress(json.dumps({"corrections": [{"name": "pt_threshold"}]}).encode()))
    with pytest.raises(unsculpt.InputError, match="exists and is not"):
        unsculpt.export_model(STORED_DIRECTORY / "format1/quantile.safetensors", path)
