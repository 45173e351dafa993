"""All steps of `unsculpt templates` in one process."""

from collections.abc import Sequence
from pathlib import Path

from unsculpt.figures.options import FigureOptions
from unsculpt.io import outputs
from unsculpt.io.sources import Source
from unsculpt.search.options import TemplateOptions
from unsculpt.search.results import SearchResult
from unsculpt.stages import search
from unsculpt.stages.reporting import save_figure
from unsculpt.stages.template_filling import TemplateFiller
from unsculpt.stages.template_merging import compute_cuts, get_visible_roles, select_sources

FIGURE_NAME = "pass_fail_spectra"
KIND_BY_FILE_NAME = {
    search.TEMPLATES_FILE_NAME: outputs.TEMPLATES,
    search.WORKSPACE_FILE_NAME: outputs.WORKSPACE,
    search.LIMITS_FILE_NAME: outputs.LIMITS,
    **{FIGURE_NAME + suffix: outputs.FIGURE for suffix in outputs.FIGURE.suffixes},
}


def run_search(
    sources: Sequence[Source],
    model_path: Path,
    output_directory: Path,
    options: TemplateOptions,
    figure_options: FigureOptions,
    *,
    unblind: bool = False,
    signals: Sequence[str] = (),
    force: bool = False,
) -> SearchResult:
    """Write the files of `KIND_BY_FILE_NAME` for the only rejection of `options`.

    The background is read twice, first for the cut. Data files are opened only with `unblind`.
    """
    (rejection,) = options.rejections
    for name, kind in KIND_BY_FILE_NAME.items():
        outputs.check_output(output_directory / name, kind, [*sources, model_path], force)
    visible = select_sources(sources, get_visible_roles(unblind))
    filler = TemplateFiller(model_path, options)
    search.check_search(sources, options, unblind, signals)
    filler.check_tables(visible)

    scores = filler.histogram_scores(select_sources(sources, ["background"]))
    templates = filler.fill_templates(visible, compute_cuts(sources, [scores], options))
    result = search.save_search(
        sources, [templates], output_directory, options, rejection, unblind=unblind, signals=signals
    )
    figure_paths = [output_directory / (FIGURE_NAME + suffix) for suffix in outputs.FIGURE.suffixes]
    save_figure(FIGURE_NAME, result, figure_paths, figure_options)
    return result
