import numpy as np
import pytest

from unsculpt.core.chunked_stats import compute_quantiles

LEVELS = (0, 0.005, 0.3, 0.5, 0.999, 1)


@pytest.mark.parametrize("value_count", [1, 127, 128, 1000, 30_000])
@pytest.mark.parametrize("convert", [np.asarray, np.sort, np.round, np.sign])
@pytest.mark.parametrize("chunk_count", [1, 3, 50])
def test_quantiles_equal_numpy_for_any_chunks(value_count, convert, chunk_count):
    rng = np.random.default_rng(0)
    values = convert(rng.standard_cauchy(value_count))
    chunks = np.split(values, np.sort(rng.integers(0, value_count, chunk_count - 1)))
    expected = np.quantile(values, LEVELS, method="lower")
    np.testing.assert_array_equal(compute_quantiles(lambda: chunks, LEVELS), expected)
