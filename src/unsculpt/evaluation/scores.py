"""The evaluation of raw scores and, if there is a decorrelator, of flat scores and its map."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unsculpt.core.scores import Discriminant, get_default_cut_directions, index_discriminants, is_multiclass
from unsculpt.decorrelate.base import Decorrelator
from unsculpt.decorrelate.options import DecorrelatorOptions, ScoreKind
from unsculpt.errors import InputError
from unsculpt.evaluation.binning import Binning
from unsculpt.evaluation.cuts import compute_ideal_jsd_bands, to_mass_spectrum
from unsculpt.evaluation.discriminant import evaluate_discriminant
from unsculpt.evaluation.filling import fill_histograms
from unsculpt.evaluation.histograms import CutHistograms
from unsculpt.evaluation.inputs import EvaluationInputs, InputStream
from unsculpt.evaluation.map_uncertainty import compute_replica_deviations
from unsculpt.evaluation.maps import evaluate_order, evaluate_transport
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import (
    DecorrelatorResult,
    EvaluationResult,
    FitSummary,
    MassAxis,
    RowCounts,
    ScoreVersion,
)
from unsculpt.evaluation.sample import EvaluationSample, build_sample, get_class_name
from unsculpt.evaluation.scoring import Scorer, SignedScore
from unsculpt.evaluation.separation import compute_sample_auc
from unsculpt.evaluation.thresholds import compute_thresholds
from unsculpt.metrics.options import MetricsOptions
from unsculpt.utils.options import OptionError


def evaluate_scores(
    inputs: EvaluationInputs,
    decorrelator: Decorrelator[Any] | None,
    options: MetricsOptions,
    settings: EvaluationSettings,
    seed: int,
    stream: InputStream | None = None,
) -> EvaluationResult:
    """Compute all metrics of `inputs`; with a `decorrelator`, return a `DecorrelatorResult`.

    With a `stream`, the metrics are those of its rows, and `inputs` are a subsample that sets the bins.
    """
    score_kind = _resolve_score_kind(settings, decorrelator)
    score_count = len(inputs.score_names)
    has_classes = (
        decorrelator.pipeline.decoder.is_multiclass
        if decorrelator
        else settings.joint and is_multiclass(score_count, score_kind)
    )
    if has_classes and not settings.joint:
        raise InputError("--separate contradicts the model, whose scores are one per class")
    discriminants = index_discriminants(inputs.score_names, has_classes)
    fixed_directions = _get_fixed_directions(score_count, score_kind, has_classes, settings, decorrelator)

    scorer = Scorer(decorrelator, DecorrelatorOptions(score_kind=score_kind, joint=settings.joint))
    sample = build_sample(
        scorer.score_jets(inputs),
        options,
        settings,
        seed,
        row_counts=stream.row_counts if stream else None,
        only_flat_rejection=decorrelator.only_flat_rejection if decorrelator else None,
        blind_window=inputs.blind_window,
    )
    kinds: dict[ScoreVersion, str] = {"raw": score_kind}
    if decorrelator:
        kinds["flat"] = decorrelator.pipeline.decoder.kind
    scores = {}
    for name, discriminant in discriminants.items():
        unsigned_scores = [SignedScore(discriminant, version, kind, 1) for version, kind in kinds.items()]
        if fixed_directions:
            direction = fixed_directions[discriminant.column_index]
        else:
            direction = _infer_direction(sample, unsigned_scores[-1], settings)
        scores[name] = [replace(score, direction=direction) for score in unsigned_scores]
    histograms = fill_histograms(
        sample,
        Binning(sample, len(discriminants)),
        [score for versions in scores.values() for score in versions],
        (lambda: map(scorer.score_jets, stream.iterate_chunks())) if stream else None,
    )

    deviations = compute_replica_deviations(decorrelator, sample, histograms) if decorrelator else {}
    fit_row_count = decorrelator.report.rows_fitted if decorrelator else None

    results = {}
    for name, discriminant in discriminants.items():
        score_name = inputs.score_names[discriminant.column_index]
        target_signals = _select_target_signals(sample, discriminant, score_name, settings.class_names)
        results[name] = evaluate_discriminant(
            sample, scores[name], histograms, deviations, target_signals, fit_row_count
        )
        if discriminant.kind == "vs_background":
            results[name] = replace(results[name], ratio_of=(score_name, inputs.score_names[0]))
    # Without a cut, all histograms hold the same jets.
    first_histograms = next(iter(histograms.values()))
    background = first_histograms.sum_background(first_histograms.binning.mass_axis)
    result = EvaluationResult(
        rows=RowCounts(
            read=inputs.read_row_count,
            selected=sum(stream.row_counts.values()) if stream else len(inputs.weights),
            used=int(first_histograms.row_counts[::2].sum()),
            unscored_fraction=_compute_unscored_fractions(first_histograms, settings.class_names),
        ),
        mass=MassAxis(sample.mass_name, settings.unit, sample.mass_edges),
        background=to_mass_spectrum(background),
        ideal_inverse_jsd=compute_ideal_jsd_bands(sample, background),
        in_training=settings.in_training,
        discriminants=results,
        units={name: unit for name, unit in inputs.units.items() if name != sample.mass_name} or None,
        blind_window=inputs.blind_window,
    )
    if decorrelator is None:
        return result
    return _add_map_metrics(result, decorrelator, sample, [versions[-1] for versions in scores.values()])


def _compute_unscored_fractions(histograms: CutHistograms, class_names: tuple[str, ...]) -> dict[str, float]:
    """Return the fraction of each class's weight that has no score."""
    background_name = class_names[0] if class_names else "background"
    return {
        name or background_name: histograms.get_class_sums(name, slice(1, 2)).weights.sum()
        / histograms.get_class_sums(name).weights.sum()
        for name in (None, *histograms.binning.signal_labels)
    }


