"""Results of `train` and `reweight`. Figures import this module, so it must not import SciPy or PyTorch."""

from dataclasses import dataclass

from unsculpt.core.results import Float, FloatArray, JsonEstimate


@dataclass(frozen=True)
class FoldCurves:
    """The losses of one training after each epoch or tree."""

    training: FloatArray
    validation: FloatArray


@dataclass(frozen=True)
class RocCurve:
    """The sWeighted efficiencies of cuts on one component's probability."""

    efficiency: FloatArray  # of that component
    other_efficiency: FloatArray  # of all other components
    auc: JsonEstimate


@dataclass(frozen=True)
class ClassifierResult:
    """The learning curves of each fold, and the ROC curves on rows that the model was not trained on."""

    loss: str
    step_name: str  # "Epoch" or "Tree"
    folds: list[FoldCurves]
    roc_curves: dict[str, RocCurve]  # by component; only the first of two
    test_count: int


@dataclass(frozen=True)
class Fractions:
    """A weighted histogram that is normalized to 1; the outer bins include the values beyond them."""

    values: FloatArray
    errors: FloatArray


@dataclass(frozen=True)
class FeatureComparison:
    """One feature in the sWeighted data, and in the simulation before and after the reweighting."""

    name: str
    edges: FloatArray
    target: Fractions
    before: Fractions
    after: Fractions
    chi2_per_ndf_before: Float
    chi2_per_ndf_after: Float


@dataclass(frozen=True)
class ReweightingResult:
    """The comparison of each feature, and the simulation's effective row count, (sum w)^2 / sum w^2."""

    features: list[FeatureComparison]
    effective_count_before: Float
    effective_count_after: Float
    max_ratio: Float
