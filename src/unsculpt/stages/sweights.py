"""Fit the mass spectrum of a user's tables, and compute the sWeights of every row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from unsculpt.datasets.inputs import resolve_inputs
from unsculpt.datasets.spooled_rows import SpooledBlock, SpooledRows
from unsculpt.errors import InputError
from unsculpt.io import outputs
from unsculpt.io.expressions import split_name
from unsculpt.io.sources import Source
from unsculpt.splot.feature_summary import FeatureSummary, summarize_feature
from unsculpt.splot.mass_fit.components import Component, find_source_component
from unsculpt.splot.mass_fit.fit import fit_mass_chunks
from unsculpt.splot.mass_fit.result import MassFit
from unsculpt.splot.mass_fit.shape_names import parse_shape
from unsculpt.splot.mass_fit.storage import load_fit, save_fit
from unsculpt.splot.mass_fit.template import ChunkedTemplate
from unsculpt.splot.sweights import SPlot
from unsculpt.splot.table_options import TEMPLATE_PATTERN, SWeightsOptions
from unsculpt.stages.sweight_tables import COLUMN_PREFIX, SWeightTables
from unsculpt.utils.array_spool import ArraySpool, open_spool
from unsculpt.utils.options import OptionError

MAX_FIGURE_NAME_LENGTH = 60


@dataclass(frozen=True)
class SWeightsSummary:
    fit: MassFit
    features: list[FeatureSummary]
    feature_plot_paths: list[Path]
    column_names: list[str]
    row_count: int
    weighted_count: int
    file_count: int | None  # None if the output is one file rather than a directory


def weight_tables(
    sources: Sequence[Source],
    output: Path,
    options: SWeightsOptions,
    fit_output_path: Path | None = None,
    plot_path: Path | None = None,
    force: bool = False,
    draw_features: bool = True,
) -> SWeightsSummary:
    """Write one `sweight_<component>` column per component; rows outside the fit get NaN.

    Of a dataset, the data are fitted, or the simulation if it has no data.
    """
    template_sources = _resolve_templates(options)
    other_inputs: list[Source] = [*options.shape_paths.values(), *filter(None, [options.fit_path])]
    other_inputs += [source for tables in template_sources.values() for source in tables]
    tables = SWeightTables(sources, output, options.keep, options.tree, other_inputs, force)
    features = [split_name(entry) for entry in options.features]
    feature_plot_paths = _plan_feature_plots(
        [name for name, _ in features if draw_features], output, plot_path
    )
    for path, kind in (
        (fit_output_path, outputs.MASS_FIT),
        *((path, outputs.FIGURE) for path in (plot_path, *feature_plot_paths)),
    ):
        if path:
            outputs.check_output(path, kind, [*sources, *other_inputs], force)
    stored_fit = load_fit(options.fit_path) if options.fit_path else None
    with open_spool() as spool:
        components = {
            name: _build_component(name, options, template_sources, spool) for name in options.components
        }
        variables = [options.mass, *(expression for _, expression in features)]
        rows = SpooledRows(
            spool,
            sources,
            variables,
            options.where,
            options.tree,
            options.weight,
            None,
            tables.copied_expressions,
        )
        fit = _fit_or_check_range(rows, options, components, stored_fit)
        splot = SPlot(fit, **options.weighting.model_dump())
        feature_summaries = [
            summarize_feature(splot, name, partial(rows.iterate_chunks, options.mass, expression))
            for name, expression in features
        ]
        if plot_path or feature_plot_paths:
            # Imported here, because matplotlib takes longer to load than the fit to run.
            from unsculpt.figures.options import FigureOptions
            from unsculpt.stages.reporting import plot_fit, save_figure

            if plot_path:
                plot_fit(fit, plot_path, options.mass)
            for summary, path in zip(feature_summaries, feature_plot_paths, strict=draw_features):
                save_figure("sweights_feature", summary.histograms, [path], FigureOptions())
        if fit_output_path:
            save_fit(fit, fit_output_path)
        weighted_count = _write_sweights(tables, rows, splot, options.mass)
    return SWeightsSummary(
        fit=fit,
        features=feature_summaries,
        feature_plot_paths=feature_plot_paths,
        column_names=[*(COLUMN_PREFIX + name for name in fit.names), *tables.copied_expressions],
        row_count=rows.read_count,
        weighted_count=weighted_count,
        file_count=len(tables.paths) if tables.is_directory else None,
    )


def _fit_or_check_range(
    rows: SpooledRows, options: SWeightsOptions, components: dict[str, Component], stored_fit: MassFit | None
) -> MassFit:
    """Return the fit of `rows`, or else `stored_fit` if its range holds some of them."""
    chunks = partial(rows.iterate_chunks, options.mass)
    if stored_fit is None:
        assert options.mass_range
        return fit_mass_chunks(
            chunks, options.mass_range, components, options.parameters, options.excluded_ranges
        )
    if not any(np.isfinite(stored_fit.positions(mass)).any() for mass, _ in chunks()):
        raise InputError(
            f"no selected row lies in the fit's range, {stored_fit.low:g} to {stored_fit.high:g}"
        )
    return stored_fit


def _write_sweights(tables: SWeightTables, rows: SpooledRows, splot: SPlot, mass: str) -> int:
    """Write the tables, and return the number of rows with a finite sWeight."""
    weighted_counts = []

    def compute_sweights(block: SpooledBlock) -> dict[str, np.ndarray]:
        sweights = splot.weights(rows.evaluate_variable(block, mass), block.selected.evaluate_weights())
        weighted_counts.append(int(np.isfinite(sweights[splot.fit.names[0]]).sum()))
        return sweights

    tables.write_tables(rows.blocks, compute_sweights)
    return sum(weighted_counts)


def _plan_feature_plots(names: list[str], output: Path, plot_path: Path | None) -> list[Path]:
    """Return a distinct figure path for each feature, beside `plot_path` or else beside `output`."""
    if plot_path is None:
        base_path = output if output.name not in ("", "..") else output / "sweights"
        plot_path = base_path.with_name(f"{Path(base_path.name.removesuffix('.gz')).stem}.pdf")
    stems = [re.sub(r"\W+", "_", name).strip("_")[:MAX_FIGURE_NAME_LENGTH] for name in names]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{index + 1}_{stem}" for index, stem in enumerate(stems)]
    return [plot_path.with_stem(f"{plot_path.stem}_{stem}") for stem in stems]


def _resolve_templates(options: SWeightsOptions) -> dict[str, Sequence[Source]]:
    """Return the tables of each component that is a template."""
    template_sources: dict[str, Sequence[Source]] = {}
    for name, shape in options.components.items():
        if match := TEMPLATE_PATTERN.fullmatch(shape or ""):
            if not match[2]:
                raise InputError(f"the {name} template needs its sample, as in template:simulation.root")
            template_sources[name] = resolve_inputs([match[2]])
    for key in ("template_where", "template_weight"):
        if getattr(options, key) and not template_sources:
            raise OptionError(key, "requires a component whose shape is template:FILE")
    return template_sources


def _build_component(
    name: str, options: SWeightsOptions, template_sources: dict[str, Sequence[Source]], spool: ArraySpool
) -> Component:
    shape = options.components[name]
    if name in options.shape_paths:
        fit = load_fit(options.shape_paths[name])
        stored_shape = fit.model.shapes[find_source_component(name, fit)]
        if shape and (name in template_sources or parse_shape(shape).name != stored_shape.name):
            raise OptionError(
                "shape_paths", f"the shape of {name} is {shape}, but the stored one is {stored_shape.name}"
            )
        return fit
    assert shape
    if name not in template_sources:
        return parse_shape(shape)
    rows = SpooledRows(
        spool,
        template_sources[name],
        [options.mass],
        options.template_where or options.where,
        options.tree,
        options.template_weight,
        # Of a dataset, the signal's template uses the signal samples, and any other the background samples.
        roles=["signal" if name == "signal" else "background"],
    )
    is_morphed = shape.strip().lower().startswith("morphed")
    return ChunkedTemplate(partial(rows.iterate_chunks, options.mass), is_morphed)