def _select_target_signals(
    sample: EvaluationSample, discriminant: Discriminant, score_name: str, class_names: tuple[str, ...]
) -> list[str]:
    """Return the signal that the score is named after, such as vb for p_vb, or else all signals.

    A ratio to the background describes one class, so it defaults to the label of its column.
    """
    signals = [signal for signal in sample.signal_masks if score_name.endswith(f"_{signal}")]
    class_name = get_class_name(discriminant.column_index, class_names)
    if not signals and discriminant.kind == "vs_background" and class_name in sample.signal_masks:
        return [class_name]
    return signals or list(sample.signal_masks)


def _resolve_score_kind(settings: EvaluationSettings, decorrelator: Decorrelator[Any] | None) -> ScoreKind:
    if decorrelator is None:
        return settings.score_kind or DecorrelatorOptions().score_kind
    fitted_kind: ScoreKind = decorrelator.options.score_kind
    if settings.score_kind not in (None, fitted_kind):
        raise OptionError(
            "score_kind",
            f"must be {fitted_kind!r}, with which the model was fitted, got {settings.score_kind!r}",
        )
    return fitted_kind


def _get_fixed_directions(
    score_count: int,
    score_kind: ScoreKind,
    has_classes: bool,
    settings: EvaluationSettings,
    decorrelator: Decorrelator[Any] | None,
) -> list[int] | None:
    """Return each score's cut direction if the classes or the decorrelator determine it, and else None."""
    if decorrelator and decorrelator.only_flat_rejection:
        reason = "the model is flat only for a cut on that side"
    elif has_classes:
        reason = "the scores are one per class, with the background first"
    else:
        return None
    if decorrelator:
        directions = decorrelator.directions(score_count)
    else:
        directions = get_default_cut_directions(score_count, score_kind)
    # The first score can be the background's, whose direction is reversed.
    signal_side = "above" if directions[-1] > 0 else "below"
    if settings.signal_side not in (None, signal_side):
        raise OptionError(
            "signal_side", f"must be {signal_side!r} because {reason}, got {settings.signal_side!r}"
        )
    return [int(direction) for direction in directions]


def _infer_direction(sample: EvaluationSample, score: SignedScore, settings: EvaluationSettings) -> int:
    """Return 1 if signal lies above a cut on `score`, and -1 if below."""
    signal_mask = sample.jets.scored_mask & np.any(list(sample.signal_masks.values()), axis=0)
    if settings.signal_side or sample.jets.weights[signal_mask].sum() <= 0:
        return -1 if settings.signal_side == "below" else 1
    auc = compute_sample_auc(sample, score.compute_values(sample.jets), signal_mask, sample.background_mask)
    return 1 if auc >= 0.5 else -1


def _add_map_metrics(
    result: EvaluationResult,
    decorrelator: Decorrelator[Any],
    sample: EvaluationSample,
    flat_scores: list[SignedScore],
) -> DecorrelatorResult:
    score_names = result.score_names
    flat_cuts = [item.versions["flat"].cuts for item in result.discriminants.values()]
    all_thresholds = compute_thresholds(decorrelator, sample, flat_scores, flat_cuts)
    discriminants = {
        name: replace(item, thresholds=thresholds)
        for (name, item), thresholds in zip(result.discriminants.items(), all_thresholds, strict=True)
    }
    return DecorrelatorResult(
        **vars(replace(result, discriminants=discriminants)),
        method=decorrelator.method,
        options=decorrelator.options.model_dump(mode="json", exclude={"device"}),
        target=decorrelator.target_name(len(score_names)),
        fit=FitSummary(**asdict(decorrelator.report)),
        order=evaluate_order(decorrelator, sample, score_names),
        transport=evaluate_transport(decorrelator, sample, score_names, result.mass.unit),
    )
