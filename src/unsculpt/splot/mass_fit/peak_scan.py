"""A scan of a fit's residuals for Gaussian excesses, which gives the initial values of a peak."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import irfft, rfft

from unsculpt.splot.mass_fit.binning import BIN_COUNT

SIGMA_SCAN_FACTOR = 1.6
# In units of the width of the fit range.
MAX_INITIAL_SIGMA = 0.2
# Without this offset, one candidate in a bin with no expectation would be infinitely significant.
VARIANCE_OFFSET = 0.02 / BIN_COUNT
# Zero padding to twice the length makes the circular convolution a linear one.
_FFT_LENGTH = 2 * BIN_COUNT
_SQUARED_DISTANCES = np.fft.fftfreq(_FFT_LENGTH, 1 / 2) ** 2


def scan_residuals(
    observed: np.ndarray, expected: np.ndarray, jacobian: np.ndarray, widths: np.ndarray, min_sigma: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield increasing sigmas, each with the score test of a Gaussian at every fine bin.

    `jacobian` holds the derivatives of `expected` by the floating values; `widths` is the quadrature's.
    The test statistic is the significance up to a constant factor.
    """
    variance = expected + VARIANCE_OFFSET
    std = np.sqrt(variance)
    # Orthonormal directions in which the existing parameters can absorb a peak.
    directions = np.linalg.qr((jacobian / std).T)[0].T
    rows = np.vstack([(observed - expected) / variance, directions / std])
    row_transforms = rfft(widths * rows, _FFT_LENGTH)
    weight_transform = rfft(widths**2 / variance, _FFT_LENGTH)

    def convolve_kernel(kernel: np.ndarray, transforms: np.ndarray) -> np.ndarray:
        return irfft(rfft(kernel) * transforms)[..., :BIN_COUNT]

    sigma = min(2 * min_sigma, MAX_INITIAL_SIGMA)
    while sigma <= MAX_INITIAL_SIGMA:
        kernel = np.exp(-0.5 * np.minimum(_SQUARED_DISTANCES / sigma**2, 100))
        score, *projections = convolve_kernel(kernel, row_transforms)
        total_information = convolve_kernel(kernel**2, weight_transform)
        # The floor covers the rounding errors of the transform inside an excluded range.
        floor = 1e-3 * total_information + 1e-9 * total_information.max()
        information = np.maximum(total_information - np.square(projections).sum(axis=0), floor)
        yield sigma, score / np.sqrt(information)
        sigma *= SIGMA_SCAN_FACTOR
