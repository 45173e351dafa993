"""Write the metrics, working points, figures and report of raw scores and, with a model, of flat scores."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from unsculpt.cli import arguments as flags
from unsculpt.decorrelate.options import DecorrelatorOptions
from unsculpt.errors import InputError
from unsculpt.figures.options import FigureOptions
from unsculpt.metrics.options import MetricsOptions
from unsculpt.utils.options import OptionError

if TYPE_CHECKING:
    from unsculpt.stages.evaluation import EvaluationOutput


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_tables(parser, "the test jets")
    parser.add_argument("--model", type=Path, help="the model file that unsculpt fit wrote")
    flags.add_inputs(parser)
    parser.add_argument(
        "--label",
        metavar="L",
        help="the true class: 0 for background, other integers for signals (default: the dataset's, or 0)",
    )
    flags.add_selection(parser)
    flags.add_option(
        parser,
        DecorrelatorOptions,
        "score_kind",
        "whether the scores are probabilities, logits or real-valued features, unless --model determines it",
    )
    flags.add_separate(
        parser, "the scores are separate discriminants, not classes, unless --model determines it"
    )
    flags.add_signal_side(parser, "by default it is inferred from the labels, or else above")
    parser.add_argument(
        "--range",
        dest="mass_range",
        type=float,
        nargs=2,
        metavar=("LO", "HI"),
        help="the limits of the mass bins (default: the range of the background without its outliers)",
    )
    flags.add_option(parser, MetricsOptions, "bins", "the number of mass bins", type=int)
    flags.add_option(
        parser,
        MetricsOptions,
        "working_points",
        "the background rejections of the cuts (default: 0.5 0.9 0.95 0.99, and 0.999 if 20 jets pass it)",
        type=float,
        nargs="+",
        metavar="R",
    )
    parser.add_argument(
        "--against",
        nargs="+",
        metavar="EXPR",
        help="further variables in which the cuts must be flat; rho and pT as conditions add their mass",
    )
    parser.add_argument(
        "--unblind",
        action="store_true",
        help="also evaluate the data inside the window of a model that was fitted with --blind",
    )
    parser.add_argument(
        "--blind-on", metavar="EXPR", help="the variable of that window in these files (default: the model's)"
    )
    parser.add_argument(
        "--unit", help="the unit of the mass in axis labels (default: that of the file's layout)"
    )
    parser.add_argument(
        "--figure-label", metavar="TEXT", help="the text above every figure, such as an experiment's name"
    )
    flags.add_output(parser, "DIR", "the directory for report.html, metrics.json and the figures")


def run_command(arguments: Namespace) -> str:
    if not arguments.model and not (arguments.scores and arguments.conditions):
        raise InputError("evaluate requires --model, or both --scores and --conditions")
    from unsculpt.evaluation.options import EvaluationSettings
    from unsculpt.stages.evaluation import evaluate_tables

    output = evaluate_tables(
        flags.resolve_tables(arguments),
        arguments.output,
        columns=flags.get_specified_arguments(
            arguments, "scores", "conditions", "tie_key", "label", "weight", "where", "tree"
        ),
        options=MetricsOptions.from_mapping(
            flags.get_specified_arguments(arguments, "bins", "working_points", "against", "unblind")
        ),
        settings=EvaluationSettings.from_mapping(
            flags.get_specified_arguments(
                arguments, "mass_range", "score_kind", "joint", "signal_side", "unit", "blind_on"
            )
        ),
        figure_options=_parse_figure_options(arguments.figure_label),
        model_path=arguments.model,
        force=arguments.force,
    )
    return _format_output(output, arguments.output)


def _parse_figure_options(figure_label: str | None) -> FigureOptions:
    try:
        return FigureOptions.from_mapping({"label": figure_label})
    except OptionError as error:
        # The key "label" would be reported as --label.
        raise OptionError("figure_label", error.reason) from None


def _format_output(output: "EvaluationOutput", output_directory: Path) -> str:
    from unsculpt.report.evaluation_notes import format_blind_windows, format_map_uncertainties
    from unsculpt.report.summary_tables import (
        build_working_point_table,
        format_ratio_definitions,
        format_unscored_fractions,
        format_verdicts,
    )

    rows = output.result.rows
    results = {"": output.result}
    lines = [
        f"{rows.read} rows read, {rows.selected} selected, {rows.used} could be scored",
        *format_blind_windows(results),
        *format_unscored_fractions(results),
        str(build_working_point_table(results)),
        *format_ratio_definitions(results),
        *format_verdicts(results),
        *format_map_uncertainties(results),
        f"wrote {output.report_path.name}, {output.metrics_path.name} "
        f"and {len(output.figure_names)} figures to {output_directory}",
    ]
    return "\n".join(lines)
