import numpy as np
import pytest
from numpy.testing import assert_allclose

from unsculpt.core.scores import Discriminant, index_discriminants, list_discriminants
from unsculpt.errors import InputError


@pytest.mark.parametrize(("score_kind", "encode"), [("probability", np.array), ("logit", np.log)])
def test_discriminants_of_classes_are_fractions_of_unnormalized_scores(score_kind, encode):
    scores = encode([[0.1, 0.3, 0.4]])
    fractions = [
        discriminant.convert_values(discriminant.compute_values(scores, score_kind))[0]
        for discriminant in list_discriminants(3, has_classes=True)
    ]
    assert_allclose(fractions, [1 / 8, 3 / 8, 4 / 8, 3 / 4, 4 / 5])


@pytest.mark.parametrize("kind", ["vs_rest", "vs_background"])
def test_values_keep_the_order_of_fractions_that_round_to_one(kind):
    scores = np.array([[0, 1, 0], [1e-20, 1e-20, 1], [1e-25, 1e-25, 1], [1e-30, 0, 1], [0, 0, 1]])
    values = Discriminant(2, kind).compute_values(scores, "probability")
    assert (np.diff(values) > 0).all()
    assert Discriminant(2, kind).convert_values(values).tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(("score_count", "has_classes"), [(1, False), (3, False), (2, True)])
def test_only_three_or_more_classes_have_ratios_to_the_background(score_count, has_classes):
    assert len(list_discriminants(score_count, has_classes)) == score_count


def test_score_must_not_have_the_name_of_a_ratio():
    score_names = ["qcd", "top", "top_vs_background"]
    assert list(index_discriminants(score_names, has_classes=False)) == score_names
    with pytest.raises(InputError, match="'top_vs_background' is reserved"):
        index_discriminants(score_names, has_classes=True)
