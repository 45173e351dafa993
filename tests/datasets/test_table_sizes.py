import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

from unsculpt.datasets.table_sizes import estimate_value_count


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_value_count_ignores_the_columns_that_are_not_read(tmp_path, suffix):
    table = pd.DataFrame(np.ones((3000, 20)), columns=[f"x{index}" for index in range(20)])
    paths = [tmp_path / f"{name}{suffix}" for name in ("full", "empty")]
    for path, rows in zip(paths, (table, table[:0]), strict=True):
        rows.to_csv(path, index=False) if suffix == ".csv" else rows.to_parquet(path)
    assert estimate_value_count(paths, ["x0 / (x0 + x1)", "x2"], None) == 3 * 3000


def test_value_count_has_one_row_per_jet(tmp_path):
    jet_counts = np.random.default_rng(0).poisson(2.5, 10_000)
    with uproot.recreate(tmp_path / "jets.root") as file:
        mass = ak.unflatten(np.ones(jet_counts.sum()), jet_counts)
        file["Events"] = {"mass": mass, "weight": np.ones(len(jet_counts))}
    value_count = estimate_value_count([tmp_path / "jets.root"], ["mass", "weight"], None)
    assert value_count == pytest.approx(2 * jet_counts.sum(), rel=0.05)
