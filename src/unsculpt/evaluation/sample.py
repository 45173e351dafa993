"""The test jets that are in memory, and the bins and cuts that they determine for the whole sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsculpt.core.weighted_stats import compute_effective_size
from unsculpt.datasets.subsample import check_labels
from unsculpt.errors import InputError
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import BlindWindow
from unsculpt.evaluation.scoring import ScoredJets
from unsculpt.metrics.options import DEFAULT_WORKING_POINTS, MetricsOptions
from unsculpt.utils.options import OptionError

MIN_BACKGROUND_COUNT = 20
MIN_PASSING_COUNT = 20
DEFAULT_RANGE_QUANTILES = (0.001, 0.999)
# A mass range must hold either this fraction of the background, or this number of jets per bin.
MIN_RANGE_FRACTION = 0.01
MIN_JETS_PER_BIN = 10
REJECTIONS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999)


@dataclass(frozen=True, kw_only=True)
class EvaluationSample:
    """All test jets, or a subsample of each class, and the options with which they are evaluated.

    Unscored jets count in the efficiencies. The spectra and the cuts are those of the scored background.
    """

    jets: ScoredJets
    edges: dict[str, np.ndarray]  # by variable
    signal_labels: dict[str, float]
    # By label: the number of jets that each of `jets` stands for.
    sampling_factors: dict[float, float]
    options: MetricsOptions
    seed: int  # of the pseudo-experiments
    only_flat_rejection: float | None  # that of a decorrelator which makes only one cut flat
    blind_window: BlindWindow | None

    @cached_property
    def background_mask(self) -> np.ndarray:
        """The scored background jets."""
        return (self.jets.labels == 0) & self.jets.scored_mask

    @cached_property
    def signal_masks(self) -> dict[str, np.ndarray]:
        return {name: self.jets.labels == label for name, label in self.signal_labels.items()}

    @cached_property
    def scaled_weights(self) -> np.ndarray:
        """The weights times the sampling factors, with which the classes have their true proportions."""
        weights = self.jets.weights.astype(float)
        for label, factor in self.sampling_factors.items():
            weights[self.jets.labels == label] *= factor
        return weights

    @cached_property
    def effective_count(self) -> float:
        """The effective number of scored background jets in `jets`."""
        return compute_effective_size(self.jets.weights[self.background_mask])

    @property
    def max_rejection(self) -> float:
        """The tightest cut that `MIN_PASSING_COUNT` effective background jets of the whole sample pass."""
        return 1 - MIN_PASSING_COUNT / (self.effective_count * self.sampling_factors[0])

    @cached_property
    def working_points(self) -> list[float]:
        rejections = self.options.working_points or DEFAULT_WORKING_POINTS
        if not self.options.working_points and self.max_rejection < rejections[-1]:
            rejections = rejections[:-1]
        return sorted({*rejections, *filter(None, [self.only_flat_rejection])})

    @cached_property
    def rejections(self) -> list[float]:
        """The working points and those of `REJECTIONS` that enough background jets pass, sorted."""
        populated = [rejection for rejection in REJECTIONS if rejection <= self.max_rejection]
        return sorted({*self.working_points, *populated})

    @property
    def search_rejection(self) -> float:
        return self.only_flat_rejection or self.options.search_rejection

    @property
    def tested_rejections(self) -> list[float]:
        """The working points and the search's cut, or else the only cut that the decorrelator flattens."""
        if self.only_flat_rejection:
            return [self.only_flat_rejection]
        return sorted({*self.working_points, self.search_rejection})

    @property
    def mass_name(self) -> str:
        return next(iter(self.edges))

    @property
    def mass_edges(self) -> np.ndarray:
        return self.edges[self.mass_name]

    def vary_rejection(self, rejection: float, sigma_counts: np.ndarray) -> np.ndarray:
        """Return `rejection` plus each of `sigma_counts` times its standard error in `jets`."""
        return rejection + sigma_counts * np.sqrt(rejection * (1 - rejection) / self.effective_count)


