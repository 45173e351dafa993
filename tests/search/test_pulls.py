from search_pulls import FLAT, RAW, measure_pulls


def test_flat_score_gives_standard_pulls_and_raw_score_does_not():
    """A small version of the benchmark, with and without injected signal."""
    flat_results = measure_pulls(6, 10_000, 20, [FLAT])
    assert [result.injected_mu for result in flat_results] == [0, 1]
    for result in flat_results:
        assert abs(result.pull_mean) < 0.3
        assert 0.7 < result.pull_width < 1.4
    for result in measure_pulls(1, 10_000, 0, [RAW]):
        assert result.w_pull_mean > 10
        assert result.pull_width > 5
