import numpy as np
import pytest
from helpers import write_random_jets

from unsculpt.core.jets import CLASSES, Selection
from unsculpt.core.splits import SPLITS, SplitOptions
from unsculpt.io.hdf5_tables import read_columns
from unsculpt.stages.samples import JetClassFiles, split_samples
from unsculpt.stages.tagger import fit_tagger, score_split
from unsculpt.tagger.options import TaggerOptions


def test_fit_tagger_leaves_no_checkpoint_files(tmp_path):
    classes = [
        JetClassFiles(name, [write_random_jets(100, tmp_path / f"{name}.h5", seed)])
        for seed, name in enumerate(CLASSES)
    ]
    split_samples(classes, [tmp_path / f"{name}.h5" for name in SPLITS], 0, Selection(), SplitOptions())
    model_directory = tmp_path / "models"
    model_directory.mkdir()
    (model_directory / ".tagger.checkpoint.0123abcd.partial").write_text("written by a killed job")
    fit_tagger(
        tmp_path / "train.h5", model_directory / "tagger.safetensors", 0, "cpu", TaggerOptions(epochs=1)
    )
    assert [path.name for path in model_directory.iterdir()] == ["tagger.safetensors"]


@pytest.mark.parametrize("class_count", [2, 4])
def test_tagger_has_one_probability_per_class(tmp_path, class_count):
    names = [f"class{label}" for label in range(class_count)]
    classes = [
        JetClassFiles(name, [write_random_jets(40, tmp_path / f"{name}.h5", seed)])
        for seed, name in enumerate(names)
    ]
    split_samples(classes, [tmp_path / f"{name}.h5" for name in SPLITS], 0, Selection(), SplitOptions())
    options = TaggerOptions(epochs=1, decorrelation={"method": "adversary"})
    fit_tagger(tmp_path / "train.h5", tmp_path / "tagger.safetensors", 0, "cpu", options)
    score_split(tmp_path / "test.h5", tmp_path / "tagger.safetensors", tmp_path / "scores.h5", names, "cpu")
    np.testing.assert_allclose(np.sum(read_columns(tmp_path / "scores.h5", *names), axis=0), 1)
