"""A fast parametric model of tagged jets, for examples, tests and benchmarks."""

import numpy as np
from scipy.special import softmax

from unsculpt.core.jets import SCORE_COLUMNS, Selection

# Of top and of W/Z jets, in GeV; shape (2, 1), to broadcast against the jets.
PEAK_MASSES = np.array([[173.0], [85.0]])
# The other signal jets have the mass distribution of QCD jets.
PEAK_FRACTION = 0.85
SELECTION = Selection()


def toy_jets(size: int, label: int = 0, seed: int = 0, peak_width: float = 0.12) -> dict[str, np.ndarray]:
    """Generate toy jets with three class probabilities that depend on the jet mass.

    The location, width and shape of the score distributions all change around the two signal masses,
    173 GeV and 85 GeV, so a cut on a score sculpts the mass spectrum.

    Parameters
    ----------
    size : int
        Number of jets.
    label : int, default 0
        Class of the jets: 0 for QCD, 1 for top, 2 for W/Z.
    seed : int, default 0
        Random seed. Each `label` has an independent random stream.
    peak_width : float, default 0.12
        Relative width of the signal peaks, and of the mass regions in which the scores change.

    Returns
    -------
    dict of str to numpy.ndarray
        Columns of shape (size,): ``mass`` (20 to 450 GeV), ``pt`` (above 450 GeV), ``label``, and the
        probabilities ``p_qcd``, ``p_top`` and ``p_vb``, which sum to 1.
    """
    rng = np.random.default_rng([seed, label])
    mass, pt = _sample_kinematics(size, label, peak_width, rng)
    scores = _sample_scores(mass, pt, label, peak_width, rng)
    columns: dict[str, np.ndarray] = {"mass": mass, "pt": pt, "label": np.full(size, label, np.int8)}
    return columns | dict(zip(SCORE_COLUMNS, scores, strict=True))


def _sample_kinematics(
    jet_count: int, label: int, peak_width: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mass and the pT, in GeV, of `jet_count` jets that pass the default selection."""
    candidate_count = 2 * jet_count + 100  # the mass window rejects some
    pt = SELECTION.min_pt * (1 + rng.pareto(5, candidate_count))
    mass = pt * rng.lognormal(-1.95, 0.6, candidate_count)
    if label:
        peak_mass = PEAK_MASSES[label - 1] * rng.lognormal(0, peak_width, candidate_count)
        mass = np.where(rng.random(candidate_count) < PEAK_FRACTION, peak_mass, mass)
    selected_indices = np.flatnonzero((mass > SELECTION.min_mass) & (mass < SELECTION.max_mass))[:jet_count]
    return mass[selected_indices], pt[selected_indices]


def _sample_scores(
    mass: np.ndarray, pt: np.ndarray, label: int, peak_width: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the QCD, top and W/Z probabilities, shape (3, N)."""
    # Two correlated latent variables, which model how top-like and how W/Z-like a jet is.
    substructure = np.array([[1.0, 0.0], [0.3, 0.95]]) @ rng.standard_normal((2, len(mass)))
    if label:
        substructure[label - 1] += 2
    log_pt = np.log(pt / SELECTION.min_pt)
    scaled_mass = np.tanh(np.log(mass / 110) * 2)
    peak_distance = np.log(mass / PEAK_MASSES - 0.05 * log_pt * mass / PEAK_MASSES) / peak_width
    resonance = np.exp(-0.5 * peak_distance**2)
    trend = np.array([[1.2], [-0.4]]) * scaled_mass - 2.6 - 0.5 * log_pt
    logits = trend + 1.5 * resonance + (0.5 + 0.2 * scaled_mass) * substructure
    logits += (0.3 + 1.5 * resonance) * np.logaddexp(0, 1.5 * substructure) / 1.5
    return softmax(np.vstack([np.zeros(len(mass)), logits]), axis=0)
