"""The arguments and the output that `train` and `reweight` share."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from unsculpt.cli.arguments import add_option, add_output
from unsculpt.splot.classifiers.options import LearnerOptions, TableOptions

if TYPE_CHECKING:
    from unsculpt.stages.learning import RowCounts


def add_features(parser: ArgumentParser) -> None:
    description = "the model's inputs, which must be independent of the mass; NAME=EXPR names one"
    parser.add_argument("--features", nargs="+", required=True, metavar="EXPR", help=description)


def add_folds_and_outputs(parser: ArgumentParser) -> None:
    description = "train K models, and score each row with the one that has not seen it"
    add_option(parser, TableOptions, "folds", description, type=int, metavar="K")
    description = "an integer such as the event number; its remainder on division by K is the row's fold"
    add_option(parser, TableOptions, "fold_by", description, metavar="EXPR")
    add_option(parser, LearnerOptions, "seed", "the seed of all random numbers", type=int, metavar="S")
    add_option(
        parser, TableOptions, "figure_format", "the format of the figures, which are written beside MODEL"
    )
    add_output(parser, "MODEL", "the model file, such as model.safetensors")


def format_row_counts(counts: "RowCounts", description: str) -> list[str]:
    """Return one line for the rows that were read and used, and one for each reason to exclude some."""
    used_count = counts.read_count - sum(counts.excluded_counts.values())
    lines = [f"{description}: {counts.read_count} read, {used_count} used"]
    return lines + [
        f"excluded for {reason}: {count}" for reason, count in counts.excluded_counts.items() if count
    ]
