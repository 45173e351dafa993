"""One self-contained HTML page with the summary, the figures and the provenance."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined

from unsculpt.evaluation.labels import format_result_labels
from unsculpt.evaluation.recommendation import recommend_cuts
from unsculpt.evaluation.results import ClosureSummary, EvaluationResult
from unsculpt.report import summary_tables
from unsculpt.report.evaluation_notes import format_blind_windows

TEMPLATE_PATH = Path(__file__).with_suffix(".jinja")
MAX_LEADING_FIGURE_COUNT = 5


class EmbeddedFigure(NamedTuple):
    """A figure whose PNG data is stored in the page."""

    name: str
    title: str
    caption: str
    png_data: bytes
    lead_rank: int | None = None  # see `FigureSpec`
    result_names: tuple[str, ...] = ()

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png_data).decode()}"


def select_leading_figures(
    figures: Sequence[EmbeddedFigure], result_name: str | None
) -> list[EmbeddedFigure]:
    """Return one figure of each of the best ranks: the first that shows `result_name`, or else the first."""
    ranks = sorted({figure.lead_rank for figure in figures if figure.lead_rank is not None})
    return [
        max(
            (figure for figure in figures if figure.lead_rank == rank),
            key=lambda figure: result_name in figure.result_names,
        )
        for rank in ranks[:MAX_LEADING_FIGURE_COUNT]
    ]


def render_report(
    title: str,
    results: Mapping[str, EvaluationResult],
    figures: Sequence[EmbeddedFigure],
    provenance: Mapping[str, Any],
    closure: ClosureSummary | None = None,
    wall_times: summary_tables.WallTimes | None = None,
) -> str:
    """Return the page's HTML; each entry of `provenance` is shown as JSON, and empty tables are omitted."""
    labels = format_result_labels(results)
    cuts = recommend_cuts(results)
    leading_figures = select_leading_figures(figures, cuts[0].result_name if cuts else None)
    closure_name = closure.result.decorrelator if closure else ""
    tables = [
        summary_tables.build_method_table(results),
        summary_tables.build_cost_table(wall_times, labels) if wall_times else None,
        summary_tables.build_flatness_table(results),
        summary_tables.build_discrimination_table(results),
        summary_tables.build_order_table(results),
        summary_tables.build_closure_table(closure.result, labels.get(closure_name, closure_name))
        if closure
        else None,
        summary_tables.build_injection_table(results),
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(TEMPLATE_PATH.read_text("utf-8")).render(
        title=title,
        verdicts=summary_tables.format_verdicts(results),
        blind_windows=format_blind_windows(results),
        recommendation=summary_tables.build_recommendation_table(results, cuts),
        condition_names=list(dict.fromkeys(result.mass.name for result in results.values())),
        leading_figures=leading_figures,
        summary_sentences=summary_tables.format_summary(results, closure),
        tables=[table for table in tables if table and table.rows],
        working_points=summary_tables.build_working_point_table(results),
        figures=[figure for figure in figures if figure not in leading_figures],
        provenance={
            key: json.dumps(value, indent=2, ensure_ascii=False) for key, value in provenance.items()
        },
    )
