"""Jets as arrays, and the one definition of their kinematics."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from unsculpt.utils.options import Options, Positive

CLASSES = ("qcd", "top", "vb")
SCORE_COLUMNS = tuple(f"p_{name}" for name in CLASSES)
MAX_CONSTITUENTS = 100


def compute_massless_momenta(constituents: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return (px, py, pz, energy) in GeV, from `constituents` of shape (..., 3): pT, eta and phi."""
    # Double precision, because the mass is a small difference of large squares.
    pt, eta, phi = np.moveaxis(constituents, -1, 0).astype(np.float64)
    return pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta), pt * np.cosh(eta)


def wrap_angle(phi: np.ndarray) -> np.ndarray:
    """Return `phi` in [-pi, pi)."""
    return (phi + np.pi) % (2 * np.pi) - np.pi


@dataclass(frozen=True)
class Jets:
    """Jets in GeV. `constituents` is (N, 100, 3): pT, eta and phi, by descending pT, zero-padded."""

    constituents: np.ndarray
    pt: np.ndarray
    eta: np.ndarray
    phi: np.ndarray
    mass: np.ndarray

    @classmethod
    def from_constituents(cls, padded: np.ndarray) -> Self:
        """Build each jet as the ungroomed sum of its 100 hardest constituents, taken as massless.

        That is the most that every file layout can supply. A jet with no constituents, or with
        a non-finite one, gets NaN kinematics and so passes no selection.
        """
        padded = np.where(padded[..., :1] == 0, 0, padded)
        valid_mask = np.isfinite(padded).all(axis=(1, 2)) & (padded[..., 0] >= 0).all(axis=1)
        pt_order = np.argsort(-padded[..., 0], axis=1, kind="stable")[:, :MAX_CONSTITUENTS]
        constituents = np.zeros((len(padded), MAX_CONSTITUENTS, 3), np.float32)
        constituents[:, : pt_order.shape[1]] = np.take_along_axis(padded, pt_order[..., None], axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            px, py, pz, energy = np.sum(compute_massless_momenta(constituents), axis=2)
            pt = np.where(valid_mask & (energy > 0), np.hypot(px, py), np.nan)
            mass = np.sqrt(np.maximum(energy**2 - pt**2 - pz**2, 0))
            kinematics = pt, np.arcsinh(pz / pt), np.arctan2(py, px), mass
        return cls(constituents, *(column.astype(np.float32) for column in kinematics))

    @classmethod
    def from_columns(cls, columns: dict[str, np.ndarray]) -> Self:
        """Invert `to_columns`; other columns are ignored."""
        return cls(*(columns[field.name] for field in fields(cls)))

    def to_columns(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    def __len__(self) -> int:
        return len(self.pt)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return self.from_columns({name: column[rows] for name, column in self.to_columns().items()})


class Selection(Options):
    """Which jets enter the analysis; the defaults are the paper's."""

    min_pt: Positive = 450.0
    """Minimum jet pT, in GeV."""
    max_abs_eta: Positive = 2.5
    """Maximum jet |eta|."""
    min_mass: float = Field(default=20.0, ge=0)
    """Minimum jet mass, in GeV."""
    max_mass: Positive = 450.0
    """Maximum jet mass, in GeV."""

    @model_validator(mode="after")
    def _check_mass_range(self) -> Self:
        if self.min_mass >= self.max_mass:
            raise ValueError(f"min_mass must be below max_mass, got {self.min_mass:g} and {self.max_mass:g}")
        return self

    def compute_mask(self, jets: Jets) -> np.ndarray:
        """Return which of `jets` pass, shape (N,)."""
        mass_mask = (jets.mass > self.min_mass) & (jets.mass < self.max_mass)
        return mass_mask & (jets.pt > self.min_pt) & (np.abs(jets.eta) < self.max_abs_eta)
