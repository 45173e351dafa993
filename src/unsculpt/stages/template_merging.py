"""Normalize and add the partial results of `unsculpt templates`, one at a time."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.inputs import SIMULATED_ROLES, SampleSource
from unsculpt.datasets.samples import Sample
from unsculpt.errors import InputError
from unsculpt.io.json_files import write_json
from unsculpt.io.sources import Source
from unsculpt.search.cuts import Cut, find_cut
from unsculpt.search.options import TemplateOptions
from unsculpt.search.score_histogram import ScoreHistogram
from unsculpt.search.templates import SampleTemplates
from unsculpt.stages.template_files import CutDescription, Cuts, PartialScores, PartialTemplates


def get_visible_roles(unblind: bool) -> tuple[Role, ...]:
    return (*SIMULATED_ROLES, "data") if unblind else SIMULATED_ROLES


def select_sources(sources: Sequence[Source], roles: Collection[Role]) -> list[SampleSource]:
    """Return the tables whose sample has one of `roles`, which may be none."""
    selected = []
    for source in sources:
        if not isinstance(source, SampleSource):
            raise InputError(f"templates requires a dataset .yaml file, which gives the roles, got {source}")
        if source.sample.role in roles:
            selected.append(source)
    return selected


def list_samples(sources: Sequence[Source], roles: Collection[Role]) -> dict[str, Sample]:
    """Return the samples that have one of `roles` by name, in the order of the dataset file."""
    return {source.sample.name: source.sample for source in select_sources(sources, roles)}


def _check_coverage(source_names: list[str], sources: Sequence[SampleSource]) -> None:
    counts = Counter(source_names)
    expected_counts = Counter(map(str, sources))
    for name in expected_counts | counts:
        if counts[name] != expected_counts[name]:
            raise InputError(
                f"the partial results must hold {name} {expected_counts[name]} times, got {counts[name]}"
            )


def compute_cuts(
    sources: Sequence[Source], partials: Iterable[PartialScores], options: TemplateOptions
) -> list[Cut]:
    """Return the weighted quantiles of the background, in which unscored jets rank lowest."""
    samples = list_samples(sources, ["background"])
    histogram = ScoreHistogram()
    source_names = []
    for partial in partials:
        source_names += partial.source_names
        for name in partial.histograms.keys() & samples:
            scale = samples[name].compute_scale(options.tree)
            histogram = histogram.add_histogram(partial.histograms[name], scale)
    _check_coverage(source_names, select_sources(sources, ["background"]))
    total = histogram.weights.sum()
    if total <= 0:
        selection = f" and --where {options.where!r}" if options.where else ""
        raise InputError(
            f"the background must have a positive yield for --range {options.mass_range[0]:g} "
            f"{options.mass_range[1]:g}{selection}, got {total:g}"
        )
    return [find_cut(histogram, rejection) for rejection in options.rejections]


def write_cuts(
    sources: Sequence[Source],
    score_histogram_paths: Sequence[Path],
    output_path: Path,
    options: TemplateOptions,
) -> None:
    """Merge the files of `write_score_histograms`, and write the cut of each rejection as JSON."""
    partials = map(PartialScores.load, score_histogram_paths)
    write_json(output_path, Cuts(compute_cuts(sources, partials, options)))


def merge_templates(
    sources: Sequence[SampleSource], partials: Iterable[PartialTemplates], rejection: float, tree: str | None
) -> tuple[CutDescription, dict[str, SampleTemplates]]:
    """Return the cut at `rejection`, and the normalized templates of each sample of `sources`."""
    totals: dict[str, SampleTemplates] = {}
    source_names = []
    descriptions = []
    for partial in partials:
        source_names += partial.source_names
        index = [description.rejection for description in partial.descriptions].index(rejection)
        descriptions.append(partial.descriptions[index])
        for name, templates in partial.samples.items():
            totals[name] = totals[name] + templates[index] if name in totals else templates[index]
    _check_coverage(source_names, sources)
    if any(description != descriptions[0] for description in descriptions):
        raise InputError(f"the partial results must have one cut at the rejection {rejection:g}, got several")
    samples = {source.sample.name: source.sample for source in sources}
    return descriptions[0], {
        name: totals[name].scale_weights(sample.compute_scale(tree)) for name, sample in samples.items()
    }
