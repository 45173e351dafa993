from dataclasses import replace

import pytest
from evaluation_helpers import MARKUP_NAME, get_one_score_result, get_raw_result

from unsculpt.core.estimate import Estimate
from unsculpt.evaluation.recommendation import recommend_cuts


def make_result(efficiencies, max_tested_rejection=1, has_signal=True):
    """Return a flat result with `efficiencies` by rejection, and 0 at the other cuts."""
    result = get_one_score_result()
    discriminant = result.discriminants[MARKUP_NAME]
    cuts = [
        replace(cut, efficiency={"vb": Estimate(efficiencies.get(cut.rejection, 0), 0.01)})
        for cut in discriminant.flat.cuts
    ]
    flatness = discriminant.flat.flatness
    tests = [test for test in flatness.tests if test.rejection <= max_tested_rejection]
    flat = replace(discriminant.flat, cuts=cuts, flatness=replace(flatness, tests=tests))
    discriminant = replace(discriminant, flat=flat, auc_kept=discriminant.auc_kept if has_signal else {})
    return replace(result, discriminants={MARKUP_NAME: discriminant})


def test_recommended_cut_has_the_largest_gain_among_flat_and_tested_working_points():
    results = {
        "not flat": get_raw_result(),
        "untested": make_result({0.9: 0.1, 0.999: 0.9}, max_tested_rejection=0.99),
        "no working point": make_result({0.995: 0.9}),
        "best": make_result({0.9: 0.6, 0.99: 0.2, 0.999: 0.05}),
    }
    (recommended,) = recommend_cuts(results)
    assert (recommended.result_name, recommended.signal_name, recommended.cut.rejection) == (
        "best",
        "vb",
        0.99,
    )
    assert recommended.significance_gain == pytest.approx(2, rel=0.01)


def test_recommended_cut_without_signal_is_the_tightest_tested_one_of_the_first_result():
    results = {"first": make_result({}, 0.99, has_signal=False), "second": make_result({}, has_signal=False)}
    (recommended,) = recommend_cuts(results)
    assert (recommended.result_name, recommended.signal_name, recommended.cut.rejection) == (
        "first",
        None,
        0.99,
    )


def test_cut_that_lowers_the_significance_is_not_recommended():
    assert recommend_cuts({"weak": make_result({0.5: 0.6, 0.9: 0.3})}) == []
