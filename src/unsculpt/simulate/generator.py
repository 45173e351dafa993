"""Proton collisions at 13 TeV from Pythia 8."""

import awkward as ak
import numpy as np

from unsculpt.errors import UnsculptError
from unsculpt.simulate.availability import check_pythia_installed

_HADRONIC_W = ("24:onMode = off", "24:onIfAny = 1 2 3 4 5")
_HADRONIC_Z = ("23:onMode = off", "23:onIfAny = 1 2 3 4 5")
PROCESS_SETTINGS = {
    "qcd": ("HardQCD:all = on",),
    "top": ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on", *_HADRONIC_W),
    "vb": ("WeakDoubleBoson:ffbar2ZW = on", *_HADRONIC_W, *_HADRONIC_Z),
}
NEUTRINO_PDG_IDS = (12, 14, 16)
# With seed 0, Pythia seeds itself from the clock.
SEED_RANGE = (1, 900_000_000)


class EventGenerator:
    """A generator of one process, whose hard partons have a pT of at least `min_parton_pt` GeV."""

    def __init__(
        self, jet_class: str, min_parton_pt: float, multiple_interactions: bool, rng: np.random.Generator
    ) -> None:
        check_pythia_installed()
        import pythia8mc

        self._pythia = pythia8mc.Pythia("", False)
        settings = (
            "Print:quiet = on",
            "Beams:eCM = 13000",
            "Random:setSeed = on",
            f"Random:seed = {rng.integers(*SEED_RANGE)}",
            f"PhaseSpace:pTHatMin = {min_parton_pt}",
            f"PartonLevel:MPI = {'on' if multiple_interactions else 'off'}",
            *PROCESS_SETTINGS[jet_class],
        )
        are_settings_valid = all(self._pythia.readString(setting) for setting in settings)
        if not are_settings_valid or not self._pythia.init():
            raise UnsculptError(
                f"Pythia failed to initialize for {jet_class} events with min_parton_pt={min_parton_pt:g} GeV"
            )

    def generate_visible_particles(self, event_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Generate events, and return their final-state particles except neutrinos.

        The results are (pT in GeV, eta, phi), shape (N, 3), and each particle's event index, shape (N,).
        """
        particles = self._pythia.nextBatch(event_count).prt
        event_indices = np.repeat(np.arange(len(particles)), ak.to_numpy(ak.num(particles)))
        status = _flatten_events(particles["status"])
        pdg_id = _flatten_events(particles["id"])
        px = _flatten_events(particles["p", "px"])
        py = _flatten_events(particles["p", "py"])
        pz = _flatten_events(particles["p", "pz"])
        pt = np.hypot(px, py)
        visible_mask = (status > 0) & ~np.isin(np.abs(pdg_id), NEUTRINO_PDG_IDS) & (pt > 0)
        eta = np.arcsinh(pz[visible_mask] / pt[visible_mask])
        phi = np.arctan2(py[visible_mask], px[visible_mask])
        return np.column_stack([pt[visible_mask], eta, phi]), event_indices[visible_mask]


def _flatten_events(values: ak.Array) -> np.ndarray:
    return ak.to_numpy(ak.flatten(values))
