"""The result of a search; the field names are the keys of limits.json."""

from dataclasses import dataclass
from typing import Literal

from unsculpt.core.results import Float, FloatArray, JsonEstimate, Omittable


@dataclass(frozen=True)
class UpperLimit:
    """The upper limit on mu at 95 % confidence level."""

    expected: float
    expected_band: tuple[float, ...]  # at -2, -1, 0, +1 and +2 standard deviations
    observed: Omittable[float] = None
    best_fit: Omittable[JsonEstimate] = None  # of the observed data; it may be negative


@dataclass(frozen=True)
class Limits:
    with_map_uncertainty: UpperLimit
    without_map_uncertainty: UpperLimit


@dataclass(frozen=True)
class ClosureTest:
    """The simulated pass histogram against its prediction, given the simulation's and the map's errors."""

    chi2: Float
    ndf: int


@dataclass(frozen=True)
class RegionSpectra:
    """The histograms of one region, each of shape (B,)."""

    prediction: FloatArray  # the background of the workspace before any fit
    map_errors: FloatArray  # of `prediction`
    simulation: FloatArray  # the sum of the background samples
    simulation_errors: FloatArray
    signals: dict[str, FloatArray]  # at mu = 1
    observed: Omittable[FloatArray] = None


@dataclass(frozen=True)
class Spectra:
    mass_name: str
    unit: str | None
    edges: FloatArray
    regions: dict[str, RegionSpectra]  # "pass" and "fail"


@dataclass(frozen=True, kw_only=True)
class LimitSummary:
    """The limits at one working point."""

    rejection: float
    achieved_rejection: float
    discriminant: str
    direction: Literal[">", "<"]
    cut: float  # on the flat discriminant
    is_unblinded: bool
    replica_count: int
    map_parameter_count: int
    signal_efficiencies: dict[str, Float]  # inside the mass range
    limits: Limits  # of the sum of the signals
    signal_limits: dict[str, Limits]  # of each signal that has passing jets, if there are several
    closure: ClosureTest
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class SearchResult(LimitSummary):
    """The limits at one working point, and the spectra that they follow from."""

    spectra: Spectra
