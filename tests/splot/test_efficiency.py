import numpy as np
import pytest

from unsculpt import InputError, SPlot, efficiency_from_fits, fit_mass
from unsculpt.splot.toy import MASS_RANGE, toy_candidates


def test_efficiency_from_fits_is_unbiased_when_cut_changes_peak_width():
    rng = np.random.default_rng(0)
    true_efficiency = 0.4
    signal_pass_mask = rng.random(30_000) < true_efficiency
    mass = np.concatenate([rng.normal(0.5, np.where(signal_pass_mask, 0.03, 0.07)), rng.random(100_000)])
    pass_mask = np.concatenate([signal_pass_mask, rng.random(100_000) < 0.1])
    inclusive_fit = fit_mass(mass, (0, 1), {"signal": "double_gaussian", "background": "exponential"})
    sweighted = SPlot(inclusive_fit).mean(mass, pass_mask)
    fitted = efficiency_from_fits(fit_mass(mass[pass_mask], (0, 1)), fit_mass(mass[~pass_mask], (0, 1)))
    assert abs(sweighted.value - true_efficiency) > 5 * sweighted.error
    assert abs(fitted.value - true_efficiency) < 3 * fitted.error < 0.025


def test_efficiency_from_fits_rejects_unknown_component():
    fit = fit_mass(toy_candidates(2000).mass, MASS_RANGE)
    with pytest.raises(InputError, match=r"component must be one of passing\.names=.* got 'sig'"):
        efficiency_from_fits(fit, fit, "sig")
