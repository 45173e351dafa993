"""A toy file in the CMS NanoAOD layout, for the tutorial and for tests."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from unsculpt.simulate.toy import toy_jets
from unsculpt.utils.atomic_write import write_atomically

SENTINEL_FRACTION = 0.02
NEGATIVE_WEIGHT_FRACTION = 0.03


def write_nanoaod(path: str | Path, jets: int = 100_000, seed: int = 0, label: int = 0) -> None:
    """Write toy jets to a ROOT file in the CMS NanoAOD layout.

    The tree ``Events`` has zero or more jets per event, in the branches ``FatJet_pt`` and
    ``FatJet_msoftdrop`` (both in GeV) and ``FatJet_particleNet_WvsQCD``, and the per-event branches
    ``genWeight`` and ``isSignal``. As in real files, 2 % of the masses are the sentinel -1, 2 % of the
    scores are the sentinel -10, and 3 % of the weights are negative.

    Parameters
    ----------
    path : str or pathlib.Path
        Output file. An existing file is replaced.
    jets : int, default 100000
        Number of jets; the number of events is about the same.
    seed : int, default 0
        Random seed.
    label : int, default 0
        Class of the jets: 0 for QCD, 1 for top, 2 for W/Z.
    """
    rng = np.random.default_rng(seed)
    toy_columns = toy_jets(jets, label, seed)
    jet_counts = np.bincount(rng.integers(jets, size=jets))
    event_count = len(jet_counts)
    jet_columns = {
        "pt": toy_columns["pt"],
        "msoftdrop": np.where(rng.random(jets) < SENTINEL_FRACTION, -1, toy_columns["mass"]),
        "particleNet_WvsQCD": np.where(rng.random(jets) < SENTINEL_FRACTION, -10, toy_columns["p_vb"]),
    }
    branches = {
        "FatJet": ak.zip(
            {
                name: ak.unflatten(column.astype(np.float32), jet_counts)
                for name, column in jet_columns.items()
            }
        ),
        "genWeight": np.where(rng.random(event_count) < NEGATIVE_WEIGHT_FRACTION, -1, 1).astype(np.float32),
        "isSignal": np.full(event_count, label != 0),
    }
    with (
        write_atomically(Path(path)) as temporary_path,
        temporary_path.open("w+b") as stream,
        uproot.recreate(stream) as file,
    ):
        file.mktree("Events", branches)
