"""The commands `apply` and `export` for a model from `train` or `reweight`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from unsculpt.cli.arguments import get_specified_arguments, resolve_tables
from unsculpt.utils.options import OptionError

if TYPE_CHECKING:
    from unsculpt.stages.table_outputs import ApplySummary

DESCRIPTION = "a model from train or reweight"
OVERRIDE_KEYS = ("features", "fold_by")
DECORRELATOR_KEYS = ("scores", "conditions", "tie_key", "replicas")


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--features",
        nargs="+",
        metavar="EXPR",
        help=f"for {DESCRIPTION}: all its inputs (default: the model's)",
    )
    parser.add_argument("--fold-by", metavar="EXPR", help="for a model with folds (default: the model's)")


def reject_flags(arguments: Namespace, keys: Iterable[str], model_description: str) -> None:
    """Raise `OptionError` if the user passed one of `keys`."""
    for key in keys:
        if getattr(arguments, key):
            raise OptionError(key, f"does not apply to {model_description}")


def apply_model(arguments: Namespace) -> "ApplySummary":
    from unsculpt.datasets.variations import parse_variations
    from unsculpt.stages.learned_models import LearnedRowModel
    from unsculpt.stages.table_outputs import write_results

    reject_flags(arguments, DECORRELATOR_KEYS, DESCRIPTION)
    overrides = get_specified_arguments(arguments, *OVERRIDE_KEYS)
    return write_results(
        partial(
            LearnedRowModel, arguments.model, arguments.tree, overrides, parse_variations(arguments.vary)
        ),
        arguments.model,
        resolve_tables(arguments),
        arguments.output,
        input_root=arguments.input_root,
        process_count=arguments.jobs,
        force=arguments.force,
    )


def export_model(arguments: Namespace) -> str:
    from unsculpt.stages.learned_models import export_learned_model

    reject_flags(arguments, ["working_points"], DESCRIPTION)
    interface, verification = export_learned_model(arguments.model, arguments.output, arguments.force)
    lines = [f"{key}: {value}" for key, value in interface.items()]
    return "\n".join([*lines, verification, f"wrote {arguments.output}"])
