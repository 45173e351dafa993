"""The results of an evaluation. Field names are the keys of the metrics files.

Figures and the report import this module, so it must not import SciPy, PyTorch or the metrics.
B is the number of mass bins. A value that is not defined is NaN, and null in JSON.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from unsculpt.core.estimate import Estimate
from unsculpt.core.results import BoolArray, Float, FloatArray, IntArray, JsonEstimate, Omittable
from unsculpt.core.verdict import Verdict
from unsculpt.splot.results import ClosureResult

ScoreVersion = Literal["raw", "flat"]


@dataclass(frozen=True)
class RowCounts:
    """The numbers of rows that were read, that passed the selection, and that had valid values."""

    read: int
    selected: int
    used: int
    unscored_fraction: dict[str, Float]  # of each class's weight; these jets fail every cut


@dataclass(frozen=True)
class MassAxis:
    """The mass bins; the outer ones include the underflow and the overflow."""

    name: str
    unit: str | None
    edges: FloatArray  # (B + 1,)


@dataclass(frozen=True)
class BlindWindow:
    """The data with `low` <= `variable` <= `high` were excluded from every result, the row counts too."""

    variable: str
    low: float
    high: float


@dataclass(frozen=True)
class MassSpectrum:
    """The sums of background weights in the mass bins and their standard errors, each of shape (B,)."""

    counts: FloatArray
    errors: FloatArray


@dataclass(frozen=True)
class JsdBand:
    """The 16 %, 50 % and 84 % quantiles of 1/JSD in pseudo-experiments."""

    low: Float
    median: Float
    high: Float


@dataclass(frozen=True)
class IdealJsdBand:
    """The `JsdBand` of a cut that does not depend on the mass, at one background rejection."""

    rejection: float
    low: Float
    median: Float
    high: Float


@dataclass(frozen=True)
class CutMetrics:
    """The metrics of the cut at one background rejection."""

    rejection: float  # the fraction of the scored background's weight that fails
    cut: Float  # between two jets, with few digits
    direction: Literal[">", "<"]  # the side that passes
    achieved_rejection: Float  # differs from `rejection` if jets are tied or unscored
    inverse_jsd: JsonEstimate  # in the paper's convention
    chi2_per_ndf: dict[str, Float]  # of the pass rate, by variable
    ndf: dict[str, int]  # by variable
    efficiency: dict[str, JsonEstimate]  # by signal
    spectrum: Omittable[MassSpectrum] = None  # of the passing background; only at working points
    odds_cut: Omittable[Float] = None  # on p_k / p_others; only if `cut` is too close to 1 for a float
    # (B,), the map's uncertainty on the pass rate over its mean; only at working points, and with replicas.
    map_errors: Omittable[FloatArray] = None


@dataclass(frozen=True)
class FlatnessSummary(Verdict):
    """The verdict, the worst variable's mean chi2/ndf, and the most that the fit sample's size explains."""

    chi2_per_ndf: Float  # the worst variable's mean over the working points
    floor: Float  # 1 + test jets / fit jets
    scatter: Float  # the standard deviation of chi2/ndf at the floor


@dataclass(frozen=True)
class AtlasInverseJsd:
    """1/JSD in ATLAS's convention, with the band of a mass-independent cut of the same pass rate."""

    value: Float
    error: Float
    ideal: JsdBand

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.error)


@dataclass(frozen=True)
class RocMetrics:
    """The AUC of one signal, and ATLAS's figures of merit at 50 % signal efficiency."""

    auc: JsonEstimate
    atlas_rejection: JsonEstimate  # 1 / background efficiency
    atlas_inverse_jsd: AtlasInverseJsd


@dataclass(frozen=True)
class ScoreHistogram:
    """The fraction of the background weight in each score bin, and its standard error."""

    shares: FloatArray
    errors: FloatArray


@dataclass(frozen=True)
class ScoreDistributions:
    """The background's score distribution in each quarter of its mass spectrum."""

    edges: FloatArray
    mass_limits: FloatArray  # (3,), the quartiles
    quarters: list[ScoreHistogram]


