"""Settings of the metrics."""

from pydantic import Field

from unsculpt.utils.options import Count, Fraction, Options

DEFAULT_WORKING_POINTS = (0.5, 0.9, 0.95, 0.99, 0.999)


class MetricsOptions(Options):
    """The binning, the cuts and the pseudo-experiments of the metrics."""

    bins: Count = Field(default=50, ge=2, le=500)
    """Number of equal-width mass bins for the spectra, 1/JSD, chi-square and AUC."""
    working_points: tuple[Fraction, ...] | None = Field(default=None, min_length=1, max_length=8)
    """Background rejections of the cuts; by default 0.5, 0.9, 0.95, 0.99, and 0.999 if 20 jets pass it."""
    against: tuple[str, ...] = ()
    """Further variables in which the cuts must be flat, as expressions of the score table's columns."""
    search_rejection: Fraction = 0.95
    """Background rejection of the cut for the spurious-signal scan and the injection test."""
    injected_share: Fraction = 0.01
    """Injected signal yield before the cut, as a fraction of the background yield."""
    bootstraps: Count = Field(default=200, ge=20, le=10_000)
    """Number of pseudo-experiments for the ideal 1/JSD band and the 1/JSD errors."""
    unblind: bool = False
    """Also evaluate the data inside the `blind_range` of a model; by default those rows are not read."""
