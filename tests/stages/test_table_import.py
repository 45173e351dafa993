"""The scattered import of score tables, against the loader that reads all files at once."""

import numpy as np
import pandas as pd
import pytest
from helpers import load_scores

from unsculpt import InputError
from unsculpt.config.schema import Config
from unsculpt.datasets.columns import Columns
from unsculpt.datasets.inputs import resolve_inputs
from unsculpt.io.hdf5_tables import read_table
from unsculpt.planning.tables import MERGED_TABLES, TablePlan
from unsculpt.simulate.toy import toy_jets
from unsculpt.stages.table_import import import_group, merge_groups

DATASET = """
weight: generator
luminosity: 2
samples:
  light: {files: "light_*.parquet", role: background, cross_section: 4}
  wboson: {files: "w_*.parquet", role: signal, cross_section: 0.1}
  heavy: {files: heavy.parquet, role: background, cross_section: 1, sum_of_weights: 5000}
"""
COLUMNS = {"scores": ["w=p_vb / (p_vb + p_qcd)"], "conditions": ["mass"], "where": "mass > 50"}


@pytest.fixture
def dataset_path(tmp_path):
    for seed, name in enumerate(["light_0", "light_1", "light_2", "w_0", "w_1", "heavy"]):
        table = pd.DataFrame(toy_jets(300, 2 * name.startswith("w"), seed)).assign(generator=1.0 + seed)
        table.loc[: 20 * (seed == 1), "p_qcd"] = -10
        # No row of this file passes the selection, but its weights count.
        table.assign(mass=table.mass.clip(upper=40 if seed == 2 else None)).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    (tmp_path / "dataset.yaml").write_text(DATASET)
    return tmp_path / "dataset.yaml"


def import_splits(dataset_path, **fields):
    """Run the jobs of the workflow, with one per file, and return the fit and the test table."""
    directory = dataset_path.parent
    tables = COLUMNS | {"dataset": dataset_path, "files_per_job": 1} | fields
    plan = TablePlan(Config.from_mapping({"tables": tables}))
    for name, group in plan.groups.items():
        import_group(
            group,
            *(directory / f"{name}_{suffix}" for suffix in ("fit.h5", "test.h5", "summary.json")),
            columns=Columns.from_mapping(plan.get_columns(group.role)),
            against=(),
            needs_sum_of_weights=plan.needs_sum_of_weights(name),
            fit_fraction=0.5,
            seed=0,
        )
    for split in ("fit", "test"):
        roles = MERGED_TABLES[split].roles
        merge_groups(
            [directory / f"{name}_{split}.h5" for name in plan.select_groups(roles)],
            [directory / f"{name}_summary.json" for name in plan.select_groups(roles)],
            directory / f"{split}.h5",
            directory / f"{split}.json",
            plan.get_normalization(roles),
            plan.get_labels(roles),
        )
    return [pd.DataFrame(read_table(directory / f"{split}.h5")) for split in ("fit", "test")]


def test_merged_splits_have_the_rows_and_weights_of_the_whole_dataset(dataset_path):
    fit, test = import_splits(dataset_path)
    assert set(fit.label) == {0}
    merged = pd.concat([fit, test]).sort_values("mass")
    expected = load_scores(resolve_inputs([dataset_path]), Columns.from_mapping(COLUMNS))
    rows = np.column_stack([expected.conditions, expected.scores, expected.weights, expected.labels])
    assert merged.w.isna().any()
    np.testing.assert_allclose(merged[["mass", "w", "weight", "label"]], rows[rows[:, 0].argsort()])


def test_merge_rejects_a_file_in_mev_that_the_selection_empties(dataset_path):
    path = dataset_path.with_name("light_0.parquet")
    pd.read_parquet(path).eval("mass = 1000 * mass").to_parquet(path)
    with pytest.raises(InputError, match=r"light_0\.parquet.*MeV"):
        import_splits(dataset_path, where="50 < mass < 200")


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [({"where": "mass < 0"}, "keeps none of 1200 rows"), ({"label": "label + 1"}, "is never 0")],
)
def test_merge_rejects_an_empty_background(dataset_path, fields, expected_message):
    with pytest.raises(InputError, match=expected_message):
        import_splits(dataset_path, **fields)
