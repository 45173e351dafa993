"""Write the templates, the workspace and the limits of a search from its partial results."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

from unsculpt.datasets.dataset_file import Role
from unsculpt.datasets.inputs import SIMULATED_ROLES
from unsculpt.datasets.variations import parse_variations
from unsculpt.errors import InputError
from unsculpt.io.histogram_files import write_histograms
from unsculpt.io.json_files import read_json, read_result, write_json
from unsculpt.io.sources import Source
from unsculpt.search.analysis import Search, compute_efficiency
from unsculpt.search.names import OBSERVED_NAME, check_histogram_names, format_histogram_name, pair_variations
from unsculpt.search.options import TemplateOptions
from unsculpt.search.results import SearchResult, Spectra
from unsculpt.search.templates import NOMINAL, REGIONS, SampleTemplates
from unsculpt.stages.template_files import PartialTemplates
from unsculpt.stages.template_merging import get_visible_roles, list_samples, merge_templates, select_sources

TEMPLATES_FILE_NAME = "templates.root"
WORKSPACE_FILE_NAME = "workspace.json"
LIMITS_FILE_NAME = "limits.json"


def _list_variation_names(options: TemplateOptions) -> list[str]:
    return [variation.name for variation in parse_variations(options.vary)]


def check_search(
    sources: Sequence[Source], options: TemplateOptions, unblind: bool, signals: Sequence[str]
) -> None:
    """Raise `InputError` unless the samples and the variations can form a workspace; no table is read."""
    for role in get_visible_roles(unblind):
        if not list_samples(sources, [role]):
            subject = "--unblind" if role == "data" else "templates"
            raise InputError(f"{subject} requires a sample with the role {role}, but the dataset has none")
    signal_names = list_samples(sources, ["signal"])
    for name in signals:
        if name not in signal_names:
            raise InputError(f"--signal must be one of {', '.join(signal_names)}, got {name!r}")
    variation_names = _list_variation_names(options)
    pair_variations(variation_names)
    check_histogram_names(
        list(list_samples(sources, SIMULATED_ROLES)),
        list(list_samples(sources, ["data"])) if unblind else [],
        variation_names,
    )


def save_search(
    sources: Sequence[Source],
    partials: Iterable[PartialTemplates],
    output_directory: Path,
    options: TemplateOptions,
    rejection: float,
    *,
    unblind: bool,
    signals: Sequence[str],
) -> SearchResult:
    """Merge `partials`, compute the limits, and only then write the three files."""
    visible = select_sources(sources, get_visible_roles(unblind))
    cut, templates = merge_templates(visible, partials, rejection, options.tree)

    def sum_templates(role: Role) -> SampleTemplates:
        return reduce(add, (templates[name] for name in list_samples(sources, [role])))

    search = Search(
        simulation=sum_templates("background"),
        signals={name: templates[name] for name in signals or list_samples(sources, ["signal"])},
        variation_names=_list_variation_names(options),
        observed=sum_templates("data").sums[NOMINAL] if unblind else None,
        is_map_of_data=cut.is_map_of_data,
    )
    edges = np.linspace(*options.mass_range, options.bins + 1)
    limits = search.compute_limits()
    notes = search.list_notes(limits)
    if cut.fit_selection and not options.where:
        notes.append(f"the model was fitted with --where {cut.fit_selection!r}, which is not applied here")
    result = SearchResult(
        rejection=rejection,
        achieved_rejection=1 - compute_efficiency(search.simulation),
        discriminant=cut.discriminant,
        direction=cut.direction,
        cut=cut.value,
        is_unblinded=unblind,
        replica_count=len(search.simulation.replica_shifts),
        map_parameter_count=len(search.background.map_modes),
        signal_efficiencies={name: compute_efficiency(signal) for name, signal in search.signals.items()},
        limits=limits,
        signal_limits=search.compute_signal_limits(),
        closure=search.background.closure,
        notes=notes,
        spectra=Spectra(options.mass, cut.mass_unit, edges, search.build_spectra()),
    )
    histograms = _name_histograms(search, templates, list(list_samples(sources, ["data"])))
    write_histograms(output_directory / TEMPLATES_FILE_NAME, histograms, options.mass_range, options.mass)
    write_json(output_directory / WORKSPACE_FILE_NAME, search.build_workspace())
    write_json(output_directory / LIMITS_FILE_NAME, result)
    return result


def _name_histograms(
    search: Search, templates: Mapping[str, SampleTemplates], data_names: Sequence[str]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the sums of weights and of their squares, by path in the ROOT file."""
    data = search.background.counts if search.observed is None else search.observed
    histograms = {}
    for region_index, region in enumerate(REGIONS):
        for name, sample in templates.items():
            for index, variation in enumerate(
                [None, *(() if name in data_names else search.variation_names)]
            ):
                histograms[f"{region}/{format_histogram_name(name, variation)}"] = (
                    sample.sums[index, region_index],
                    sample.squared_sums[index, region_index],
                )
        histograms[f"{region}/{OBSERVED_NAME}"] = (data[region_index], data[region_index])
    return histograms


def write_search(
    sources: Sequence[Source],
    partial_paths: Sequence[Path],
    output_directory: Path,
    options: TemplateOptions,
    rejection: float,
    *,
    unblind: bool = False,
    signals: Sequence[str] = (),
) -> SearchResult:
    """Write the search at `rejection`, from the files of `write_partial_templates`.

    `signals` names the signal samples that mu scales; by default all.
    """
    check_search(sources, options, unblind, signals)
    partials = (read_result(PartialTemplates, path) for path in partial_paths)
    return save_search(
        sources, partials, output_directory, options, rejection, unblind=unblind, signals=signals
    )


def collect_limits(limit_paths: Mapping[str, Sequence[Path]], output_path: Path) -> None:
    """Merge the limits.json files of each model into one file, by rejection and without the spectra."""
    summaries = {}
    for model_name, paths in limit_paths.items():
        results = sorted(map(read_json, paths), key=lambda result: result["rejection"])
        summaries[model_name] = [
            {key: value for key, value in result.items() if key != "spectra"} for result in results
        ]
    write_json(output_path, summaries)
