import numpy as np
import pandas as pd
import pytest
from helpers import write_random_jets

from unsculpt import InputError
from unsculpt.core.jets import CLASSES, Selection
from unsculpt.core.splits import SPLITS, SplitOptions
from unsculpt.io.hdf5_tables import read_table
from unsculpt.stages.samples import JetClassFiles, split_samples

JET_COUNT = 600


def split_classes(directory, classes):
    split_paths = [directory / f"{name}_split.h5" for name in SPLITS]
    split_samples(classes, split_paths, 0, Selection(), SplitOptions())
    return [read_table(path) for path in split_paths]


def run_split(directory, extra_qcd_path):
    classes = [
        JetClassFiles(name, [write_random_jets(JET_COUNT, directory / f"{name}.h5", seed)])
        for seed, name in enumerate(CLASSES)
    ]
    classes[0].paths.append(extra_qcd_path)
    return split_classes(directory, classes)


@pytest.fixture
def mixed_path(tmp_path):
    """A JetClass file whose entries are QCD, top, W and Higgs jets in turn."""
    momenta = np.random.default_rng(0).normal([80, 0, 0], 12, (JET_COUNT, 10, 3))
    columns = {f"part_p{axis}": list(momenta[..., index]) for index, axis in enumerate("xyz")}
    for index, name in enumerate(["QCD", "Tbqq", "Wqq", "Hbb"]):
        columns[f"label_{name}"] = np.arange(JET_COUNT) % 4 == index
    pd.DataFrame(columns).assign(label_Tbl=0, label_Zqq=0).to_parquet(tmp_path / "mixed.parquet")
    return tmp_path / "mixed.parquet"


@pytest.mark.parametrize(
    ("selections", "expected_labels"),
    [
        ({"qcd": None, "top": None, "vb": None}, [0, 1, 2, -1]),
        ({"light": None, "heavy": None}, [0, 1, 1, 1]),
        ({"top": None, "scalar": "label_Hbb"}, [-1, 0, -1, 1]),
    ],
)
def test_split_labels_a_mixed_file_by_its_truth(tmp_path, mixed_path, selections, expected_labels):
    classes = [JetClassFiles(name, [mixed_path], where) for name, where in selections.items()]
    labels = np.full(JET_COUNT, -1)
    for table in split_classes(tmp_path, classes):
        labels[table["entry"]] = table["label"]
    np.testing.assert_array_equal(labels, np.resize(expected_labels, JET_COUNT))


def test_split_rejects_classes_that_share_jets(tmp_path, mixed_path):
    unlabeled_path = write_random_jets(JET_COUNT, tmp_path / "unlabeled.h5", seed=0)
    for path, names in ((mixed_path, ("top", "heavy")), (unlabeled_path, ("qcd", "top"))):
        with pytest.raises(InputError, match=f"{names[0]} and {names[1]} select the same jets"):
            split_classes(tmp_path, [JetClassFiles(name, [path]) for name in names])


def test_splits_are_disjoint_and_complete(tmp_path):
    tables = run_split(tmp_path, write_random_jets(JET_COUNT, tmp_path / "copy.h5", seed=0))
    train, fit, test = ({row.tobytes() for row in table["constituents"]} for table in tables)
    # The copy of a jet in a second file gets the split of the original.
    assert not (train & fit) | (train & test) | (fit & test)
    assert sum(len(table["pt"]) for table in tables) == 4 * JET_COUNT
    assert [set(table["label"]) for table in tables] == [{0, 1, 2}, {0}, {0, 1, 2}]


def test_split_rejects_one_file_in_mev(tmp_path):
    with pytest.raises(InputError, match=r"mev\.h5.*MeV"):
        run_split(tmp_path, write_random_jets(JET_COUNT, tmp_path / "mev.h5", seed=5, pt_scale=1000))
    assert not list(tmp_path.glob("*_split.h5"))
