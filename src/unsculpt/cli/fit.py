"""Fit a decorrelator on background rows."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from unsculpt.cli.arguments import (
    add_device,
    add_inputs,
    add_option,
    add_output,
    add_score_kind,
    add_selection,
    add_separate,
    add_signal_side,
    add_tables,
    get_specified_arguments,
    resolve_tables,
)
from unsculpt.decorrelate.options import CnotsOptions, DDTOptions, TargetName
from unsculpt.decorrelate.registry import METHODS
from unsculpt.errors import InputError

if TYPE_CHECKING:
    from unsculpt.stages.decorrelation import FitSummary

DEFAULT_METHOD = "cnots"
OPTION_KEYS = (
    "score_kind",
    "joint",
    "sentinels",
    "replica_count",
    "blind_range",
    "seed",
    "device",
    "target",
    "rejection",
    "signal_side",
    "recipe",
    "steps",
)


def add_arguments(parser: ArgumentParser) -> None:
    add_tables(parser, "the background jets")
    add_inputs(parser, is_fit=True)
    add_selection(parser)
    parser.add_argument(
        "--method", help=f"one of {', '.join(METHODS)} (default: {DEFAULT_METHOD}, or the base model's)"
    )
    add_score_kind(parser)
    add_separate(parser, "fit one map per score, for any number of scores that are not one tagger's classes")
    add_option(
        parser,
        CnotsOptions,
        "sentinels",
        "the score values to exclude, instead of the detected ones; without values, none",
        type=float,
        nargs="*",
        metavar="VALUE",
    )
    add_option(
        parser,
        CnotsOptions,
        "target",
        "for cnots: the distribution of the flat scores",
        choices=get_args(TargetName),
    )
    add_option(
        parser,
        DDTOptions,
        "rejection",
        "for ddt: the background rejection of the flat cut",
        type=float,
        metavar="R",
    )
    add_signal_side(parser, f"for ddt (default: {DDTOptions().signal_side})")
    add_option(parser, CnotsOptions, "recipe", "for cnots and cflow: the fast solver, or the published one")
    add_option(
        parser,
        CnotsOptions,
        "steps",
        "the number of training steps, where a network is trained (default: by the sample's size)",
        type=int,
    )
    parser.add_argument(
        "--replicas",
        dest="replica_count",
        type=int,
        metavar="N",
        help="store N statistical replicas of the map, for its uncertainty; 20 suffice (default: none)",
    )
    parser.add_argument(
        "--blind",
        dest="blind_range",
        type=float,
        nargs=2,
        metavar=("LO", "HI"),
        help="ignore the rows in this window of the first condition; of a dataset, fit the data",
    )
    parser.add_argument(
        "--blind-on", metavar="EXPR", help="the variable of --blind, such as the mass behind rho"
    )
    parser.add_argument(
        "--base-model",
        type=Path,
        metavar="MODEL",
        help="a model from simulation: keep its method, options and structure, and fit a smooth correction",
    )
    add_option(parser, CnotsOptions, "seed", "the seed of all random numbers", type=int, metavar="S")
    add_device(parser)
    add_output(parser, "MODEL", "the model file, such as model.safetensors")


def run_command(arguments: Namespace) -> str:
    from unsculpt.datasets.columns import Columns
    from unsculpt.stages.decorrelation import fit_decorrelator

    base_method, base_options, base_columns = _read_base_model(arguments.base_model)
    method = arguments.method or base_method
    if method not in METHODS:
        raise InputError(f"--method must be one of {', '.join(METHODS)}, got {method!r}")
    options = get_specified_arguments(arguments, *OPTION_KEYS)
    for key in options:
        if key not in METHODS[method].options_class.model_fields:
            raise InputError(f"--{key.replace('_', '-')} does not apply to --method {method}")
    column_values = base_columns | get_specified_arguments(
        arguments, "scores", "conditions", "tie_key", "weight", "where", "tree"
    )
    if not {"scores", "conditions"} <= column_values.keys():
        raise InputError("--scores and --conditions are required, unless --base-model stores its columns")
    columns = Columns.from_mapping(column_values)
    summary = fit_decorrelator(
        resolve_tables(arguments),
        arguments.output,
        columns,
        method,
        base_options | options if method == base_method else options,
        arguments.force,
        arguments.base_model,
        arguments.blind_on,
    )
    text = _format_summary(summary, columns.condition_names, arguments.blind_range)
    return f"{text}\nwrote {arguments.output}"


def _read_base_model(path: Path | None) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the defaults that a base model sets: the method, its options, and the input columns."""
    from unsculpt.datasets.input_schema import METADATA_KEY, InputSchema
    from unsculpt.decorrelate.loading import load

    if path is None:
        return DEFAULT_METHOD, {}, {}
    model = load(path, "cpu")
    columns = {}
    if METADATA_KEY in model.metadata:
        columns = InputSchema.from_metadata(model.metadata, {}).columns.model_dump(exclude_none=True)
    return model.method, model.options.get_map_options(), columns


def _format_summary(
    summary: "FitSummary", condition_names: list[str], blind_range: list[float] | None
) -> str:
    report = summary.report
    excluded = {"failing the selection": summary.read_count - summary.selected_count} | report.rows_left_out
    scope = f" outside {blind_range[0]:g} to {blind_range[1]:g}" if blind_range else ""
    lines = [f"rows read{scope}: {summary.read_count}"]
    lines += [f"excluded for {reason}: {count}" for reason, count in excluded.items() if count]
    lines.append(f"rows used: {report.rows_fitted} to fit, {report.rows_held_out} held out to check")
    lines += [f"{name} is in {unit}" for name, unit in summary.units.items()]
    lines += [f"tie key: {summary.tie_key}"] if summary.tie_key else []
    lines += [*report.format_input_notes(), *report.format_support(condition_names), report.flatness()]
    return "\n".join(lines)
