import numpy as np
import pytest

from unsculpt import InputError, Template
from unsculpt.splot.options import PseudoDataOptions
from unsculpt.splot.pseudo_data import PseudoData
from unsculpt.splot.toy import toy_candidates


def build_pseudo_data(toy, **options):
    template = Template(toy_candidates(5000, signal_share=0, seed=1).mass)
    options = PseudoDataOptions.from_mapping({"mass_range": (0.1, 0.9), "signal_label": 1} | options)
    return PseudoData(toy.mass, toy.label, np.ones(len(toy.mass)), template, options, seed=0)


def test_pseudo_data_has_requested_signal_fraction_and_disjoint_template():
    toy = toy_candidates(10_000)
    pseudo_data = build_pseudo_data(toy, signal_share=0.2)
    assert pseudo_data.signal_mask.mean() == pytest.approx(0.2, abs=1e-3)
    assert 0.1 <= pseudo_data.mass.min() < pseudo_data.mass.max() <= 0.9
    assert toy.label[pseudo_data.template_indices].all()
    assert not set(pseudo_data.row_indices) & set(pseudo_data.template_indices)


def test_pseudo_data_rejects_range_without_signal():
    with pytest.raises(InputError, match=r"sweights\.mass_range .* got 0 with label 2"):
        build_pseudo_data(toy_candidates(1000), signal_label=2)


@pytest.mark.parametrize("mass_range", [(150, 50), (80, 80)])
def test_pseudo_data_options_reject_reversed_or_empty_range(mass_range):
    with pytest.raises(InputError, match="mass_range: the lower limit"):
        PseudoDataOptions.from_mapping({"mass_range": mass_range})
