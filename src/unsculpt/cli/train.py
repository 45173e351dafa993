"""Train a classifier of the components of sWeighted data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from unsculpt.cli.arguments import (
    add_device,
    add_option,
    add_selection,
    add_tables,
    get_specified_arguments,
    resolve_tables,
)
from unsculpt.cli.learning_arguments import add_features, add_folds_and_outputs, format_row_counts
from unsculpt.splot.classifiers.options import KEYS_BY_MODEL, ComponentLoss, LearnerOptions, TrainOptions
from unsculpt.utils.options import OptionError


def add_arguments(parser: ArgumentParser) -> None:
    add_tables(parser, "the candidates")
    add_features(parser)
    parser.add_argument(
        "--sweights",
        nargs="+",
        metavar="COLUMN",
        help="the sWeights of every component, or the signal's alone; sweight_NAME and NAME=EXPR give p_NAME",
    )
    parser.add_argument(
        "--fit",
        dest="fit_path",
        type=Path,
        metavar="FIT.json",
        help="a stored mass fit, instead of --sweights",
    )
    parser.add_argument("--mass", metavar="M", help="for --fit: the column or expression that was fitted")
    add_selection(parser)
    add_option(parser, LearnerOptions, "model", "a fully connected network, or gradient-boosted trees")
    parser.add_argument(
        "--loss",
        choices=get_args(ComponentLoss),
        help="the loss (default: likelihood with --fit, else constrained_mse)",
    )
    description = "for the network: the widths of the hidden layers"
    add_option(parser, LearnerOptions, "hidden", description, type=int, nargs="+", metavar="N")
    for key, description in (
        ("epochs", "for the network: the maximum number of epochs"),
        ("batch_size", "for the network: the rows per step"),
        ("trees", "for catboost: the maximum number of trees for each component but the last"),
    ):
        add_option(parser, LearnerOptions, key, description, type=int, metavar="N")
    description = "the learning rate (default: 0.001 for the network, 0.05 for catboost)"
    add_option(parser, LearnerOptions, "learning_rate", description, type=float, metavar="R")
    add_device(parser)
    add_folds_and_outputs(parser)


def run_command(arguments: Namespace) -> str:
    model_keys = [key for keys in KEYS_BY_MODEL.values() for key in keys]
    learner = get_specified_arguments(arguments, "model", "seed", "learning_rate", "device", *model_keys)
    table_keys = [key for key in TrainOptions.model_fields if key != "learner"]
    options = TrainOptions.from_mapping(
        get_specified_arguments(arguments, *table_keys) | {"learner": learner}
    )
    for key in model_keys:
        if key in learner and key not in KEYS_BY_MODEL[options.learner.model]:
            raise OptionError(key, f"does not apply to --model {options.learner.model}")

    from unsculpt.stages.learning import train_classifier

    summary = train_classifier(resolve_tables(arguments), arguments.output, options, arguments.force)
    result = summary.result
    lines = format_row_counts(summary.counts, "rows")
    lines += [f"warning: feature {name}: {dependence}" for name, dependence in summary.dependences.items()]
    best_steps = ", ".join(str(curves.validation.argmin() + 1) for curves in result.folds)
    lines.append(
        f"{options.learner.model} with the loss {result.loss}; best {result.step_name.lower()}: {best_steps}"
    )
    rows = f"{result.test_count} {'out-of-fold' if options.fold_by else 'validation'} rows"
    for name, curve in result.roc_curves.items():
        auc = curve.auc if len(curve.efficiency) else "undefined, since a sum of weights is not positive"
        lines.append(f"sWeighted AUC of p_{name} on {rows}: {auc}")
    return "\n".join([*lines, f"wrote {', '.join(map(str, summary.output_paths))}"])
