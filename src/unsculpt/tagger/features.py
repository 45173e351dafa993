"""The network's input features, standardized for jets with a pT of several hundred GeV.

The order of the features and every constant in their formulas are part of the stored format: a model file
does not contain them, so changing one changes the scores of every saved tagger.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unsculpt.core.jets import Jets

NODE_FEATURE_COUNT = 7
PAIR_FEATURE_COUNT = 5
JET_FEATURE_COUNT = 2
# Part of the stored format. They keep the logarithms finite for padding and for a pair (i, i).
MIN_PT = 1e-6
SQUARED_DISTANCE_OFFSET = 1e-4


class Features(NamedTuple):
    """The features of N jets that are padded to L constituents."""

    nodes: Tensor  # (N, L, 7)
    pairs: Tensor  # (N, 5, L (L + 1) / 2), each unordered pair once
    jet: Tensor  # (N, 2)
    constituent_mask: Tensor  # (N, L), False for padding


class PairIndices(NamedTuple):
    """The indices that convert between an (L, L) matrix and its P unordered pairs."""

    constituents: Tensor  # (2, P), the two constituents of each pair
    pairs: Tensor  # (L * L,), the pair of each matrix element


def convert_to_tensors(jets: Jets, max_length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the highest-pT constituents, (N, `max_length`, 3), and the jets' pT, eta, phi, mass, (N, 4)."""
    constituents = np.ascontiguousarray(jets.constituents[:, :max_length])
    kinematics = np.column_stack([jets.pt, jets.eta, jets.phi, jets.mass])
    return torch.as_tensor(constituents, device=device), torch.as_tensor(kinematics, device=device)


def compute_features(constituents: Tensor, kinematics: Tensor) -> Features:
    """Compute the features of `constituents`, (N, L, 3), and `kinematics`, (N, 4), both in GeV."""
    pt, eta, phi = constituents.unbind(-1)
    jet_pt, jet_eta, jet_phi, mass = kinematics[:, None].unbind(-1)
    constituent_mask = pt > 0
    log_pt = pt.clamp(min=MIN_PT).log()
    log_energy = log_pt + eta.cosh().log()
    # The detector is symmetric in eta, so jets with eta < 0 are mirrored.
    delta_eta = (eta - jet_eta) * torch.where(jet_eta < 0, -1.0, 1.0) * constituent_mask
    delta_phi = ((phi - jet_phi + math.pi) % math.tau - math.pi) * constituent_mask
    # The offsets and scales are part of the stored format.
    node_features = [
        (log_pt - 2) * 0.7,
        (log_energy - 2) * 0.7,
        (log_pt - jet_pt.log() + 4) * 0.7,
        (log_energy - torch.hypot(jet_pt * jet_eta.cosh(), mass).log() + 4) * 0.7,
        (torch.hypot(delta_eta, delta_phi) - 0.2) * 4,
        delta_eta * 4,
        delta_phi * 4,
    ]
    jet_features = [(jet_pt.log() - 6.3) * 4, (mass.clamp(min=1).log() - 4.6) * 2]
    return Features(
        nodes=torch.stack(node_features, -1) * constituent_mask[..., None],
        pairs=_compute_pair_features(log_pt, delta_eta, delta_phi),
        jet=torch.cat(jet_features, -1),
        constituent_mask=constituent_mask,
    )


@cache
@torch.inference_mode(False)  # Autograd cannot use a tensor that was cached in inference mode.
def get_pair_indices(length: int, device: torch.device) -> PairIndices:
    """Return the indices of the unordered pairs of `length` constituents, including each pair (i, i)."""
    constituent_indices = torch.triu_indices(length, length, device=device)
    rows, columns = constituent_indices
    pair_indices = torch.arange(len(rows), device=device)
    matrix = pair_indices.new_empty(length, length)
    matrix[rows, columns] = pair_indices
    matrix[columns, rows] = pair_indices
    return PairIndices(constituent_indices, matrix.flatten())


def _compute_pair_features(log_pt: Tensor, eta: Tensor, phi: Tensor) -> Tensor:
    """Compute the distance, and the logarithms of distance, kT, momentum fraction and squared mass."""
    # Shape (3, L, N), so that selecting a constituent copies a contiguous row.
    coordinates = torch.stack([log_pt.T, eta.T, phi.T])
    first_indices, second_indices = get_pair_indices(eta.shape[1], eta.device).constituents
    first_log_pt, first_eta, first_phi = coordinates.index_select(1, first_indices)
    second_log_pt, second_eta, second_phi = coordinates.index_select(1, second_indices)
    squared_distance = (first_eta - second_eta).square_() + (first_phi - second_phi).square_()
    distance = (squared_distance + SQUARED_DISTANCE_OFFSET).sqrt_()
    log_distance = distance.log()
    min_log_pt = torch.minimum(first_log_pt, second_log_pt)
    log_kt = min_log_pt + log_distance
    log_fraction = min_log_pt - (first_log_pt.exp() + second_log_pt.exp()).log_()
    # m^2 = pT1 pT2 distance^2, up to terms of fourth order in the distance.
    log_squared_mass = first_log_pt + second_log_pt + 2 * log_distance
    # The offsets and scales are part of the stored format.
    features = [distance * 2, log_distance + 2, log_kt / 2, log_fraction + 1.5, log_squared_mass / 3]
    return torch.stack([feature.T for feature in features], dim=1)
