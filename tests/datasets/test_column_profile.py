import numpy as np
import pytest

from unsculpt.datasets.column_profile import ColumnProfile, TableProfiler
from unsculpt.datasets.loader import load_rows
from unsculpt.io.files import open_table
from unsculpt.io.hdf5_tables import write_table


def test_column_profile_separates_valid_sentinel_and_non_finite_values():
    profile = ColumnProfile.from_values(np.array([0.25, 0.5, 0.75, -7, -7, np.nan, np.inf]), [-7, -8])
    assert profile.valid_values.tolist() == [0.25, 0.5, 0.75]
    assert profile.sentinel_counts == {-7: 2}
    assert profile.non_finite_count == 2
    assert profile.is_probability


@pytest.mark.parametrize(
    ("values", "expected_counts"),
    [
        pytest.param([*np.linspace(0, 1, 50), *[-999] * 5], {-999: 5}, id="float with code"),
        pytest.param([*range(50), *[-999] * 5], {-999: 5}, id="integer with code"),
        pytest.param([*range(100)] * 5, {}, id="count up to 99"),
        pytest.param([-1, 0, 1] * 20, {}, id="charge"),
        pytest.param([-1, 1] * 20, {}, id="sign"),
    ],
)
def test_profile_column_reports_the_sentinels_that_the_loader_masks(values, expected_counts, tmp_path):
    path = tmp_path / "table.h5"
    write_table(path, {"x": np.array(values)})
    with open_table(path) as reader:
        profile = TableProfiler(reader).profile_column("x")
    assert profile.sentinel_counts == expected_counts
    loaded = load_rows([path], ["x"]).evaluate_variable("x")
    np.testing.assert_array_equal(profile.valid_values, loaded[~np.isnan(loaded)])
