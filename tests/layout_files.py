"""The same toy jets as a file in each known layout, written from the layouts' published descriptions."""

from functools import partial

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import uproot

from unsculpt.core.jets import Jets, compute_massless_momenta
from unsculpt.simulate.toy import toy_jets

JET_COUNT = 900
JETS_PER_EVENT = 3
SLOT_COUNT = 6

RNG = np.random.default_rng(0)
TOY = toy_jets(JET_COUNT)
PARTICLES = RNG.uniform([20, 0.2, 1], [200, 1, 2], (JET_COUNT, SLOT_COUNT, 3))
PARTICLE_MASK = np.arange(SLOT_COUNT) < RNG.integers(3, SLOT_COUNT + 1, (JET_COUNT, 1))
PARTICLES[~PARTICLE_MASK] = 0
PARTICLE_COUNTS = PARTICLE_MASK.sum(axis=1)
JETS = Jets.from_constituents(PARTICLES)
PT, ETA, PHI = np.moveaxis(PARTICLES, -1, 0)
PX, PY, PZ, ENERGY = compute_massless_momenta(PARTICLES)
TAU1 = RNG.uniform(0.5, 1, JET_COUNT)
TAU2 = RNG.uniform(0, 0.5, JET_COUNT)
ZEROS = np.zeros(JET_COUNT, int)


def group_by_jet(padded):
    return ak.unflatten(padded[PARTICLE_MASK], PARTICLE_COUNTS)


def group_by_event(values, count_per_jet=1):
    """Group `values` into events of `JETS_PER_EVENT` jets, each followed by an empty event."""
    counts = np.broadcast_to(count_per_jet, JET_COUNT).reshape(-1, JETS_PER_EVENT).sum(axis=1)
    return ak.unflatten(values, np.column_stack([counts, np.zeros_like(counts)]).ravel())


def make_records(**fields):
    return np.rec.fromarrays(fields.values(), names=list(fields))


def write_root(tree, columns, directory):
    with uproot.recreate(directory / "jets.root") as file:
        file.mktree(tree, columns)
    return directory / "jets.root"


def write_hdf5(columns, directory):
    with h5py.File(directory / "jets.h5", "w") as file:
        file.update(columns)
    return directory / "jets.h5"


def write_pandas(columns, directory, **options):
    pd.DataFrame(columns).to_hdf(directory / "jets.h5", key="table", **options)
    return directory / "jets.h5"


def write_parquet(columns, directory):
    ak.to_parquet(ak.Array(columns), directory / "jets.parquet")
    return directory / "jets.parquet"


