"""Jet reconstruction: detector smearing, then anti-kt clustering with FastJet."""

import awkward as ak
import fastjet
import numpy as np

from unsculpt.core.jets import MAX_CONSTITUENTS, compute_massless_momenta, wrap_angle
from unsculpt.simulate.options import PhysicsOptions

JET_RADIUS = 1.0
DETECTOR_MAX_ABS_ETA = 4.0


def simulate_detector(
    particles: np.ndarray, options: PhysicsOptions, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Smear `particles`, (pT, eta, phi) of shape (N, 3); return them and the mask of the detected ones."""
    noise = rng.standard_normal(particles.shape)
    resolution = options.pt_resolution
    pt = particles[:, 0] * np.exp(resolution * noise[:, 0] - resolution**2 / 2)
    eta, phi = (particles[:, 1:] + options.angle_resolution * noise[:, 1:]).T
    detected_mask = (pt > options.min_particle_pt) & (np.abs(eta) < DETECTOR_MAX_ABS_ETA)
    return np.column_stack([pt, eta, wrap_angle(phi)]), detected_mask


def cluster_leading_jets(particles: np.ndarray, event_indices: np.ndarray, min_pt: float) -> np.ndarray:
    """Return the hardest constituents of the leading jet of each event that has a jet above `min_pt` GeV.

    `particles` has shape (N, 3) and is sorted by `event_indices`. The result is zero padded, of shape
    (jets, MAX_CONSTITUENTS, 3).
    """
    particle_counts = np.unique(event_indices, return_counts=True)[1]
    event_offsets = np.cumsum(particle_counts) - particle_counts
    momenta = dict(zip(("px", "py", "pz", "E"), compute_massless_momenta(particles), strict=True))
    events = ak.unflatten(ak.zip(momenta, with_name="Momentum4D"), particle_counts)
    clusters = fastjet.ClusterSequence(events, fastjet.JetDefinition(fastjet.antikt_algorithm, JET_RADIUS))
    jets = clusters.inclusive_jets(min_pt)
    leading_jet_indices = ak.argsort(jets["px"] ** 2 + jets["py"] ** 2, ascending=False)[:, :1]

    # For each leading jet, the rows of `particles` that it contains.
    row_indices = ak.flatten(clusters.constituent_index(min_pt)[leading_jet_indices] + event_offsets)
    pt = ak.unflatten(particles[ak.to_numpy(ak.flatten(row_indices)), 0], ak.num(row_indices))
    hardest_indices = ak.pad_none(row_indices[ak.argsort(pt, ascending=False)], MAX_CONSTITUENTS, clip=True)
    padded_indices = ak.to_numpy(ak.fill_none(hardest_indices, -1))
    return np.where(padded_indices[..., None] >= 0, particles[padded_indices], 0)
