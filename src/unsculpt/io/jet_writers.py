"""Writing of jets in the JetClass and RODEM layouts."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from unsculpt.core.jets import Jets, compute_massless_momenta, wrap_angle
from unsculpt.io.formats.hdf5 import create_file
from unsculpt.utils.atomic_write import write_atomically

RODEM_OBSERVABLE_COUNT = 11


def write_jetclass(path: Path, jets: Jets) -> None:
    """Write the kinematic branches of the JetClass layout to a ROOT file."""
    constituent_mask = jets.constituents[..., 0] > 0
    constituent_counts = constituent_mask.sum(axis=1)
    px, py, pz, energy = compute_massless_momenta(jets.constituents)
    eta_sign = np.where(jets.eta < 0, -1, 1)[:, None]
    padded_columns = {
        "px": px,
        "py": py,
        "pz": pz,
        "energy": energy,
        "deta": eta_sign * (jets.constituents[..., 1] - jets.eta[:, None]),
        "dphi": wrap_angle(jets.constituents[..., 2] - jets.phi[:, None]),
    }
    jagged_columns = {
        name: ak.unflatten(column[constituent_mask].astype(np.float32), constituent_counts)
        for name, column in padded_columns.items()
    }
    branches = {
        "part": ak.zip(jagged_columns),
        "jet_pt": jets.pt,
        "jet_eta": jets.eta,
        "jet_phi": jets.phi,
        "jet_energy": energy.sum(axis=1).astype(np.float32),
        "jet_nparticles": constituent_counts.astype(np.float32),
    }
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w+b") as stream,
        uproot.recreate(stream) as file,
    ):
        file.mktree("tree", branches)


def write_rodem(path: Path, jets: Jets) -> None:
    """Write the leading-jet datasets of the RODEM layout to an HDF5 file; substructure columns are NaN."""
    observables = np.full((len(jets), RODEM_OBSERVABLE_COUNT), np.nan, np.float32)
    observables[:, :4] = np.column_stack([jets.pt, jets.eta, jets.phi, jets.mass])
    with write_atomically(path) as temporary_path, create_file(temporary_path) as file:
        file["objects/jets/jet1_obs"] = observables
        file.create_dataset("objects/jets/jet1_cnsts", data=jets.constituents, compression="gzip")