def make_nanoaod_columns(particle_prefix, link_prefix, index_name, **extra_particle_columns):
    """Store the particles in reverse order, so that only the links assign them to the correct jets."""
    padded_columns = {"pt": PT, "eta": ETA, "phi": PHI} | extra_particle_columns
    columns = {
        f"{particle_prefix}_{name}": group_by_event(padded[PARTICLE_MASK], PARTICLE_COUNTS)[:, ::-1]
        for name, padded in padded_columns.items()
    }
    jet_indices = np.repeat(np.arange(JET_COUNT) % JETS_PER_EVENT, PARTICLE_COUNTS)
    return columns | {
        "FatJet_pt": group_by_event(JETS.pt),
        "FatJet_msoftdrop": group_by_event(TOY["mass"]),
        "FatJet_particleNet_WvsQCD": group_by_event(TOY["p_vb"]),
        f"{link_prefix}_jetIdx": group_by_event(jet_indices, PARTICLE_COUNTS),
        f"{link_prefix}_{index_name}": ak.local_index(columns[f"{particle_prefix}_pt"])[:, ::-1],
        "genWeight": np.ones(2 * JET_COUNT // JETS_PER_EVENT),
    }


JETCLASS_COLUMNS = {
    "part_px": group_by_jet(PX),
    "part_py": group_by_jet(PY),
    "part_pz": group_by_jet(PZ),
    "jet_sdmass": TOY["mass"],
    "jet_tau1": TAU1,
    "jet_tau2": TAU2,
}
# Layout name -> function that writes a file into a directory and returns its path.
LAYOUT_WRITERS = {
    "jetclass": partial(write_root, "tree", JETCLASS_COLUMNS | {"label_QCD": np.ones(JET_COUNT)}),
    "jetclass2": partial(write_parquet, JETCLASS_COLUMNS | {"jet_label": ZEROS + 170}),
    "rodem": partial(
        write_hdf5,
        {
            "objects/jets/jet1_cnsts": np.dstack([PARTICLES, np.zeros_like(PT)]),
            "objects/jets/jet1_obs": np.column_stack([JETS.pt, JETS.eta, JETS.phi, JETS.mass, TAU1, TAU2]),
        },
    ),
    "top_landscape": partial(
        write_pandas,
        {
            f"{name}_{slot_index}": padded[:, slot_index]
            for slot_index in range(SLOT_COUNT)
            for name, padded in (("E", ENERGY), ("PX", PX), ("PY", PY), ("PZ", PZ))
        }
        | {"is_signal_new": ZEROS},
        format="table",
    ),
    "nanoaod": partial(write_root, "Events", make_nanoaod_columns("PFCand", "FatJetPFCand", "pfCandIdx")),
    "pfnano": partial(
        write_root,
        "Events",
        make_nanoaod_columns("PFCands", "FatJetPFCands", "pFCandsIdx", puppiWeight=np.ones_like(PT)),
    ),
    "atlas_ftag": partial(
        write_hdf5,
        {
            "jets": make_records(
                pt=1000 * JETS.pt,
                eta=JETS.eta,
                mass=1000 * TOY["mass"],
                R10TruthLabel_R22v1=ZEROS + 10,
                GN2X_phbb=TOY["p_vb"],
                GN2X_ptop=TOY["p_top"],
                GN2X_pqcd=TOY["p_qcd"],
            ),
            "flow": make_records(
                valid=PARTICLE_MASK,
                flow_pt=np.where(PARTICLE_MASK, 1000 * PT, np.nan),
                flow_deta=np.where(PARTICLE_MASK, ETA - JETS.eta[:, None], np.nan),
                flow_dphi=PHI - JETS.phi[:, None],
            ),
        },
    ),
    "atlas_top": partial(
        write_hdf5,
        {
            "fjet_clus_pt": 1000 * PT,
            "fjet_clus_eta": ETA,
            "fjet_clus_phi": PHI,
            "fjet_m": 1000 * TOY["mass"],
            "fjet_D2": TAU2,
            "labels": ZEROS,
            "training_weights": TAU1,
        },
    ),
    "jetnet": partial(
        write_hdf5,
        {
            "particle_features": np.dstack(
                [ETA - JETS.eta[:, None], PHI - JETS.phi[:, None], PT / JETS.pt[:, None], PARTICLE_MASK]
            ),
            "jet_features": np.column_stack([JETS.pt, JETS.eta, JETS.mass, PARTICLE_COUNTS]),
        },
    ),
    "physlite": partial(
        write_root,
        "CollectionTree",
        {
            "AnalysisLargeRJetsAuxDyn.m": group_by_event(1000 * TOY["mass"]),
            "AnalysisLargeRJetsAuxDyn.D2": group_by_event(TAU2),
        },
    ),
    "lhco": partial(
        write_pandas, {"mj1": TOY["mass"], "tau1j1": TAU1, "tau2j1": TAU2, "label": np.zeros(JET_COUNT)}
    ),
    "weaver": partial(
        write_root,
        "Events",
        {
            "_label_": ZEROS,
            "label_QCD": np.ones(JET_COUNT, bool),
            "jet_sdmass": TOY["mass"],
            "score_label_Tbqq": TOY["p_top"],
            "score_label_QCD": TOY["p_qcd"],
            "score_label_Wqq": TOY["p_vb"],
        },
    ),
}
