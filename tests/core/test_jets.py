import awkward as ak
import numpy as np
import vector

from unsculpt.core.jets import Jets, Selection


def test_jet_kinematics_agree_with_vector():
    rng = np.random.default_rng(0)
    constituents = np.stack([rng.exponential(30, (50, 20)), *rng.normal(0.5, 0.3, (2, 50, 20))], axis=-1)
    jets = Jets.from_constituents(constituents)
    pt, eta, phi = np.moveaxis(constituents, -1, 0)
    expected = ak.sum(vector.zip({"pt": pt, "eta": eta, "phi": phi, "mass": 0 * pt}), axis=1)
    for name in ("pt", "eta", "phi", "mass"):
        np.testing.assert_allclose(getattr(jets, name), getattr(expected, name), rtol=1e-5)
    assert (np.diff(jets.constituents[..., 0]) <= 0).all()


def test_empty_or_non_finite_jet_fails_selection():
    constituents = np.tile([[400.0, 0.1, 0.0], [300.0, 0.4, 0.2]], (3, 1, 1))
    constituents[1] = 0
    constituents[2, 1, 1] = np.nan
    assert Selection().compute_mask(Jets.from_constituents(constituents)).tolist() == [True, False, False]
