import re

from evaluation_helpers import MARKUP_NAME, get_one_score_result, get_raw_result, get_three_class_result

from unsculpt.core.estimate import Estimate
from unsculpt.evaluation.results import ClosureSummary
from unsculpt.report.summary_tables import (
    build_flatness_table,
    build_order_table,
    build_working_point_table,
    format_summary,
    format_verdicts,
)
from unsculpt.splot.results import ClosureResult, CutEfficiency


def get_column(table, name):
    return [row[table.header.index(name)] for row in table.rows]


def test_summary_names_the_methods_that_are_not_flat():
    sentences = format_verdicts({"quantile": get_one_score_result(), "disco": get_raw_result()})
    assert sentences[0] == "Flat on these jets: 1 of 2 scores."
    assert sentences[1].startswith(f"NOT flat: disco, {MARKUP_NAME}: ")


def test_summary_reports_the_closure_count():
    cuts = [CutEfficiency(0.9, 0.5, Estimate(0.5, 0.1), Estimate(0.5, 0.1))] * 7
    (sentence,) = format_summary({}, ClosureSummary(ClosureResult("cnots", "p_vb", cuts, cuts), 6, 3))
    assert sentence.endswith("within 3 standard errors at 6 of 7 cuts.")


def test_flatness_table_has_a_raw_cell_only_for_decorrelators():
    table = build_flatness_table({"quantile": get_one_score_result(), "disco": get_raw_result()})
    discriminant = get_one_score_result().discriminants[MARKUP_NAME]
    raw_chi2 = f"{discriminant.raw.flatness.chi2_per_ndf:.2f}"
    assert get_column(table, "chi2/ndf, raw") == [raw_chi2, "-"]
    assert get_column(table, "chi2/ndf") == [f"{discriminant.flat.flatness.chi2_per_ndf:.2f}", raw_chi2]
    assert get_column(table, "result") == ["flat", "NOT flat"]


def test_order_table_has_one_row_per_decorrelator_and_marks_a_shortened_schedule():
    (label,) = get_column(
        build_order_table({"cnots": get_three_class_result(), "raw": get_raw_result()}), "method"
    )
    assert re.fullmatch(r"Cnots, source target, [\d.]+ % of its schedule", label)


def test_working_point_table_names_the_column_that_apply_writes():
    table = build_working_point_table({"quantile": get_one_score_result()})
    assert get_column(table, "score") == [MARKUP_NAME] * 5 + ["tau_b_21_b_7_7_flat"] * 5
    assert get_column(table, "rejection") == ["50 %", "90 %", "95 %", "99 %", "99.9 %"] * 2
    assert "method" not in table.header
