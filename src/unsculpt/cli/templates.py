"""Write pass and fail mass histograms and a pyhf workspace, and print the expected limit on mu."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from unsculpt.cli import arguments as flags
from unsculpt.figures.options import FigureOptions
from unsculpt.search.options import TemplateOptions

if TYPE_CHECKING:
    from unsculpt.search.results import SearchResult, UpperLimit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tables", nargs=1, metavar="DATASET", help="a dataset .yaml file")
    flags.add_friends(parser)
    parser.add_argument("--model", type=Path, required=True, help="a model from unsculpt fit --replicas")
    parser.add_argument("--mass", required=True, metavar="EXPR", help="the variable of the histograms")
    parser.add_argument(
        "--range",
        dest="mass_range",
        type=float,
        nargs=2,
        required=True,
        metavar=("LO", "HI"),
        help="the limits of the histograms",
    )
    parser.add_argument("--bins", type=int, required=True, metavar="N", help="the number of mass bins")
    parser.add_argument(
        "--rejection",
        dest="rejections",
        type=float,
        nargs=1,
        required=True,
        metavar="R",
        help="the fraction of the background inside --range that fails the cut",
    )
    parser.add_argument(
        "--discriminant", metavar="NAME", help="the score or ratio to cut on, if the model has several"
    )
    flags.add_signal_side(parser, "by default the model's")
    flags.add_inputs(parser)
    flags.add_selection(parser)
    parser.add_argument(
        "--vary",
        action="append",
        metavar="NAME:COLUMN=EXPR",
        help="also fill the simulation with COLUMN replaced by EXPR; xUp and xDown form the parameter x",
    )
    parser.add_argument(
        "--signal",
        dest="signals",
        action="extend",
        nargs="+",
        default=[],
        metavar="SAMPLE",
        help="the signal samples in the workspace, which mu scales together (default: all)",
    )
    parser.add_argument(
        "--unblind", action="store_true", help="read the data samples, and use them instead of Asimov data"
    )
    flags.add_output(parser, "DIR", "the directory for templates.root, workspace.json and the figure")


def run_command(arguments: Namespace) -> str:
    options = TemplateOptions.from_mapping(
        flags.get_specified_arguments(arguments, *TemplateOptions.model_fields)
    )
    from unsculpt.stages.templates import KIND_BY_FILE_NAME, run_search

    result = run_search(
        flags.resolve_tables(arguments),
        arguments.model,
        arguments.output,
        options,
        FigureOptions(),
        unblind=arguments.unblind,
        signals=arguments.signals,
        force=arguments.force,
    )
    return "\n".join([*_format_result(result), f"wrote {', '.join(KIND_BY_FILE_NAME)} to {arguments.output}"])


def _format_limit(limit: "UpperLimit", description: str) -> list[str]:
    _, low, median, high, _ = limit.expected_band
    lines = [f"  expected limit {description}: mu < {median:.3g} (68 % band {low:.3g} to {high:.3g})"]
    if limit.best_fit:
        value, error = limit.best_fit
        lines.append(
            f"  observed limit {description}: mu < {limit.observed:.3g} (best fit {value:.3g} +- {error:.3g})"
        )
    return lines


def _format_result(result: "SearchResult") -> list[str]:
    efficiencies = [("the background", 1 - result.achieved_rejection), *result.signal_efficiencies.items()]
    closure = result.closure
    lines = [
        f"cut: flat {result.discriminant} {result.direction} {result.cut!r}",
        "it passes " + ", ".join(f"{100 * value:.3g} % of {name}" for name, value in efficiencies),
        f"map uncertainty: {result.map_parameter_count} parameters from {result.replica_count} replicas",
    ]
    if closure.ndf:
        lines.append(f"closure of the simulated background: chi2/ndf = {closure.chi2:.1f}/{closure.ndf}")
    data = "observed data" if result.is_unblinded else "Asimov data"
    limits_by_signal = {" + ".join(result.signal_efficiencies): result.limits} | result.signal_limits
    for name, limits in limits_by_signal.items():
        lines.append(f"{name}, 95 % CL, {data}:")
        lines += _format_limit(limits.with_map_uncertainty, "with the map's uncertainty")
        lines += _format_limit(limits.without_map_uncertainty, "without the map's uncertainty")
    return [*lines, *(f"note: {note}" for note in result.notes)]
