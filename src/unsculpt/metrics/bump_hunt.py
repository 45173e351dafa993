"""Fits of a bump in a mass spectrum after a cut, to measure spurious and injected signals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, rel_entr

from unsculpt.core.estimate import Estimate

RELATIVE_WIDTH = 0.1
MIN_BIN_COUNT = 8
MIN_EXPECTED_COUNT = 3
SCAN_POINT_COUNT = 30
MAX_ITERATION_COUNT = 60
STEP_LENGTHS = 0.5 ** np.arange(20)
MIN_DEVIANCE_DECREASE = 1e-5


def compute_bump_widths(scan_masses: np.ndarray, min_width: float) -> np.ndarray:
    """Return the standard deviation of the Gaussian at each of `scan_masses`."""
    # A bump as wide as the range would be degenerate with the background's slope.
    return np.maximum(np.minimum(RELATIVE_WIDTH * np.abs(scan_masses), np.ptp(scan_masses) / 8), min_width)


@dataclass(frozen=True)
class BumpHunt:
    """A bump on a background whose template is the spectrum without a cut, as in a pass/fail search.

    Only the template's normalization and slope float; a free polynomial would absorb a sculpted bump.
    A function fitted to that spectrum is no substitute: it cannot span a gap, and in a large sample any
    structure that it misses is a spurious signal, even for a perfect map.
    """

    edges: np.ndarray  # (B + 1,)
    bin_mask: np.ndarray  # (B,), the F bins that are fitted
    dispersion: np.ndarray  # (F,), variance over content
    template: np.ndarray  # (F,)
    basis: np.ndarray  # (F, 2), for the normalization and the slope in log mass
    scan_masses: np.ndarray  # (M,)
    scan_mask: np.ndarray  # (M,), False in a gap of the spectrum

    @classmethod
    def from_spectrum(
        cls, edges: np.ndarray, total: np.ndarray, variances: np.ndarray, pass_rate: float
    ) -> Self | None:
        """Prepare fits of the part of `total` that passes a cut; None if `pass_rate` leaves too few bins."""
        bin_mask = (total > 0) & (pass_rate * total**2 >= MIN_EXPECTED_COUNT * variances)
        bin_mask[[0, -1]] = False  # these include the underflow and the overflow
        if bin_mask.sum() < MIN_BIN_COUNT:
            return None
        centers = (edges[:-1] + edges[1:])[bin_mask] / 2
        # The passing jets are a subset of the template's, so their counts are binomial.
        dispersion = (1 - pass_rate) * variances[bin_mask] / total[bin_mask]
        is_logarithmic = centers[0] > 0
        x = np.log(centers) if is_logarithmic else centers
        basis = np.column_stack([np.ones(len(x)), 2 * (x - x[0]) / np.ptp(x) - 1])
        scan_points = np.linspace(x[1], x[-2], SCAN_POINT_COUNT)
        scan_masses = np.exp(scan_points) if is_logarithmic else scan_points
        scan_mask = total[np.searchsorted(edges[1:-1], scan_masses)] > 0
        return cls(edges, bin_mask, dispersion, total[bin_mask], basis, scan_masses, scan_mask)

    def fit_signal_yield(self, counts: np.ndarray, bump: np.ndarray) -> Estimate:
        """Fit the yield of `bump`, a histogram that sums to 1, in `counts`; both have shape (B,)."""
        yields, errors, _ = self._fit_yields(counts[None], bump[None])
        return Estimate(float(yields[0]), float(errors[0]))

    def scan_pulls(self, counts: np.ndarray) -> np.ndarray:
        """Return the significance of a Gaussian bump at each of `scan_masses`; NaN in a gap.

        It is the signed root of the likelihood ratio. The yield over its error would overstate a deficit
        of few jets, because the error shrinks with the fitted counts.
        """
        widths = compute_bump_widths(self.scan_masses, 0.6 * np.diff(self.edges).max())
        bumps = np.diff(ndtr((self.edges - self.scan_masses[:, None]) / widths[:, None]))
        # The last fit has no bump.
        bumps = np.vstack([bumps, np.zeros(len(counts))])
        with np.errstate(divide="ignore", invalid="ignore"):
            yields, _, deviances = self._fit_yields(np.broadcast_to(counts, bumps.shape), bumps)
        pulls = np.sign(yields[:-1]) * np.sqrt((deviances[-1] - deviances[:-1]).clip(min=0))
        return np.where(self.scan_mask, pulls, np.nan)

    def _fit_yields(self, counts: np.ndarray, bumps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit template * exp(basis @ coefficients) + yield * bump by Fisher scoring, to each row of `counts`.

        Both arrays have shape (fits, B). Return the yields, their standard errors and the deviances.
        """
        counts, bumps = counts[:, self.bin_mask].clip(min=0), bumps[:, self.bin_mask]

        def compute_background(parameters: np.ndarray) -> np.ndarray:
            return self.template * np.exp((parameters[..., :2] @ self.basis.T).clip(max=300))

        def compute_deviance(parameters: np.ndarray) -> np.ndarray:
            expected = compute_background(parameters) + parameters[..., 2:] * bumps
            terms = (rel_entr(counts, expected) - counts + expected) / self.dispersion
            return np.where((expected > 0).all(axis=-1), 2 * terms.sum(axis=-1), np.inf)

        # The initial coefficients are a weighted least-squares fit of the logarithm.
        bin_weights = np.sqrt(counts / self.dispersion + 1)
        log_ratios = np.log((counts + self.dispersion / 2) / self.template)
        coefficients = (
            np.linalg.pinv(self.basis * bin_weights[..., None]) @ (log_ratios * bin_weights)[..., None]
        )
        parameters = np.column_stack([coefficients[..., 0], np.zeros(len(counts))])

        for _ in range(MAX_ITERATION_COUNT):
            background = compute_background(parameters)
            expected = background + parameters[:, 2:] * bumps
            bin_errors = np.sqrt(expected * self.dispersion) + 1e-150
            jacobian = np.concatenate([background[..., None] * self.basis, bumps[..., None]], axis=-1)
            pseudoinverse = np.linalg.pinv(jacobian / bin_errors[..., None])
            step = (pseudoinverse @ ((counts - expected) / bin_errors)[..., None])[..., 0]
            trials = parameters + STEP_LENGTHS[:, None, None] * step
            trial_deviances = compute_deviance(trials)
            improved_mask = trial_deviances.min(axis=0) < compute_deviance(parameters) - MIN_DEVIANCE_DECREASE
            if not improved_mask.any():
                break
            parameters[improved_mask] = trials[trial_deviances.argmin(axis=0)[improved_mask], improved_mask]
        return parameters[:, 2], np.linalg.norm(pseudoinverse[:, 2], axis=-1), compute_deviance(parameters)
