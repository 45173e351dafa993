"""Evaluate score tables, and collect metrics files and training times.

PyTorch and matplotlib are imported by the stages that use them, so that the others start quickly.
"""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unsculpt.core.jets import CLASSES
from unsculpt.core.results import decode_result, encode_result
from unsculpt.datasets.columns import CHECK_COLUMN_PREFIX
from unsculpt.evaluation.options import EvaluationSettings
from unsculpt.evaluation.results import DecorrelatorResult, EvaluationResult
from unsculpt.figures.options import FigureOptions
from unsculpt.figures.registry import FIGURES
from unsculpt.io import outputs
from unsculpt.io.json_files import read_json, write_json
from unsculpt.io.sources import Source
from unsculpt.metrics.options import MetricsOptions
from unsculpt.planning.figures import PlannedFigure, plan_decorrelator_figures
from unsculpt.stages.provenance import collect_versions
from unsculpt.utils.process import pause_garbage_collection

BOOTSTRAP_SEED = 0
METRICS_FILE_NAME = "metrics.json"
REPORT_FILE_NAME = "report.html"
REPORT_TITLE = "Mass dependence of the scores"


@dataclass(frozen=True)
class EvaluationOutput:
    """The result of `evaluate_tables`, and the files that it wrote."""

    result: EvaluationResult
    metrics_path: Path
    report_path: Path
    figure_names: list[str]


def evaluate_tables(
    table_paths: Sequence[Source],
    output_directory: Path,
    *,
    columns: dict[str, Any],
    options: MetricsOptions,
    settings: EvaluationSettings,
    figure_options: FigureOptions,
    model_path: Path | None,
    force: bool,
) -> EvaluationOutput:
    """Write the metrics, the figures and the report of `table_paths` to `output_directory`.

    `columns` holds fields of `Columns`; the scores and conditions default to those of the model.
    """
    from unsculpt.stages.figure_pool import FigureTask, compute_and_draw
    from unsculpt.stages.reporting import save_report

    _check_outputs(output_directory, [*table_paths, model_path] if model_path else table_paths, force)

    def compute_result() -> EvaluationResult:
        with pause_garbage_collection():
            from unsculpt.stages.evaluation_inputs import evaluate_sources

        computed = evaluate_sources(table_paths, model_path, columns, options, settings, BOOTSTRAP_SEED)
        # Decoding turns infinity into NaN, so the figures and tables equal those made from the stored file.
        return decode_result(type(computed), encode_result(computed))

    def list_tasks(result: EvaluationResult) -> Iterator[FigureTask]:
        for figure in _plan_figures(result):
            paths = [output_directory / f"{figure.name}{suffix}" for suffix in outputs.FIGURE.suffixes]
            content = _name_result(result) if FIGURES[figure.kind].compares else result
            yield FigureTask(figure.kind, content, paths, figure_options)

    result = compute_and_draw(compute_result, list_tasks)
    figures = _plan_figures(result)
    metrics_path = output_directory / METRICS_FILE_NAME
    write_json(metrics_path, result)
    report_path = output_directory / REPORT_FILE_NAME
    save_report(
        report_path,
        REPORT_TITLE,
        _name_result(result),
        {output_directory / f"{figure.name}.png": figure for figure in figures},
        _build_provenance(result, table_paths, model_path, columns, options),
    )
    return EvaluationOutput(result, metrics_path, report_path, [figure.name for figure in figures])


def _name_result(result: EvaluationResult) -> dict[str, EvaluationResult]:
    return {result.method if isinstance(result, DecorrelatorResult) else "raw": result}


def _check_outputs(output_directory: Path, input_paths: Sequence[Source], force: bool) -> None:
    outputs.check_output(output_directory / METRICS_FILE_NAME, outputs.METRICS, input_paths, force)
    outputs.check_output(output_directory / REPORT_FILE_NAME, outputs.REPORT, input_paths, force)
    # Which figures are drawn depends on the data, so all possible ones are checked.
    for figure in plan_decorrelator_figures(
        {"": CLASSES}, has_signal=True, are_probabilities=True, pass_rate_results=[""], threshold_results=[""]
    ):
        for suffix in outputs.FIGURE.suffixes:
            outputs.check_output(
                output_directory / f"{figure.name}{suffix}", outputs.FIGURE, input_paths, force
            )


def _plan_figures(result: EvaluationResult) -> list[PlannedFigure]:
    has_signal = any(discriminant.auc_against_mass for discriminant in result.discriminants.values())
    has_transport = isinstance(result, DecorrelatorResult) and result.transport is not None
    return list(
        plan_decorrelator_figures(
            {"": tuple(result.score_names)},
            has_signal,
            has_transport,
            pass_rate_results=[""],
            threshold_results=[""] if isinstance(result, DecorrelatorResult) else [],
        )
    )


def _build_provenance(
    result: EvaluationResult,
    table_paths: Sequence[Source],
    model_path: Path | None,
    columns: dict[str, Any],
    options: MetricsOptions,
) -> dict[str, Any]:
    model_options = result.options if isinstance(result, DecorrelatorResult) else None
    return {
        "seeds": {"bootstrap": BOOTSTRAP_SEED, "model": model_options["seed"] if model_options else None},
        "config": {
            "files": [str(path) for path in table_paths],
            "model": str(model_path) if model_path else None,
            "columns": columns,
            "metrics": options.model_dump(),
            "model_options": model_options,
        },
        "versions": collect_versions(),
    }


def write_metrics(
    table_paths: Sequence[Source],
    output_path: Path,
    *,
    columns: dict[str, Any],
    options: MetricsOptions,
    settings: EvaluationSettings,
    seed: int,
    model_path: Path | None = None,
) -> None:
    """Write the metrics of the raw scores and, with `model_path`, of the flat scores and the map."""
    from unsculpt.io.files import open_table
    from unsculpt.stages.evaluation_inputs import evaluate_sources

    with open_table(table_paths[0]) as reader:
        stored_variables = [name for name in reader.columns if name.startswith(CHECK_COLUMN_PREFIX)]
    options = options.model_copy(update={"against": (*stored_variables, *options.against)})
    # The workflow's test table holds the signal samples too.
    result = evaluate_sources(
        table_paths, model_path, columns, options, settings, seed, has_merged_signal=True
    )
    write_json(output_path, result)


def collect_metrics(decorrelator_paths: list[Path], section_paths: list[Path], output_path: Path) -> None:
    """Merge JSON files into one, each under the stem of its name."""
    sections = {path.stem: read_json(path) for path in section_paths}
    decorrelators = {path.stem: read_json(path) for path in decorrelator_paths}
    write_json(output_path, sections | {"decorrelators": decorrelators})


def collect_costs(benchmark_paths: list[Path], job_labels: list[tuple[str, str]], output_path: Path) -> None:
    """Write the wall times in Snakemake's benchmark files, in seconds.

    `job_labels` holds each file's method, and the component that its job trained.
    """
    wall_times: dict[str, dict[str, float]] = {}
    for path, (method, component) in zip(benchmark_paths, job_labels, strict=True):
        with path.open(newline="") as stream:
            benchmark = next(csv.DictReader(stream, delimiter="\t"))
        wall_times.setdefault(method, {})[component] = float(benchmark["s"])
    write_json(output_path, wall_times)
