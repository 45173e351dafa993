"""Write <score>_flat, p_<component> or weight_ratio for every row of files or of a dataset."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from unsculpt.cli.arguments import (
    add_device,
    add_inputs,
    add_output,
    add_tables,
    add_tree,
    get_specified_arguments,
    resolve_tables,
)
from unsculpt.cli.learned_models import OVERRIDE_KEYS, add_overrides, apply_model, reject_flags

if TYPE_CHECKING:
    from unsculpt.stages.table_outputs import ApplySummary


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model from fit, train or reweight")
    add_tables(parser, "the tables whose scores are transformed")
    add_inputs(parser)
    add_overrides(parser)
    add_tree(parser)
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME:COLUMN=EXPR",
        help="also write <score>_flat_NAME, with COLUMN replaced by EXPR; repeatable, also with one NAME",
    )
    parser.add_argument(
        "--replicas",
        action="store_true",
        help="also write <score>_flat_replica_<index> for each of the model's replicas",
    )
    parser.add_argument(
        "--input-root",
        metavar="DIR",
        help="each output has its input's path relative to this (default: the inputs' common directory)",
    )
    parser.add_argument(
        "--jobs", type=int, default=1, metavar="N", help="the number of processes (default: 1)"
    )
    add_device(parser)
    add_output(
        parser,
        "OUT",
        "a .root friend tree, a .h5, .parquet or .csv file, or a directory for one file per input",
    )


def _apply_decorrelator(arguments: Namespace) -> "ApplySummary":
    from unsculpt.datasets.variations import parse_variations
    from unsculpt.stages.application import apply_decorrelator

    reject_flags(arguments, OVERRIDE_KEYS, "a decorrelator")
    overrides = get_specified_arguments(arguments, "scores", "conditions", "tie_key", "tree")
    return apply_decorrelator(
        arguments.model,
        resolve_tables(arguments),
        arguments.output,
        arguments.device,
        overrides,
        arguments.force,
        variations=parse_variations(arguments.vary),
        include_replicas=arguments.replicas,
        input_root=arguments.input_root,
        process_count=arguments.jobs,
    )


def run_command(arguments: Namespace) -> str:
    from unsculpt.splot.classifiers.storage import is_fold_model

    summary = apply_model(arguments) if is_fold_model(arguments.model) else _apply_decorrelator(arguments)
    files = "" if summary.file_count is None else f"{summary.file_count} files in "
    skipped = (
        f"; {summary.skipped_count} files were complete and were skipped" if summary.skipped_count else ""
    )
    return (
        f"wrote {', '.join(summary.column_names)} to {files}{arguments.output}: "
        f"{summary.row_count} rows, of which {summary.nan_count} cannot be scored and are NaN{skipped}"
    )