def build_sample(
    jets: ScoredJets,
    options: MetricsOptions,
    settings: EvaluationSettings,
    seed: int,
    *,
    row_counts: dict[float, int] | None = None,
    only_flat_rejection: float | None = None,
    blind_window: BlindWindow | None = None,
) -> EvaluationSample:
    """Validate the labels and the mass range, and choose the bins.

    If `jets` are a subsample, `row_counts` holds the number of rows of each label in the whole sample.
    """
    background_mask = (jets.labels == 0) & jets.scored_mask
    background_weights = jets.weights[background_mask]
    background_count = compute_effective_size(background_weights)
    if background_count < MIN_BACKGROUND_COUNT:
        region = " outside the blind window" if blind_window else ""
        raise InputError(
            f"the metrics require at least {MIN_BACKGROUND_COUNT} effective background rows (label 0) "
            f"with valid values{region}, got {background_count:.0f}"
        )
    labels, label_counts = np.unique(jets.labels, return_counts=True)
    check_labels(labels)
    sampling_factors = {
        label: row_counts[label] / count if row_counts else 1
        for label, count in zip(labels.tolist(), label_counts.tolist(), strict=True)
    }
    edges: dict[str, np.ndarray] = {}
    for name, values in jets.variables.items():
        finite_values = values[background_mask & np.isfinite(values)]
        if not len(finite_values):
            raise OptionError("against", f"{name!r} must be finite for some background jets, got none")
        low, high = np.quantile(finite_values, DEFAULT_RANGE_QUANTILES)
        if settings.mass_range and not edges:
            low, high = settings.mass_range
            _check_mass_range(
                (low, high), finite_values, background_weights, options.bins, sampling_factors[0]
            )
        edges[name] = np.linspace(low, high, options.bins + 1)
    return EvaluationSample(
        jets=jets,
        edges=edges,
        signal_labels={
            get_class_name(label, settings.class_names): label
            for label in labels.tolist()
            if label and jets.weights[jets.labels == label].sum() > 0
        },
        sampling_factors=sampling_factors,
        options=options,
        seed=seed,
        only_flat_rejection=only_flat_rejection,
        blind_window=blind_window,
    )


def get_class_name(label: int, class_names: tuple[str, ...]) -> str:
    return dict(enumerate(class_names)).get(label, f"label {label:g}")


def _check_mass_range(
    mass_range: tuple[float, float],
    mass: np.ndarray,
    weights: np.ndarray,
    bin_count: int,
    sampling_factor: float,
) -> None:
    """Raise `OptionError` if the background, of `mass` and `weights`, would fill only one or two bins."""
    low, high = mass_range
    bulk_low, bulk_high = np.quantile(mass, DEFAULT_RANGE_QUANTILES)
    hint = f"the background extends from {bulk_low:.4g} to {bulk_high:.4g}"
    inside_mask = (low <= mass) & (mass <= high)
    inside_count = sampling_factor * compute_effective_size(weights[inside_mask])
    total_count = sampling_factor * compute_effective_size(weights)
    sufficient_count = min(MIN_RANGE_FRACTION * total_count, MIN_JETS_PER_BIN * bin_count)
    required_count = max(MIN_BACKGROUND_COUNT, np.ceil(sufficient_count))
    if inside_count < required_count:
        raise OptionError(
            "mass_range",
            f"must hold at least {required_count:.0f} effective background jets, "
            f"got {int(inside_count)} between {low:g} and {high:g}; {hint}",
        )
    if np.count_nonzero(np.histogram(mass.clip(low, high), bin_count, mass_range)[0]) < 2:
        raise OptionError(
            "mass_range",
            f"must spread the background over several bins, got one filled bin of {bin_count} "
            f"between {low:g} and {high:g}; {hint}",
        )
