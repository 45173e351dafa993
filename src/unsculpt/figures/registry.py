"""The figures by name. Importing this module does not import matplotlib.

The figure NAME is drawn by the function `plot_NAME` in the module `unsculpt.figures.<package>.NAME`.
It takes one result or, if the figure is a comparison, a mapping from names to results.
"""

from dataclasses import dataclass
from importlib import import_module
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal

from unsculpt.evaluation.results import AnyEvaluationResult, DecorrelatorResult
from unsculpt.search.results import LimitSummary, SearchResult
from unsculpt.splot.classifiers.results import ClassifierResult, ReweightingResult
from unsculpt.splot.results import (
    ClosureResult,
    FeatureHistograms,
    LearningCurves,
    MassFitResult,
    SWeightsResult,
    TrainingSizeResult,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class FigureSpec:
    """The location, description and input type of a figure."""

    name: str
    package: Literal["decorrelation", "transport", "search", "sweights"]
    title: str
    caption: str
    # The dataclass that the figure's JSON files are decoded as.
    result_class: type | UnionType
    # Set for a comparison, which is drawn for each group of decorrelators that meets this requirement.
    compares: Literal["any", "signal", "triangle"] | None = None
    # The report leads with one figure of each of the five lowest ranks that it has.
    lead_rank: int | None = None
    # If set, the figure takes a pair: its result, and the metrics of the decorrelators that this names.
    names_decorrelators: bool = False

    @property
    def module(self) -> str:
        return f"unsculpt.figures.{self.package}.{self.name}"


_SPECS = (
    FigureSpec(
        name="sculpting",
        package="decorrelation",
        title="Background spectra after cuts",
        caption=(
            "The background's normalized mass spectrum at each working point, over the spectrum without a "
            "cut. A raw score sculpts a bump at the signal's mass. Below is their ratio, in bins merged to "
            "expect at least 15 passing jets; after decorrelation it should be 1 within the statistical "
            "errors and the map's uncertainty, which is drawn for the two tightest cuts of a model with "
            "replicas."
        ),
        result_class=AnyEvaluationResult,
        lead_rank=1,
    ),
    FigureSpec(
        name="pass_rate",
        package="decorrelation",
        title="Pass rate against each variable",
        caption=(
            "The background's pass rate over its mean, in the bins of the flatness test, against each "
            "condition and each further variable. A flat cut scatters around 1 within its errors. "
            "With replicas, the bands are the map's uncertainty, which adds to those errors."
        ),
        result_class=AnyEvaluationResult,
        lead_rank=6,
    ),
    FigureSpec(
        name="thresholds",
        package="decorrelation",
        title="Cuts against the conditions",
        caption=(
            "The threshold on the raw discriminant that equals the flat cut of each working point. With "
            "replicas, the bands are the map's uncertainty. A joint map of several scores has no single "
            "threshold: it is then the median of the background jets on the cut, and dotted lines enclose "
            "68 % of them."
        ),
        result_class=DecorrelatorResult,
    ),
    FigureSpec(
        name="scores",
        package="decorrelation",
        title="Scores in bins of the first condition",
        caption=(
            "The background's distribution of each score in the four quarters of its mass spectrum, raw and "
            "after each method. A score that does not depend on the mass gives four curves that agree "
            "within their errors."
        ),
        result_class=AnyEvaluationResult,
        compares="any",
    ),
    FigureSpec(
        name="jsd_sculpting",
        package="decorrelation",
        title="1/JSD against the background rejection",
        caption=(
            "The inverse Jensen-Shannon divergence, in nats, between the mass spectra of passing and of all "
            "background jets. Higher is flatter. A cut that is perfectly flat falls in the grey band 68 % "
            "of the time."
        ),
        result_class=AnyEvaluationResult,
        compares="any",
        lead_rank=3,
    ),
    FigureSpec(
        name="efficiency",
        package="decorrelation",
        title="Signal efficiency against the background rejection",
        caption=(
            "Flat scores lie below the raw one, since they no longer use the mass; a mass window or a mass "
            "fit recovers that information. Among the flat scores, higher is better."
        ),
        result_class=AnyEvaluationResult,
        compares="signal",
        lead_rank=4,
    ),
    FigureSpec(
        name="auc_against_mass",
        package="decorrelation",
        title="AUC within bins of the first condition",
        caption=(
            "Within a narrow mass bin the mass does not discriminate, so decorrelation should not lower the "
            "AUC: the ratio to the raw score should be 1. Both use the same jets, so the ratio's errors are "
            "small."
        ),
        result_class=AnyEvaluationResult,
        compares="signal",
    ),
    FigureSpec(
        name="tradeoff",
        package="decorrelation",
        title="Discrimination against flatness",
        caption=(
            "Up and to the right is better; the grey band is where a perfectly flat cut falls 68 % of the "
            "time. Left, ATLAS's convention: passing against failing jets, in bits, at 50 % signal "
            "efficiency. Right, the paper's: passing against all jets, in nats, at a fixed rejection. Lines "
            "join a method's strengths."
        ),
        result_class=AnyEvaluationResult,
        compares="signal",
        lead_rank=7,
    ),
    FigureSpec(
        name="spurious_signal",
        package="decorrelation",
        title="Spurious signal",
        caption=(
            "A Gaussian bump of 10 % width is fitted at each mass to the passing background jets alone, on "
            "the shape of the spectrum without a cut, so any fitted signal is spurious. A flat score stays "
            "in the grey band at most masses. With replicas, dotted lines give the standard deviation that "
            "the map's uncertainty adds. The axis is logarithmic beyond 5."
        ),
        result_class=AnyEvaluationResult,
        compares="any",
        lead_rank=5,
    ),
    FigureSpec(
        name="injection",
        package="decorrelation",
        title="Injected signal",
        caption=(
            "The scan of the spurious-signal figure, after signal jets were added to the background before "
            "the cut. A peak at the signal's mass shows that decorrelation preserves a true resonance. The "
            "raw score's peak is mostly spurious."
        ),
        result_class=AnyEvaluationResult,
        compares="signal",
    ),
    FigureSpec(
        name="quiver",
        package="transport",
        title="Transport maps, with rapid changes marked",
        caption=(
            "Each arrow shows the displacement of a point of the probability triangle, at one mass, over "
            "the density of the background near that mass; where there are no jets, the map is extrapolated. "
            "A circled arrow changes more under a 2 % perturbation of its start than any arrow of the Cnots "
            "map to the same target, which suggests that the map reverses the order of jets there."
        ),
        result_class=DecorrelatorResult,
        compares="triangle",
    ),
    FigureSpec(
        name="quiver_crossing",
        package="transport",
        title="Transport maps, with crossing arrows marked",
        caption=(
            "A circled arrow, at its full length, crosses another at an obtuse angle. Few or none do in a "
            "map that preserves the order of jets; the summary's fraction of reversed pairs measures that "
            "directly."
        ),
        result_class=DecorrelatorResult,
        compares="triangle",
    ),
    FigureSpec(
        name="displacement_histogram",
        package="transport",
        title="Distribution of the displacement change",
        caption=(
            "The change of a point's displacement when one of its probabilities changes by 2 %, for a "
            "uniform grid over the triangle at one mass. A tail to the right indicates abrupt changes. Only "
            "maps to the same target are comparable."
        ),
        result_class=DecorrelatorResult,
        compares="triangle",
    ),
    FigureSpec(
        name="displacement_map",
        package="transport",
        title="Map of the displacement change",
        caption=(
            "The colour is the largest change of a point's displacement when one of its probabilities "
            "changes by 2 %. It varies slowly for a smooth map; narrow maxima mark abrupt changes."
        ),
        result_class=DecorrelatorResult,
        compares="triangle",
    ),
    FigureSpec(
        name="sweights_fit",
        package="sweights",
        title="Mass fit",
        caption=(
            "The fit that defines the sWeights, over its data. Pulls are data minus fit in units of the "
            "error; in a good fit about 95 % of them lie in the grey band, with no long sequence of one "
            "sign."
        ),
        result_class=MassFitResult,
    ),
    FigureSpec(
        name="sweights_distribution",
        package="sweights",
        title="sWeighted distributions",
        caption=(
            "Left, each component's sWeight against the mass. Beside it, a feature's distribution unfolded "
            "with those weights, over the truth. They agree if the feature does not depend on the mass "
            "within each component."
        ),
        result_class=SWeightsResult,
    ),
    FigureSpec(
        name="sweights_feature",
        package="sweights",
        title="sWeighted feature",
        caption="A feature's distribution in each component, with errors that include those of the mass fit.",
        result_class=FeatureHistograms,
    ),
    FigureSpec(
        name="sweights_closure",
        package="sweights",
        title="Closure of the signal efficiency",
        caption=(
            "A cut's signal efficiency, measured from the mass spectrum alone, against the truth. The raw "
            "score fails, since it sculpts the background. With the flat score, fits on both sides of the "
            "cut should agree with the truth; sWeights from one fit stay biased where the signal's mass "
            "shape depends on the score."
        ),
        result_class=ClosureResult,
    ),
    FigureSpec(
        name="sweights_learning_curves",
        package="sweights",
        title="Learning from sWeighted data",
        caption=(
            "A network's training loss and test AUC by epoch, without early stopping. With sWeights in the "
            "log-loss the loss has no lower bound and diverges. Bands are the test sample's error."
        ),
        result_class=LearningCurves,
    ),
    FigureSpec(
        name="sweights_training_size",
        package="sweights",
        title="AUC against the training size",
        caption=(
            "Each loss for sWeighted data, without early stopping, on a toy of 28 features whose best "
            "possible AUC is known. Below: the gain over sWeights in the log-loss, with the same sample and "
            "seed. Bands are the standard deviation over the seeds."
        ),
        result_class=TrainingSizeResult,
    ),
    FigureSpec(
        name="classifier_losses",
        package="sweights",
        title="Learning curves",
        caption="Each fold's loss on its training and validation rows. The best step is stored.",
        result_class=ClassifierResult,
    ),
    FigureSpec(
        name="classifier_roc",
        package="sweights",
        title="sWeighted ROC curve",
        caption="Each component against all others, from the sWeights of rows that were not trained on.",
        result_class=ClassifierResult,
    ),
    FigureSpec(
        name="reweighted_features",
        package="sweights",
        title="Reweighted simulation",
        caption="Each feature in the sWeighted data, and in the simulation before and after the reweighting.",
        result_class=ReweightingResult,
    ),
    FigureSpec(
        name="pass_fail_spectra",
        package="search",
        title="Pass and fail spectra",
        caption=(
            "The mass spectra on both sides of the cut, and their ratios to the background that the fail "
            "region predicts before any fit. The points should agree with it within their errors and the "
            "map's uncertainty. Each signal is scaled to its expected limit."
        ),
        result_class=SearchResult,
    ),
    FigureSpec(
        name="expected_limits",
        package="search",
        title="Expected limits",
        caption=(
            "The median expected upper limit on the signal strength after each cut, from a fit of the pass "
            "and fail spectra; lower is better. Bars span 68 % of background-only experiments. The distance "
            "to the black dash is the cost of the map's uncertainty. For the workflow's own tagger, the "
            "background is the test split, and a strength of 1 is by default 1 % of its jets."
        ),
        result_class=dict[str, list[LimitSummary]],
        lead_rank=2,
        names_decorrelators=True,
    ),
)
FIGURES = {spec.name: spec for spec in _SPECS}


def plot_figure(name: str, result: Any) -> "Figure":
    """Import the module of the figure `name`, and draw `result` with it."""
    return getattr(import_module(FIGURES[name].module), f"plot_{name}")(result)