@dataclass(frozen=True)
class BumpScan:
    """The signed significance of a fitted Gaussian bump at each mass, in standard errors."""

    mass: FloatArray
    pull: FloatArray  # positive for an excess; undefined in a gap or a blind window
    smallest: Float  # of `pull`
    largest: Float  # of `pull`
    # The standard deviation of `pull` that the map's uncertainty causes; only with replicas.
    map_errors: Omittable[FloatArray] = field(default=None, kw_only=True)


@dataclass(frozen=True)
class InjectionScan(BumpScan):
    """The scan with an injected signal, and that signal's true and fitted yield after the cut."""

    injected: Float
    fitted: JsonEstimate


@dataclass(frozen=True)
class SearchResult:
    """The bump hunts after the cut at one background rejection."""

    rejection: float
    spurious: BumpScan  # of the background alone
    injections: dict[str, InjectionScan]  # by signal


@dataclass(frozen=True)
class ScoreMetrics:
    """The metrics of the raw or the flat version of a discriminant."""

    cuts: list[CutMetrics]  # by increasing rejection; the working points are those with a `spectrum`
    flatness: FlatnessSummary | None  # None if there are too few jets
    signals: dict[str, RocMetrics]
    distributions: ScoreDistributions
    search: SearchResult | None  # None if there are too few jets


@dataclass(frozen=True)
class MassBinAuc:
    """The AUC of one signal within one mass bin."""

    bin: int  # the index of the mass bin
    signal_weight: Float  # the sum in that bin
    raw: JsonEstimate
    flat: Omittable[JsonEstimate] = None
    ratio: Omittable[JsonEstimate] = None  # flat / raw


@dataclass(frozen=True)
class MeanAuc:
    """The AUC within mass bins, averaged with the signal's weight in each."""

    raw: Float
    flat: Omittable[Float] = None
    loss: Omittable[JsonEstimate] = None  # raw - flat


@dataclass(frozen=True)
class ThresholdRange:
    """The limits of a band around `CutThreshold.values`, with the same shape."""

    low: FloatArray
    high: FloatArray


@dataclass(frozen=True)
class CutThreshold:
    """The raw discriminant at the flat cut of one working point; NaN where the map gives no score."""

    rejection: float
    values: FloatArray  # one axis per condition; for a joint map, the median of the jets on the cut
    map_band: Omittable[ThresholdRange] = None  # one standard deviation; only with replicas
    spread: Omittable[ThresholdRange] = None  # the 16 % and 84 % quantiles; only for a joint map


@dataclass(frozen=True)
class Thresholds:
    """The working points as functions of the conditions."""

    conditions: dict[str, FloatArray]  # the grid points of each
    direction: Literal[">", "<"]  # the side that passes
    cuts: list[CutThreshold]


@dataclass(frozen=True, kw_only=True)
class DiscriminantResult:
    """The metrics of one discriminant; `flat` is set if there is a decorrelator."""

    raw: ScoreMetrics
    flat: Omittable[ScoreMetrics] = None
    auc_against_mass: dict[str, list[MassBinAuc]]  # by target signal
    auc_kept: dict[str, MeanAuc | None]  # by target signal; None if no mass bin has enough jets
    auc_against_rest: Omittable[list[MassBinAuc]] = None  # of a class's score: that class against all others
    ratio_of: Omittable[tuple[str, str]] = None  # the scores a and b, if the discriminant is a / (a + b)
    thresholds: Omittable[Thresholds] = None  # only with a decorrelator

    @property
    def ratio_formula(self) -> str | None:
        return "{0} / ({0} + {1})".format(*self.ratio_of) if self.ratio_of else None

    @property
    def versions(self) -> dict[ScoreVersion, ScoreMetrics]:
        return {"raw": self.raw, "flat": self.flat} if self.flat else {"raw": self.raw}


