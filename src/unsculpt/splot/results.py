"""Results of mass fits, closure tests and classifier studies. Field names are the keys of the JSON files.

Figures and the report import this module, so it must not import SciPy, PyTorch or the metrics.
"""

from dataclasses import dataclass, field

from unsculpt.core.results import Float, FloatArray, JsonEstimate, Omittable


@dataclass(frozen=True)
class Variable:
    """The name and unit of a plotted quantity."""

    name: str
    unit: str | None


@dataclass(frozen=True)
class GoodnessOfFit:
    """The chi-square test of a mass fit; `p_value` is NaN if `ndf` is not positive."""

    chi2: Float
    ndf: int
    p_value: Float
    is_poor: bool


@dataclass(frozen=True)
class Spectrum:
    """The data and the fit in B coarse mass bins."""

    edges: FloatArray  # (B + 1,)
    counts: FloatArray  # (B,) sums of event weights
    errors: FloatArray  # (B,)
    pulls: FloatArray  # (B,), NaN where too few candidates are expected
    curves: dict[str, FloatArray]  # by component: candidates per bin, at the centers of a finer uniform grid


@dataclass(frozen=True)
class MassFitResult:
    """The reported values of a mass fit."""

    yields: dict[str, JsonEstimate]
    parameters: dict[str, dict[str, JsonEstimate]]  # by component, then by parameter
    quality: GoodnessOfFit
    spectrum: Spectrum
    mass: Variable
    # (B,): the mass interval that a bin's candidates represent, relative to its width. Excluded ranges
    # and rounded masses make it differ from 1.
    bin_coverage: Omittable[FloatArray] = field(default=None, kw_only=True)


@dataclass(frozen=True)
class DependenceResult:
    """The effect size and p-value of a feature's dependence on the mass."""

    size: Float
    p_value: Float


@dataclass(frozen=True)
class ComponentHistogram:
    """One component's sWeighted and true histograms of a feature, each of shape (B,)."""

    counts: FloatArray
    errors: FloatArray
    truth: FloatArray
    true_yield: Float  # of all candidates, including those outside the histogram


@dataclass(frozen=True)
class FeatureDistribution(Variable):
    """The distribution of a feature in each component."""

    edges: FloatArray  # (B + 1,)
    dependence: DependenceResult
    components: dict[str, ComponentHistogram]


@dataclass(frozen=True)
class FeatureHistograms(Variable):
    """The sWeighted histograms of a feature in data, with B bins. The dictionaries are keyed by component."""

    edges: FloatArray  # (B + 1,)
    counts: dict[str, FloatArray]
    errors: dict[str, FloatArray]
    is_valid: bool  # False if the feature depends on the mass


@dataclass(frozen=True)
class SWeightsResult(MassFitResult):
    """The content of sweights.json: the fit of the pseudo-data, its sWeights and one sWeighted feature."""

    weights: dict[str, FloatArray]  # a grid under "mass", and each component's sWeights on that grid
    feature: FeatureDistribution


@dataclass(frozen=True)
class CutEfficiency:
    """The true signal efficiency of the cut at one background rejection, and two estimates of it."""

    rejection: float
    truth: Float
    sweights: JsonEstimate
    binned_fits: JsonEstimate  # NaN if the fit failed on either side of the cut


@dataclass(frozen=True)
class ClosureResult:
    """The content of closure.json: the efficiencies of cuts on a raw score and on its flat version."""

    decorrelator: str
    score: str
    raw: list[CutEfficiency]
    flat: list[CutEfficiency]


@dataclass(frozen=True)
class EpochMetrics:
    """The training loss and the test AUC of one epoch."""

    loss: Float
    auc: Float
    auc_error: Float


@dataclass(frozen=True)
class LearningCurves:
    """The content of learning_curves.json. Its dictionaries are keyed by the name of the loss."""

    size: int  # number of training candidates
    best_auc: Float  # of the true signal probability
    auc: dict[str, Float]  # after the last epoch
    history: dict[str, list[EpochMetrics]]


@dataclass(frozen=True)
class SizeScan:
    """The content of a file in size_scans/: the test AUC at each training size, for one seed."""

    problem: str
    model: str
    sizes: list[int]
    best_auc: Float
    auc: dict[str, FloatArray]  # by loss, shape (len(sizes),)


@dataclass(frozen=True)
class AucStatistics:
    """The mean and the sample standard deviation of the AUC over the seeds, at each training size."""

    mean: FloatArray
    deviation: FloatArray


@dataclass(frozen=True)
class AveragedSizeScan:
    """The size scans of one problem and one model, averaged over the seeds."""

    problem: str
    model: str
    sizes: list[int]
    best_auc: Float
    auc: dict[str, AucStatistics]  # by loss
    seeds: int  # number of seeds
    gain: dict[str, AucStatistics]  # by loss: its AUC minus that of the loss "sweights" with the same seed


@dataclass(frozen=True)
class TrainingSizeResult:
    """The content of training_size.json."""

    scans: list[AveragedSizeScan]
