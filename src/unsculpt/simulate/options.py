"""Settings of the simulation."""

from pydantic import Field

from unsculpt.utils.options import Count, Options, Positive


class PhysicsOptions(Options):
    """Settings of the event generator and the detector."""

    multiple_interactions: bool = False
    """Simulate the underlying event, which takes about four times as long."""
    pt_resolution: float = Field(default=0.1, ge=0, le=1)
    """Width of the log-normal smearing of each particle's pT."""
    angle_resolution: float = Field(default=0.02, ge=0, le=1)
    """Width of the Gaussian smearing of each particle's eta and phi."""
    min_particle_pt: Positive = 0.5
    """Minimum measured pT of a detected particle, in GeV."""


class SimulationOptions(Options):
    """The samples to simulate if the config names no input files."""

    qcd: Count = 200_000
    """Number of selected QCD jets."""
    top: Count = 40_000
    """Number of selected top jets."""
    vb: Count = 40_000
    """Number of selected W and Z jets."""
    shard_size: Count = 20_000
    """Maximum number of jets per shard; each shard is one job."""
    physics: PhysicsOptions = PhysicsOptions()

    def compute_shard_sizes(self, jet_class: str) -> list[int]:
        """Return the number of jets in each shard of `jet_class`."""
        jet_count: int = getattr(self, jet_class)
        return [min(self.shard_size, jet_count - start) for start in range(0, jet_count, self.shard_size)]
