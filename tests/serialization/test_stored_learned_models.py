"""Classifiers and reweighters that a release wrote still give the outputs that were recorded then."""

from pathlib import Path

import pandas as pd
import pytest

from unsculpt.splot.classifiers.storage import load_fold_model, save_fold_model

MODEL_PATHS = sorted((Path(__file__).parents[1] / "stored").glob("*_learned_models/*.safetensors"))


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_stored_model_and_its_copy_give_recorded_outputs(path, run_cli, tmp_path):
    save_fold_model(tmp_path / "copy", *load_fold_model(path))
    for model_path in (path, tmp_path / "copy"):
        run_cli("apply", model_path, path.with_name("inputs.csv"), "-o", tmp_path / "outputs.csv")
        expected = pd.read_csv(path.with_suffix(".csv"))
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "outputs.csv"), expected, rtol=1e-5)
