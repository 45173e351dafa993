from dataclasses import replace

import pytest
from evaluation_helpers import get_one_score_result, get_raw_result

from unsculpt.evaluation.labels import format_result_labels
from unsculpt.evaluation.results import TrainingPenalty


def make_result(method, score_names=("p_vb",), in_training=None, **options):
    result = get_one_score_result()
    discriminants = dict.fromkeys(score_names, *result.discriminants.values())
    fields = {"method": method, "target": options.get("target", "uniform"), "options": options}
    return replace(result, discriminants=discriminants, in_training=in_training, **fields)


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("cnots", {"target": "dirichlet"}, "Cnots, Dirichlet target"),
        ("cflow", {"recipe": "paper"}, "CFlow, published recipe"),
        ("quantile", {}, "Quantile map"),
        ("ddt", {"in_training": TrainingPenalty("disco", 2.0)}, "DDT, after DisCo, strength 2"),
        ("cflow", {"score_names": "ab", "joint": False}, "CFlow, separate maps"),
    ],
)
def test_label_describes_the_method_and_not_its_key(method, options, expected):
    assert format_result_labels({"key": make_result(method, **options)}) == {"key": expected}


def test_labels_are_distinct():
    results = {
        "joint": make_result("cflow", ("p_qcd", "p_top", "p_vb")),
        "vb": make_result("cflow"),
        "loose": make_result("ddt", ("p_top",)),
        "tight": make_result("ddt", ("p_top",)),
        "mode_5": replace(get_raw_result(), in_training=TrainingPenalty("mode", 5.0)),
    }
    assert list(format_result_labels(results).values()) == [
        "CFlow",
        "CFlow, p_vb alone",
        "DDT, p_top alone (loose)",
        "DDT, p_top alone (tight)",
        "MoDe, strength 5",
    ]