@dataclass(frozen=True)
class TrainingPenalty:
    """The method by which a tagger was decorrelated during its training."""

    method: str
    strength: float


@dataclass(frozen=True)
class EvaluationResult:
    """The content of a metrics file of raw scores."""

    rows: RowCounts
    mass: MassAxis
    background: MassSpectrum  # without a cut
    ideal_inverse_jsd: list[IdealJsdBand]  # one for each cut
    in_training: TrainingPenalty | None  # only for a tagger that the workflow decorrelates in training
    discriminants: dict[str, DiscriminantResult]  # by score name, then by `<score>_vs_background`
    # Of the variables other than `mass`, where they are known.
    units: Omittable[dict[str, str]] = field(default=None, kw_only=True)
    blind_window: Omittable[BlindWindow] = field(default=None, kw_only=True)  # only if data were blinded

    @property
    def score_names(self) -> list[str]:
        return [name for name, discriminant in self.discriminants.items() if not discriminant.ratio_of]


@dataclass(frozen=True)
class FitSummary:
    """The fields of the decorrelator's `FitReport`."""

    rows_fitted: int
    rows_held_out: int
    rows_left_out: dict[str, int]  # by reason
    schedule_share: float  # the fraction of the default training steps
    chi2_before: float | None  # chi2/ndf of the held-out jets, raw
    chi2_after: float | None  # the same, flat
    chi2_floor: float | None
    chi2_scatter: float | None
    sentinels: list[list[float]] = field(default_factory=list)  # the excluded values of each score
    tie_limit: float | None = None  # the tightest rejection that ties allow
    p_value: float | None = None  # of the verdict on the held-out jets
    max_rejection: float | None = None  # the tightest one that the fit sample supports
    # The supported limits of each condition.
    condition_ranges: list[list[float]] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # the unsupported regions between those limits


@dataclass(frozen=True)
class OrderMetrics:
    """How well a map preserves the order of jets, averaged over fixed `masses`."""

    coordinates: str  # those in which `reversed_pairs` is computed
    masses: FloatArray
    reversed_pairs: JsonEstimate  # a fraction
    rank_correlation: dict[str, Float]  # by discriminant


@dataclass(frozen=True)
class ChangeGrid:
    """The change of the displacement on a fine grid of N points."""

    points: FloatArray  # (2, N)
    change: FloatArray  # (N,)


@dataclass(frozen=True)
class ChangeHistogram:
    """The distribution of `ChangeGrid.change`."""

    edges: FloatArray
    counts: IntArray
    errors: FloatArray


@dataclass(frozen=True)
class TransportResult:
    """The displacement field of a three-class map at fixed conditions, sampled by A arrows."""

    conditions: FloatArray
    axes: list[str]  # the names of the two signal probabilities
    start: FloatArray  # (A, 2)
    end: FloatArray  # (A, 2)
    change: FloatArray  # (A,), of the displacement when one probability changes by 2 %
    crossing: BoolArray  # (A,)
    largest_change: Float  # on the fine grid
    fine: ChangeGrid
    histogram: ChangeHistogram
    # (D, D), the fraction of the background near `conditions[0]` in equal bins of the two `axes`.
    density: Omittable[FloatArray] = None


@dataclass(frozen=True)
class DecorrelatorResult(EvaluationResult):
    """The content of a metrics file of raw and flat scores."""

    method: str
    options: dict[str, Any]  # the method's options, whose keys differ between methods
    target: str | None  # the distribution of the background's flat scores
    fit: FitSummary
    order: OrderMetrics
    transport: Omittable[TransportResult] = None  # only for three probabilities


@dataclass(frozen=True)
class ClosureSummary:
    """A closure test, and how many of its flat cuts agree with the truth; this is not stored."""

    result: ClosureResult
    compatible_count: int
    max_sigmas: int  # the largest compatible deviation, in standard errors


# Decodes a metrics file of either kind, as the class that matches more of its keys.
AnyEvaluationResult = DecorrelatorResult | EvaluationResult
