"""Write figures and report pages from results."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unsculpt.evaluation.closure import summarize_closure
from unsculpt.evaluation.labels import format_result_labels
from unsculpt.evaluation.results import (
    AnyEvaluationResult,
    ClosureSummary,
    DecorrelatorResult,
    EvaluationResult,
)
from unsculpt.figures.options import FigureOptions
from unsculpt.figures.registry import FIGURES, plot_figure
from unsculpt.io import outputs
from unsculpt.io.json_files import read_json, read_result
from unsculpt.planning.figures import PlannedFigure
from unsculpt.report.summary_tables import WallTimes
from unsculpt.splot.results import ClosureResult, Variable
from unsculpt.utils.atomic_write import write_atomically

if TYPE_CHECKING:  # Importing the mass fit would add SciPy to the start-up time of every figure's job.
    from unsculpt.splot.mass_fit.result import MassFit

# Without a creation date, the same result gives the same bytes.
METADATA_BY_FORMAT = {"pdf": {"CreationDate": None}, "png": {}}


def _read_results(paths: list[Path], result_class: Any) -> dict[str, Any]:
    """Decode each JSON file, under the stem of its name."""
    return {path.stem: read_result(result_class, path) for path in paths}


def write_figure(
    figure_name: str, result_paths: list[Path], output_paths: list[Path], options: FigureOptions
) -> None:
    """Draw a figure of `FIGURES` from the JSON files `result_paths`."""
    spec = FIGURES[figure_name]
    if spec.names_decorrelators:
        (result,) = _read_results(result_paths[:1], spec.result_class).values()
        decorrelators = _read_results(result_paths[1:], DecorrelatorResult)
        save_figure(figure_name, (result, decorrelators), output_paths, options)
        return
    results = _read_results(result_paths, spec.result_class)
    save_figure(
        figure_name, results if spec.compares else results[result_paths[0].stem], output_paths, options
    )


def save_figure(figure_name: str, result: Any, output_paths: list[Path], options: FigureOptions) -> None:
    """Draw a figure of `FIGURES` once, and save it in the format of each path's suffix."""
    # Imported here, so that a report's job does not load matplotlib.
    from unsculpt.figures.layout import add_header, shrink_long_labels
    from unsculpt.figures.style import escape_mathtext, use_style

    with use_style(options):
        figure = plot_figure(figure_name, result)
        if options.label:
            add_header(figure, escape_mathtext(options.label))
        shrink_long_labels(figure)
        for path in output_paths:
            file_format = path.suffix[1:].lower()
            with write_atomically(path) as temporary_path:
                figure.savefig(
                    temporary_path,
                    format=file_format,
                    dpi=options.dpi,
                    metadata=METADATA_BY_FORMAT[file_format],
                )


def write_report(
    output_path: Path,
    *,
    title: str,
    result_paths: list[Path],
    section_paths: list[Path],
    png_paths: list[Path],
    planned_figures: list[tuple[Any, ...]],
    provenance_path: Path,
) -> None:
    """Write a report page from JSON and PNG files; `planned_figures` holds each `PlannedFigure`.

    Of `section_paths`, closure.json and costs.json add a table each.
    """
    closure = wall_times = None
    for path in section_paths:
        if path.stem == "closure":
            closure = summarize_closure(read_result(ClosureResult, path))
        elif path.stem == "costs":
            wall_times = read_json(path)
    results = _read_results(result_paths, AnyEvaluationResult)
    figures = {path: PlannedFigure(*fields) for path, fields in zip(png_paths, planned_figures, strict=True)}
    save_report(output_path, title, results, figures, read_json(provenance_path), closure, wall_times)


def save_report(
    output_path: Path,
    title: str,
    results: Mapping[str, EvaluationResult],
    figures: Mapping[Path, PlannedFigure],
    provenance: Mapping[str, Any],
    closure: ClosureSummary | None = None,
    wall_times: WallTimes | None = None,
) -> None:
    """Write a report page; `figures` maps each PNG file to the figure that it holds."""
    # Imported here, so that a figure's job does not load Jinja.
    from unsculpt.report.html import EmbeddedFigure, render_report

    labels = format_result_labels(results)
    embedded_figures = []
    for path, figure in figures.items():
        # A figure of one result has its name as the subtitle.
        figure_title = figure._replace(subtitle=labels.get(figure.subtitle, figure.subtitle)).title
        result_names = tuple(Path(name).name for name in figure.result_names)
        lead_rank = FIGURES[figure.kind].lead_rank
        embedded_figures.append(
            EmbeddedFigure(
                path.stem, figure_title, figure.caption, path.read_bytes(), lead_rank, result_names
            )
        )
    html = render_report(title, results, embedded_figures, provenance, closure, wall_times)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(html, "utf-8", "backslashreplace")


def plot_fit(fit: "MassFit", path: str | Path, label: str = "mass", **figure_options: Any) -> None:
    """Draw a mass fit over its data, with the pulls below, and save the figure.

    Parameters
    ----------
    fit : MassFit
        The result of `fit_mass` or `load_fit`.
    path : str or Path
        Output file, ending in ``.pdf`` or ``.png``. An existing file is replaced.
    label : str, default "mass"
        Label of the mass axis.
    **figure_options
        ``style``, the name of an mplhep style, and ``dpi``, the resolution of a PNG file.

    Raises
    ------
    InputError
        If `path` has another suffix or is a directory, or if an option is invalid.
    """
    from unsculpt.splot.mass_fit.result import summarize_fit

    outputs.check_output(Path(path), outputs.FIGURE, [], force=True)
    result = summarize_fit(fit, Variable(label, unit=None))
    save_figure("sweights_fit", result, [Path(path)], FigureOptions.from_mapping(figure_options))
